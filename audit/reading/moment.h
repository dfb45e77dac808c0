/* Times as people type them. */
#pragma once

#include <time.h>

#include "base/error.h"

/* All of the day, minute or second that was written: from `first`, and before `end`. */
struct moment {
    time_t first;
    time_t end;
    bool is_daily; /* it has no date */
};

/* 14:32 (the latest such), 2026-03-01, 2026-03-01 14:32:05, RFC 3339, or 10m (ago). Local time
 * unless it says otherwise. */
MUST_USE struct result moment_parse(const char *text, time_t now, struct moment *moment,
                                    struct error *err);
