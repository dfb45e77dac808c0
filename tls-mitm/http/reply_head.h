/* Makes what an origin sent fit to be written anew in either version of HTTP. Origins get the
 * leniency that curl gives them. That is safe because no client sees their framing, only ours. */
#pragma once

#include "tls-mitm/http/head.h"

enum {
    REPLY_HEAD_SIZE_MAX = 300 << 10 /* as in curl */
};

#define REPLY_HEAD_TOO_LARGE "its headers are longer than 300 KiB, or more than 1024"

/* `start`, a space if it is not empty, and `more` trimmed. Control characters in `more` become
 * spaces (RFC 9110, section 5.5). */
struct span reply_text_join(struct arena *arena, struct span start, struct span more);

/* Adds a copy, without the spaces around name and value. False if the field is left out, since its
 * name is no token. */
bool reply_fields_add(struct fields *fields, struct arena *arena, struct span name,
                      struct span value);

/* Sets `length` from Content-Length. Returns why that cannot be done, or NULL. Sets `is_odd` if the
 * length is not one plain number. */
const char *reply_head_read_length(struct head *head, bool *is_odd);
