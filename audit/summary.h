/* What was denied in a run: for the user at once, and for the closing summary. For audit/ alone. */
#pragma once

#include "base/table.h"
#include "ipc/event.h"
#include "ipc/refusal.h"

/* A zeroed summary is empty. */
struct summary {
    struct table denials;
    uint64_t left_out;
    struct table reported; /* the texts of refusals that the supervisor has had */
    struct table exposed;  /* the names of secrets whose real value the sandbox sent */
};

/* The event was denied, or let through only in observe mode. Fills `refusal`, and returns whether
 * the user should hear of it now. */
bool summary_add(struct summary *summary, const struct audit_event *unmasked,
                 struct refusal *refusal);
void summary_add_finding(struct summary *summary, const struct audit_event *finding);
/* Adds the fields `refusal`, `left_out` and `exposed` of the reply to NETD_SUMMARIZE. */
void summary_encode(const struct summary *summary, struct buffer *out);
void summary_free(struct summary *summary);
