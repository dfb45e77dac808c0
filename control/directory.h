/* Where running sandboxes are found. Each has a socket named by its ID in one folder of the state
 * folder, and may have a folder of files beside it that lasts as long as the socket. */
#pragma once

#include "base/paths.h"

#define CONTROL_FOLDER "run"

struct control_address {
    const char *state; /* the state folder, or NULL for this user's usual one */
    const char *id;
};

/* The name, and a random ending. */
const char *sandbox_id_make(struct arena *arena, const char *name);
/* Whether it has the form that sandbox_id_make() gives. */
bool sandbox_id_is_made_from(const char *id, const char *name);
MUST_USE struct result sandbox_id_check(const char *id, struct error *err);

/* The IDs of the running sandboxes, sorted. Removes what dead sandboxes have left behind. */
MUST_USE struct result control_list(const char *state, struct arena *arena, const char ***ids,
                                    struct error *err);
/* Does not wake the sandbox. When in doubt, the answer is true. */
bool control_is_running(struct control_address address);

/* The socket does not block. Fails with ERROR_NOT_FOUND if no such sandbox is running. */
MUST_USE struct result control_connect(struct control_address address, int *fd, struct error *err);

/* Fails if a sandbox with this ID is running. */
MUST_USE struct result control_listen(struct control_address address, int *listener,
                                      struct error *err);
/* Removes the socket and the folder of files. */
void control_remove(struct control_address address);

/* The path of the sandbox's folder of files. The folder is not made. */
MUST_USE struct result control_files_path(struct control_address address, struct path *path,
                                          struct error *err);
void control_files_remove(struct control_address address);
