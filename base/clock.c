/* Reads the clocks. */
#include "base/clock.h"

enum {
    NS_PER_MS = 1000 * 1000
};

int64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

uint64_t clock_ms(void)
{
    return (uint64_t)clock_ns(CLOCK_BOOTTIME) / NS_PER_MS;
}

uint64_t clock_awake_ms(void)
{
    return (uint64_t)clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}
