/* Percent-encoding, as in URLs (RFC 3986, section 2). */
#pragma once

#include "base/buffer.h"

/* The byte that `text` starts with if that is "%XX", else -1. */
int percent_byte(struct span text);
bool percent_is_unreserved(int byte);

/* A "%" without two digits stays as it is. */
void percent_decode(struct buffer *out, struct span text);
/* Encodes all but unreserved characters. */
void percent_encode(struct buffer *out, struct span text);
