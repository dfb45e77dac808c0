/* The inside of a netd client. For this folder alone. */
#pragma once

#include "audit/log_file.h"
#include "base/child.h"
#include "ipc/channel.h"
#include "ipc/netd_protocol.h"
#include "supervisor/kernel/ruleset_compiler.h"
#include "supervisor/network/netd_client.h"

struct gate_process {
    struct child child;
    bool is_attached; /* netd has its channel, as far as we know */
    bool has_ever_worked;
    bool must_not_restart;
    struct event *restart;
    unsigned failed_starts; /* in a row */
    uint64_t started_ms;
    int budgets;
    struct gate_ack ready;
    uint32_t last_ack;
    LIST_HEAD(, gate_ack) acks;
};

struct netd_client {
    struct netd_log_setup setup;
    struct netd_start start;
    struct netd_network network;
    struct ruleset_source ruleset;
    struct log_file *log;
    struct audit_counts own_counts; /* of the supervisor's events, which netd does not count */

    struct child child;
    struct channel *channel; /* NULL unless netd runs */
    struct error why_gone;
    struct event *services;
    /* Notices wait here for the loop, so that no hook runs in the middle of a request. */
    STAILQ_HEAD(, queued_notice) notices;
    size_t notices_size;
    struct event *deliver;
    bool awaits_reply;
    struct buffer reply;

    struct gate_process gate;
    guest_notice_handler *guest_handler;
    void *guest_context;
};

/* netd_process.c */
MUST_USE struct result netd_process_start(struct netd_client *netd, struct error *err);
void netd_process_end(struct netd_client *netd);
/* Both take over `request`, and `socket`, which may be -1. */
void netd_send(struct netd_client *netd, struct buffer *request, int socket);
/* On success, `netd->reply` has the reply until the next call. */
MUST_USE struct result netd_call(struct netd_client *netd, struct buffer *request, int socket,
                                 struct error *err);
void netd_deliver_notices(struct netd_client *netd);
/* For after the loop has ended: only those that change the exit status or the summary. */
void netd_deliver_last_notices(struct netd_client *netd);
void netd_drop_notices(struct netd_client *netd);

/* netd_notices.c: fails if the notice makes no sense. */
MUST_USE struct result netd_notice_handle(struct netd_client *netd, struct span notice);

/* netd_services.c: answers a request that is waiting on `socket`. Fails if netd has closed the
 * socket, or if the request makes no sense. */
MUST_USE struct result netd_service_answer(struct netd_client *netd, int socket);

/* gate_process.c */
/* `channel` becomes netd's end of the new gate's channel, which gate_process_attach() takes over.
 */
MUST_USE struct result gate_process_spawn(struct netd_client *netd, int *channel,
                                          struct error *err);
void gate_process_attach(struct netd_client *netd, int channel);
void gate_process_lost(struct netd_client *netd, const char *why);
void gate_process_end(struct gate_process *gate);
/* Returns the ID to send, which is 0 if `ack` is NULL. */
uint32_t gate_ack_expect(struct gate_process *gate, struct gate_ack *ack);
void gate_acks_complete(struct gate_process *gate, uint32_t id);
