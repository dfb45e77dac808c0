/* Reads a request's JSON. No error repeats a value, which may be a secret. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/span.h"

enum {
    JSON_BODY_MAX = 1 << 20
};

MUST_USE struct result json_body_parse(struct span body, json_t **parsed, struct error *err);

/* `shape` lists the fields that `object` may have, as "KIND:NAME KIND:NAME!". A kind is s(tring),
 * i(nteger), o(bject), a(rray) or t (array of strings). A field with a `!` is required, and may not
 * be null. `what` names the object in an error. */
MUST_USE struct result json_shape_check(const json_t *object, const char *what, const char *shape,
                                        struct error *err);

/* NULL if it is missing or null. */
json_t *json_field(const json_t *object, const char *name);
const char *json_field_text(const json_t *object, const char *name);
const char *json_item_text(const json_t *array, size_t index);
