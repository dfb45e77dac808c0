/* The closing summary: what was denied in a run. For audit/ alone. */
#pragma once

#include "base/table.h"
#include "ipc/event.h"

/* A zeroed summary is empty. */
struct summary {
    struct table denials;
    uint64_t left_out;
    struct table exposed; /* the names of secrets whose real value the sandbox sent */
};

/* The event was denied, or let through only in observe mode. */
void summary_add(struct summary *summary, const struct audit_event *unmasked);
void summary_add_finding(struct summary *summary, const struct audit_event *finding);
void summary_print(const struct summary *summary, const char *run);
void summary_free(struct summary *summary);
