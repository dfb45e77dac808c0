/* Times as people type them. */
#pragma once

#include <time.h>

#include "base/error.h"

/* The whole day, minute or second that was written. `end` is not part of it. */
struct moment {
    time_t first;
    time_t end;
    bool is_daily; /* a time of day, without a date */
};

/* Accepts 14:32 (the latest such time), 2026-03-01, 2026-03-01 14:32:05, RFC 3339, and 10m (ten
 * minutes ago). A time without a zone is local. */
MUST_USE struct result moment_parse(const char *text, time_t now, struct moment *moment,
                                    struct error *err);
