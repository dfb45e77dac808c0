/* Where a running sandbox takes commands: a Unix socket in the state folder, named by its ID. */
#pragma once

#include "base/paths.h"
#include "control/message.h"

#define CONTROL_FOLDER "run"
#define FILES_ENDING ".files"
#define STALE_POLICY "the policy is at revision %u; read it again, and repeat the change"

/* The name, and a random ending. */
const char *id_make(struct arena *arena, const char *name);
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

/* Its first step, for a longer exchange. */
MUST_USE struct result control_socket_call(const char *id, json_t *request,
                                           const struct descriptors *with, int *fd,
                                           struct error *err);
/* The pid of that sandbox's netd if job control has stopped it, so that it cannot answer; else 0.
 */
pid_t control_suspended(const char *id);
