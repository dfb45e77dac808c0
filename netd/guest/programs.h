/* Records the programs that the guest says it has started. A record waits a moment for its program
 * to end, so that the record can have the exit status. */
#pragma once

#include "audit/log.h"
#include "vault/lease.h"

struct guest_programs;

/* The arguments are borrowed. NULL without memory. */
struct guest_programs *guest_programs_new(struct event_base *loop, struct audit_log *audit,
                                          const struct leases *leases);

/* `description` is the program's folder and its arguments, each followed by a NUL. */
void guest_programs_started(struct guest_programs *programs, uint32_t pid, struct span description);
void guest_programs_ended(struct guest_programs *programs, uint32_t pid, int status);

/* Writes the records that still wait. */
void guest_programs_record_all(struct guest_programs *programs);

/* Takes NULL too. Records that still wait are not written. */
void guest_programs_free(struct guest_programs *programs);
