/* Where a running sandbox takes commands: a Unix socket in the state folder, named by its ID.
 * A client writes one JSON object on a line; the answer is another. While a command or a copy runs,
 * each side may write more lines before the answer. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/handover.h"
#include "base/paths.h"
#include "base/texts.h"

#define CONTROL_FOLDER "run"
#define FILES_ENDING ".files"
#define STALE_POLICY "the policy is at revision %u; read it again, and repeat the change"

enum {
    CONTROL_MESSAGE_MAX = 256 << 10
};

MUST_USE struct result id_check(const char *id, struct error *err);

/* Fails if a sandbox with this ID is running. Removes what dead ones have left. */
MUST_USE struct result control_socket_listen(const char *id, int *listener, struct error *err);
void control_socket_remove(const char *id);

/* The IDs of this user's running sandboxes, sorted. */
MUST_USE struct result control_socket_list(struct arena *arena, const char ***ids,
                                           struct error *err);

/* For files that last as long as the socket. The folder is not made. */
MUST_USE struct result control_files_folder(const char *id, struct path *path, struct error *err);

/* The same things in a folder of sockets that lies `below` the state folder. */
MUST_USE struct result control_folder_open(const char *below, int *folder, struct error *err);
const char **control_folder_list(int folder, struct arena *arena);
bool control_is_running(int folder, const char *id);
/* `type` is as for socket(). -1 on failure. */
int control_connect(int folder, const char *id, int type);
void control_files_remove(int folder, const char *id);

/* Takes over `request`. An answer that reports an error becomes `err`. */
MUST_USE struct result control_socket_ask(const char *id, json_t *request, json_t **answer,
                                          struct error *err);

/* The steps of that, for a longer exchange. Each takes over the message that it sends. */
MUST_USE struct result control_socket_call(const char *id, json_t *request,
                                           const struct descriptors *with, int *fd,
                                           struct error *err);
MUST_USE struct result control_send(int fd, json_t *message, const struct descriptors *with);
/* Blocks for one message. `rest` keeps what was read beyond it. */
MUST_USE struct result control_socket_hear(int fd, struct buffer *rest, json_t **answer,
                                           struct error *err);

/* Fails, with `err`, if the answer reports an error. */
MUST_USE struct result control_outcome(const json_t *answer, struct error *err);

/* Takes the first line out of `bytes`, if that is whole. `message` is NULL if it is no JSON. */
bool control_take_line(struct buffer *bytes, json_t **message);

/* JSON cannot hold every byte that paths and arguments can, so they go in Base64. */
json_t *control_pack_texts(const char *const *texts);
const char **control_unpack_texts(const json_t *packed, struct arena *arena);
/* For showing: bytes that are not UTF-8 are escaped. NULL gives NULL. */
json_t *json_text(const char *text);
