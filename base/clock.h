#pragma once

#include <stdint.h>

/* Milliseconds on a clock that never jumps. For durations and deadlines. */
uint64_t clock_ms(void);
