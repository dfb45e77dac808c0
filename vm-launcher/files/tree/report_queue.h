/* Sends reports to the supervisor in their order, each once its file is hashed. Large files are
 * hashed between the guest's requests. */
#pragma once

#include <sys/queue.h>

#include "vm-launcher/share_report.h"

struct report_queue {
    int socket;
    STAILQ_HEAD(, pending_report) waiting; /* in order, behind one that is being hashed */
    size_t waiting_count;
    size_t hashing_count;
};

/* The queue must not move afterwards. */
void report_queue_open(struct report_queue *queue, int socket);
/* `fd` is borrowed, and is the file to hash or -1. This may set the report's hash. */
void report_queue_add(struct report_queue *queue, struct share_report *report, int fd);
/* As recorder_work(). */
int report_queue_work(struct report_queue *queue, uint64_t busy_ms);
void report_queue_flush(struct report_queue *queue);

/* Up to the end of its paths. */
size_t report_len(const struct share_report *report);
/* Nothing may go unrecorded, so this ends the process, and with it the machine. */
_Noreturn void report_give_up(const char *why);
