/* Keeps a sandbox from filling the disk with refusals. Beyond a rate and a total size, similar
 * events are only counted. The counts are written at growing intervals. For audit/ alone. */
#pragma once

#include "base/table.h"
#include "ipc/event.h"

/* A zeroed flood has its whole allowance. */
struct flood {
    uint64_t spent; /* of the allowance, in thousandths of a record */
    uint64_t refilled_ms;
    uint64_t bytes; /* of the records that were written singly; the caller adds to it */
    uint64_t tally_bytes;
    struct table tallies;
};

/* True if the event was counted, and is not to be written. */
bool flood_absorbs(struct flood *flood, const struct audit_event *event);
/* How long counts may wait before they are written. */
uint64_t flood_patience_ms(const struct flood *flood);
/* Passes each count to `write`, and forgets the counts. */
void flood_drain(struct flood *flood,
                 void (*write)(enum event_kind kind, struct span fields, uint64_t count,
                               void *context),
                 void *context);
void flood_free(struct flood *flood);
