/* Any text as a JSON string, for showing. */
#pragma once

#include <jansson.h>

/* If `text` is not UTF-8, its bytes outside ASCII are escaped. NULL gives NULL. */
json_t *json_text(const char *text);
