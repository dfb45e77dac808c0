/* Watches a run's events for what a person should look at. For audit/ alone. */
#pragma once

#include "base/table.h"
#include "ipc/event.h"

enum {
    EVIDENCE_MAX = 20
};

/* The `seq` of each record that a finding rests on. */
struct evidence {
    uint64_t refs[EVIDENCE_MAX];
    size_t count;
};

/* Counts distinct names or addresses, and keeps the record of each as evidence. */
struct distinct_set {
    uint64_t hashes[EVIDENCE_MAX];
    size_t count;
    struct evidence evidence;
};

/* Set `report` and `context`, and zero the rest. */
struct findings {
    void (*report)(const struct audit_event *finding, const struct evidence *evidence,
                   void *context);
    void *context;
    struct table hosts;
    struct table domains;
    struct distinct_set scan;
    uint64_t scan_began_ms;
};

/* `seq` is that of the event's record, or 0 if the event was counted in a flood and not
 * written. */
void findings_observe(struct findings *findings, const struct audit_event *event, uint64_t seq,
                      uint64_t now_ms);
/* Evidence for a finding that another module made: the latest lookup of its host, and the latest
 * connection to it. */
struct evidence findings_evidence(const struct findings *findings,
                                  const struct audit_event *finding);
void findings_free(struct findings *findings);

/* The name is that of a cloud's metadata service. It may be NULL. */
bool is_metadata_name(const char *name);
