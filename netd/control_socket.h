/* Where a running sandbox takes commands: a Unix socket in the state folder, named by its ID.
 * A client writes one JSON object and ends its side; the answer is another. */
#pragma once

#include <jansson.h>

#include "base/error.h"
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
