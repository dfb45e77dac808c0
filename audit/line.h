#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Adds one record as a line for a person. Whatever the record holds comes out as plain ASCII. */
void line_describe(const json_t *record, struct buffer *out);
