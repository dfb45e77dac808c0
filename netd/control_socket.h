/* Where a running sandbox takes commands: a Unix socket in the state folder, named by its ID.
 * A client writes one JSON object on a line; the answer is another. While a command or a copy runs,
 * each side may write more lines before the answer. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/handover.h"
#include "base/texts.h"

#define CONTROL_FOLDER "run"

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

/* Takes the first line out of `bytes`, if that is whole. `message` is NULL if it is no JSON. */
bool control_take_line(struct buffer *bytes, json_t **message);

/* JSON cannot hold every byte that paths and arguments can, so they go in Base64. */
json_t *control_pack_texts(const char *const *texts);
const char **control_unpack_texts(const json_t *packed, struct arena *arena);
/* For showing: bytes that are not UTF-8 are escaped. NULL gives NULL. */
json_t *json_text(const char *text);
