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

/* A number of distinct things, with the record of each. */
struct sightings {
    uint64_t hashes[EVIDENCE_MAX];
    size_t count;
    struct evidence evidence;
};

/* Set the first two fields, and zero the rest. */
struct findings {
    void (*report)(const struct audit_event *finding, const struct evidence *evidence,
                   void *context);
    void *context;
    struct table hosts;
    struct table domains;
    struct sightings scan;
    uint64_t scan_began_ms;
};

/* `seq` is 0 if the event was only counted. */
void findings_observe(struct findings *findings, const struct audit_event *event, uint64_t seq,
                      uint64_t now_ms);
/* For one that was made elsewhere: the latest lookup of its host, and the latest connection. */
struct evidence findings_evidence(const struct findings *findings,
                                  const struct audit_event *finding);
void findings_free(struct findings *findings);
