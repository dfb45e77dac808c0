/* Takes the MX, TXT or SRV records out of a resolver's reply, and writes them anew. */
#pragma once

#include "base/buffer.h"

enum {
    RECORDS_SIZE_MAX = 16 << 10
};

/* Adds each record's data, after its length in two bytes, up to RECORDS_SIZE_MAX. `name` is what
 * was asked for. Returns c-ares's status. */
int records_read(struct span reply, const char *name, uint16_t type, struct buffer *out);
