/* Changes the overlay that a controller lays over the Sandboxfile: its rules, its secrets' values,
 * and the controller's note in the identity. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "control/controller.h"

struct supervisor;

/* For an overlay's rules or its note. */
MUST_USE struct result overlay_parse(struct span text, json_t **object, struct error *err);

/* After a failure the old overlay still holds. After a success the gate is still to be told the
 * policy. */
MUST_USE struct result overlay_replace(struct supervisor *supervisor,
                                       const struct control_overlay *overlay, struct error *err);

/* The note that was saved last, in this run or an earlier one; or NULL. */
json_t *overlay_note(const struct supervisor *supervisor);
/* Does nothing if `text` is empty. */
MUST_USE struct result overlay_save_note(struct supervisor *supervisor, struct span text,
                                         struct error *err);
