#pragma once

#include "base/buffer.h"

void base64_encode(struct buffer *out, struct span bytes);
/* The padding may be missing. False if `text` is not Base64. */
bool base64_decode(struct buffer *out, struct span text);
