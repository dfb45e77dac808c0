/* Clocks for durations, deadlines and timestamps. */
#pragma once

#include <stdint.h>
#include <time.h>

/* Milliseconds on a clock that never jumps. For durations and deadlines. */
uint64_t clock_ms(void);
/* As clock_ms(), but this clock stands still while the machine is suspended. */
uint64_t clock_awake_ms(void);

int64_t clock_ns(clockid_t clock);
