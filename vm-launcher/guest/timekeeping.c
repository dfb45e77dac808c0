/* Keeps the guest's wall clock in step with the host's. At boot the kernel has only whole seconds,
 * and afterwards it misses the host's sleep and every correction of the host's clock. */
#include <sys/timex.h>
#include <time.h>

#include "base/clock.h"
#include "vm-launcher/guest/guest.h"

enum {
    NS_PER_S = 1000 * 1000 * 1000,
    NS_PER_US = 1000,
    /* Smaller errors are slewed away. A step back upsets programs, so it takes a larger one. */
    STEP_FORWARD_NS = 1000 * 1000,
    STEP_BACK_NS = 100 * 1000 * 1000,
};

void timekeeping_request_time(struct mux *mux)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC_RAW);

    mux_send(mux, FRAME_CLOCK, 0, span_bytes(&now, sizeof now));
}

/* Steps by an offset and not to an absolute time, so that a delay in this process adds no error. */
static void step(int64_t ns)
{
    int64_t fraction = (ns % NS_PER_S + NS_PER_S) % NS_PER_S;

    adjtimex(&(struct timex){.modes = ADJ_SETOFFSET | ADJ_NANO,
                             .time = {.tv_sec = (ns - fraction) / NS_PER_S, .tv_usec = fraction}});
}

void timekeeping_adjust(struct mux *mux, struct span data)
{
    struct clock_reading host;

    memcpy(&host, data.data, sizeof host);

    /* The host read its clock at some moment between our request and now. Only an error that is
     * certain for all of that interval is corrected, so a delayed frame does no harm. */
    int64_t behind = host.wall_ns - clock_ns(CLOCK_REALTIME);
    int64_t ahead = -behind - (clock_ns(CLOCK_MONOTONIC_RAW) - host.asked_ns);
    int64_t correction = behind > 0 ? behind : host.asked_ns && ahead > 0 ? -ahead : 0;

    if (correction >= STEP_FORWARD_NS || correction <= -STEP_BACK_NS) {
        step(correction);
        timekeeping_request_time(mux);
    } else if (correction) {
        adjtimex(&(struct timex){.modes = ADJ_OFFSET_SINGLESHOT, .offset = correction / NS_PER_US});
    }
}
