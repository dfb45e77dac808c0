/* Reads what a microVM says, all of which the guest can choose: the vmm's frames and its log.
 * Programs that the guest starts go to the audit log. The rest becomes checked notices. */
#pragma once

#include <event2/event.h>

#include "audit/log.h"
#include "ipc/guest_notice.h"
#include "vault/lease.h"

enum {
    /* A drain reads at most so many frames. A socket holds far fewer. */
    GUEST_DRAIN_FRAMES_MAX = 4096,
    GUEST_LOG_LINES_MAX = 100,
};

/* Everything here is borrowed, and must outlive the reader. Neither descriptor may block. */
struct guest_reports_setup {
    struct event_base *loop;
    int frames;  /* the vmm's socket, which is only read */
    int vmm_log; /* the pipe of the vmm's standard output and error */
    struct audit_log *audit;
    const struct leases *leases; /* whose values are kept out of the records */
    /* Must not free the reader. */
    void (*notify)(const struct guest_notice *notice, void *context);
    /* For a receiver that queues notices; else NULL. While it returns true, no frame is read, so
     * the guest waits and nothing is lost. A drain does not ask. */
    bool (*is_congested)(void *context);
    void *context;
};

struct guest_reports;

/* Starts reading. NULL without memory. */
struct guest_reports *guest_reports_new(const struct guest_reports_setup *setup);

/* Call it once the vmm has ended. It gives the notices of the frames that are left, then the log's
 * last lines as GUEST_LOG_LINE, and records the programs that were still running. Reading goes on
 * afterwards, in case another vmm is started on the same descriptors. */
void guest_reports_drain(struct guest_reports *reports);

/* Takes NULL too. */
void guest_reports_free(struct guest_reports *reports);
