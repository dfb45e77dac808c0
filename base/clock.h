#pragma once

#include <stdint.h>
#include <time.h>

/* Milliseconds on a clock that never jumps. For durations and deadlines. */
uint64_t clock_ms(void);
/* The same, but it stands still while the machine sleeps. */
uint64_t clock_awake_ms(void);

int64_t clock_ns(clockid_t clock);
