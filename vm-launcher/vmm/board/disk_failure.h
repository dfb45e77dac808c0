/* When the host's file system refuses a write, the guest is not told, because its kernel would drop
 * the data and continue. The request stays unanswered, and the supervisor ends the machine. To the
 * guest's file system that looks like a power cut, from which its journal recovers. */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* Tells netd, which passes it on to the supervisor. Any thread may call it. */
void disk_failure_report(struct span cause);

/* Starts a thread that reports the disk errors from QEMU's monitor. Takes over `monitor`. */
MUST_USE struct result disk_failure_watch_qemu(int monitor, struct error *err);
