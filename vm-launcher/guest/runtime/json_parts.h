/* Finds and replaces parts of the JSON that a container engine wrote, and keeps every other byte.
 * jansson cannot do that: it refuses the unsigned 64-bit numbers of limits and seccomp rules. The
 * real runtime checks the syntax. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

/* Iterates over an array's items, given as `rest`. Returns an empty span after the last one, and
 * for null. */
struct span json_next_item(struct span *rest);
/* The text of a member's value, within `object`. It is empty if there is no such member. */
struct span json_member(struct span object, const char *key);
/* What a string's text stands for, or "" for any other value. */
const char *json_decode_string(struct span text, struct arena *arena);

/* Adds `object` to `out`, with the member replaced or added. Returns false if it is no object. */
bool json_add_with_member(struct buffer *out, struct span object, const char *key,
                          struct span value);
/* Adds the text with escapes, and without quotes. */
void json_add_escaped(struct buffer *out, const char *text);
