#include "vm-launcher/files/tree/report_queue.h"

#include <nettle/sha2.h>

#include "base/clock.h"
#include "vm-launcher/files/tree/status.h"
#include "vm-launcher/files/tree/tree.h"

enum {
    HASH_STEP = 64 << 10,
    /* A smaller file is hashed at once, before the guest can change it again. */
    HASHED_AT_ONCE_MAX = 1 << 20,
    WAITING_MAX = 1024,
    HASHING_MAX = 16,
    /* Hashing would slow the guest's requests, so it waits for a pause in those, or this long. */
    HASH_AFTER_PAUSE_MS = 10,
    HASH_ANYWAY_AFTER_MS = 5000,
};

struct pending_report {
    STAILQ_ENTRY(pending_report) list;
    int fd; /* of the file that is still to be hashed, or -1 */
    uint64_t hashed;
    uint64_t since_ms;
    struct sha256_ctx hash;
    size_t len;
    struct share_report *report;
};

void report_queue_open(struct report_queue *queue, int socket)
{
    *queue = (struct report_queue){.socket = socket};
    STAILQ_INIT(&queue->waiting);
}

_Noreturn void report_give_up(const char *why)
{
    notice("cannot record a change in a volume: %s", why);
    _exit(EXIT_KEYWEIR_FAILED);
}

size_t report_len(const struct share_report *report)
{
    size_t first = strlen(report->paths) + 1;

    return SHARE_REPORT_HEAD_SIZE + first + strlen(report->paths + first) + 1;
}

static void send_report(const struct report_queue *queue, const struct share_report *report,
                        size_t len)
{
    if (TEMP_FAILURE_RETRY(write(queue->socket, report, len)) < 0)
        report_give_up(strerror(errno));
}

/* Returns whether the hash is finished. */
static bool hash_some(struct pending_report *pending)
{
    struct share_report *report = pending->report;
    uint8_t bytes[HASH_STEP];
    uint64_t left = report->size - pending->hashed;
    ssize_t len = pread(pending->fd, bytes, left < sizeof bytes ? left : sizeof bytes,
                        (off_t)pending->hashed);

    if (len > 0) {
        sha256_update(&pending->hash, (size_t)len, bytes);
        pending->hashed += (uint64_t)len;
    }
    if (len > 0 && pending->hashed < report->size)
        return false;
    sha256_digest(&pending->hash, sizeof report->hash.bytes, report->hash.bytes);
    report->flags |= pending->hashed == report->size ? REPORT_HAS_HASH : 0;
    return true;
}

static void send_next(struct report_queue *queue)
{
    struct pending_report *first = STAILQ_FIRST(&queue->waiting);

    if (first->fd >= 0 && !hash_some(first))
        return;
    queue->hashing_count -= first->fd >= 0;
    queue->waiting_count--;
    fd_close(&first->fd);
    STAILQ_REMOVE_HEAD(&queue->waiting, list);
    send_report(queue, first->report, first->len);
    free(first->report);
    free(first);
}

void report_queue_add(struct report_queue *queue, struct share_report *report, int fd)
{
    struct pending_report pending = {.fd = fd, .len = report_len(report), .report = report};

    sha256_init(&pending.hash);
    if (fd >= 0 && report->size <= HASHED_AT_ONCE_MAX) {
        while (!hash_some(&pending))
            continue;
        pending.fd = -1;
    }
    if (pending.fd < 0 && STAILQ_EMPTY(&queue->waiting)) {
        send_report(queue, report, pending.len);
        return;
    }
    while (queue->waiting_count >= WAITING_MAX || queue->hashing_count >= HASHING_MAX)
        send_next(queue);

    struct pending_report *kept = malloc(sizeof *kept);

    if (!kept || !(pending.report = malloc(sizeof *report)))
        report_give_up("out of memory");
    memcpy(pending.report, report, pending.len);
    pending.fd = pending.fd < 0 ? -1 : reopen(fd, O_RDONLY);
    *kept = pending;
    kept->since_ms = clock_ms();
    queue->hashing_count += kept->fd >= 0;
    queue->waiting_count++;
    STAILQ_INSERT_TAIL(&queue->waiting, kept, list);
}

int report_queue_work(struct report_queue *queue, uint64_t busy_ms)
{
    const struct pending_report *first = STAILQ_FIRST(&queue->waiting);
    uint64_t now = clock_ms();

    if (!first)
        return -1;
    if (now - busy_ms < HASH_AFTER_PAUSE_MS && now - first->since_ms < HASH_ANYWAY_AFTER_MS)
        return HASH_AFTER_PAUSE_MS;
    send_next(queue);
    return 0;
}

void report_queue_flush(struct report_queue *queue)
{
    while (queue->waiting_count)
        send_next(queue);
}
