/* A status in the JSON that users are shown. Each function returns NULL for lack of memory. */
#pragma once

#include <jansson.h>

#include "control/status.h"

json_t *control_status_as_json(const struct control_status *status);
/* Only the list of its secrets. */
json_t *control_secrets_as_json(const struct control_status *status);
json_t *control_attachment_as_json(const struct control_attachment *attachment);

const char *control_secret_state_word(enum control_secret_state state);
