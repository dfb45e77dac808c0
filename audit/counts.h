/* How many events a run has had, whether each was written or only counted in a flood. */
#pragma once

#include "ipc/event.h"

enum {
    COUNT_WITHOUT_VERDICT = VERDICT_OBSERVE + 1
};

struct audit_counts {
    uint64_t events[EVENT_KIND_LIMIT][COUNT_WITHOUT_VERDICT + 1]; /* by kind, then by verdict */
    uint64_t sent;
    uint64_t received;
};

static inline void audit_counts_add(struct audit_counts *counts, const struct audit_event *event)
{
    counts->events[event->kind][event->has_verdict ? (int)event->verdict : COUNT_WITHOUT_VERDICT]++;
    counts->sent += event->kind == EVENT_CLOSE ? event->sent : 0;
    counts->received += event->kind == EVENT_CLOSE ? event->received : 0;
}
