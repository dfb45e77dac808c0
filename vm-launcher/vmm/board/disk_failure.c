#include "vm-launcher/vmm/board/disk_failure.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

#include "base/file.h"
#include "vm-launcher/protocol.h"

enum {
    EVENT_SIZE_MAX = 4096
};

static sem_t started;

void disk_failure_report(struct span cause)
{
    struct report report;
    struct span datagram = report_make(&report, FRAME_DISK_FAILED, 0, cause);

    /* A failure is ignored, because the run does not go on without netd. */
    if (write(VMM_FD_FRAMES, datagram.data, datagram.len) < 0)
        return;
}

/* QEMU writes each event as a line of JSON (BLOCK_IO_ERROR in its qapi/block-core.json). */
static void *watch_monitor(void *monitor)
{
    static const char reason_key[] = "\"reason\": \"";
    char event[EVENT_SIZE_MAX];

    sem_post(&started);
    while (fgets(event, sizeof event, monitor)) {
        const char *reason = strstr(event, reason_key);

        /* A failed read has the action "report": the guest's reader gets the error. */
        if (!strstr(event, "\"BLOCK_IO_ERROR\"") || !strstr(event, "\"stop\""))
            continue;
        reason = reason ? reason + strlen(reason_key) : "";
        disk_failure_report(span_bytes(reason, strcspn(reason, "\"")));
    }
    return NULL;
}

struct result disk_failure_watch_qemu(int monitor, struct error *err)
{
    FILE *events = fdopen(monitor, "r");
    pthread_t thread;

    /* The monitor sends no event before this command. */
    if (!events ||
        result_failed(fd_write_all(monitor, SPAN("{\"execute\": \"qmp_capabilities\"}\n"))) ||
        sem_init(&started, 0, 0) < 0 ||
        (errno = pthread_create(&thread, NULL, watch_monitor, events)))
        return error_errno(err, "cannot watch QEMU's disk");
    /* Starting a thread needs system calls that the seccomp filter is about to forbid. */
    TEMP_FAILURE_RETRY(sem_wait(&started));
    return RESULT_OK;
}
