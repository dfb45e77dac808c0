/* Normalises the head of an origin's reply, so that either version of HTTP can encode it. Parsing
 * is as lenient as curl's. That is safe because clients see only the gate's framing, never the
 * origin's. */
#pragma once

#include "tls-mitm/http/head.h"

enum {
    REPLY_HEAD_SIZE_MAX = 300 << 10 /* as in curl */
};

#define REPLY_HEAD_TOO_LARGE "its headers are longer than 300 KiB, or more than 1024"

/* Returns `start` and the trimmed `more`, with a space between them if both have text. Control
 * characters in `more` become spaces (RFC 9110, section 5.5). */
struct span reply_text_join(struct arena *arena, struct span start, struct span more);

/* Adds a copy of the field, with its name and value trimmed. Returns false if the field is left out
 * because its name is not a token. */
bool reply_fields_add(struct fields *fields, struct arena *arena, struct span name,
                      struct span value);

/* Sets `head->length` from Content-Length. Returns NULL, or why that is not possible. Sets
 * `is_irregular` if the length is not one plain number. */
const char *reply_head_read_length(struct head *head, bool *is_irregular);
