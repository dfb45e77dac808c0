/* A write that the host's file system refuses is never reported to the guest, whose kernel would
 * drop the data and go on. The request stays unanswered, and netd ends the machine. To the guest's
 * file system that is a power cut, which its journal is made for. */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* Tells netd. Any thread may call it. */
void disk_failure_report(struct span cause);

/* Starts a thread that reports what QEMU's monitor says of its disk. Takes over `monitor`. */
MUST_USE struct result disk_failure_watch_qemu(int monitor, struct error *err);
