/* The supervisor's side of the broker. It starts keyweir-netd and the gate, and turns calls into
 * the messages of ipc/netd_protocol.h. A function that returns a result waits for netd; the others
 * only queue a message. netd carries everything out in the order of the calls. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "audit/counts.h"
#include "audit/run_records.h"
#include "ipc/guest_notice.h"
#include "ipc/refusal.h"
#include "policy/binding.h"
#include "policy/host_config.h"
#include "vault/authority.h"
#include "vault/lease.h"

struct netd_client;

/* What netd reports. Each is called from the loop, with the setup's `context`. */
struct netd_hooks {
    /* Nothing is let out any more, so the sandbox must be killed. */
    void (*failed)(void *context, const struct error *why);
    void (*data_lost)(void *context, const struct error *why);
    void (*message)(void *context, const char *text);
    /* Opening a host's TLS did not work. */
    void (*tls_advice)(void *context, const char *text);
    /* Each comes once, until netd_repeat_refusals(). */
    void (*refused)(void *context, const struct refusal *refusal);
    /* The gate needs another second to stop. */
    void (*gate_draining)(void *context);
    /* A gate is about to start. The hook may set `logins` to its GATE_FD_LOGINS. */
    struct result (*gate_starting)(void *context, int *logins, struct error *err);
    /* The gate has ended, and waits for no more answers. */
    void (*gate_lost)(void *context);
    /* Answer with netd_answer_refresh(). A failure means that the gate should not have asked. */
    struct result (*secret_due)(void *context, const char *name, uint32_t request);
    void (*secret_misused)(void *context, const char *name, enum misuse_action action);
};

/* Waits until the gate has carried out a change. Set `done` and `context`, and zero the rest.
 * `done` is called from the loop once this gate has confirmed, or a later gate has started. */
struct gate_ack {
    void (*done)(void *context);
    void *context;
    uint32_t id;
    LIST_ENTRY(gate_ack) link;
};

void gate_ack_cancel(struct gate_ack *ack);

/* The start, in three steps. What they are given must outlive the client. A policy must last
 * until netd_set_policy() has replaced it. */

struct netd_log_setup {
    struct event_base *loop;
    const char *sandbox;
    const char *run;
    struct run_owner owner;
    const char *file; /* as for --audit */
    const struct audit_config *config;
    const struct netd_hooks *hooks;
    void *context;
};

/* Opens the log's file. Free `netd` even after a failure. */
MUST_USE struct result netd_client_new(const struct netd_log_setup *setup,
                                       struct netd_client **netd, struct error *err);

struct netd_start {
    int *namespace;        /* by enum namespace_fd; netd takes the sockets that only it uses */
    bool shares_namespace; /* with the sandbox, as a sidecar does */
    /* For a sidecar, the port of each enum listener. Else NULL. */
    const uint16_t *redirects;
    const char *search_list; /* of a sidecar's workload; else NULL */
    /* The identity folder, if there is one: its main file, and its two files of names. */
    const char *identity_file;
    int names;
    int reused_names;
    const struct policy *policy;
    const char *const *command;
};

/* Starts keyweir-netd, and records the run's start. */
MUST_USE struct result netd_start(struct netd_client *netd, const struct netd_start *start,
                                  struct error *err);

struct netd_network {
    const struct policy *policy;
    const struct host_config *config;
    uint64_t rate; /* bytes a second, or 0 for no limit */
    const struct leases *leases;
    const struct leases *undeclared_keys;
    const struct authority *authority;
    int roots; /* a memfd with the certificates that origins are checked against */
};

/* Installs the packet filter and starts the gate, which works once netd_gate_has_worked(). */
MUST_USE struct result netd_open_network(struct netd_client *netd,
                                         const struct netd_network *network, struct error *err);
bool netd_gate_has_worked(const struct netd_client *netd);
/* False while a gate is being started again. */
bool netd_has_gate(const struct netd_client *netd);

/* For a mode, before its sandbox sends anything. */
MUST_USE struct result netd_set_link(struct netd_client *netd, bool lacks_ipv6, struct error *err);
/* A sidecar's inbound flows are let in, and recorded, between these two calls. */
MUST_USE struct result netd_open_inbound(struct netd_client *netd, struct error *err);
void netd_close_inbound(struct netd_client *netd);

/* Has netd read a microVM's socket and log, both of which are borrowed. */
typedef void guest_notice_handler(const struct guest_notice *notice, void *context);
MUST_USE struct result netd_watch_guest(struct netd_client *netd, int frames, int vmm_log,
                                        guest_notice_handler *handler, void *context,
                                        struct error *err);
/* Once the vmm has ended: gives the handler what is left, with the log's last lines at the end. */
void netd_drain_guest(struct netd_client *netd);
void netd_unwatch_guest(struct netd_client *netd);

/* The log. */

void netd_record(struct netd_client *netd, const struct audit_event *event);
/* For a record without a verdict whose fields are JSON already. Takes over `fields`. */
void netd_record_formatted(struct netd_client *netd, enum event_kind kind, struct buffer *fields);
/* Waits until all records so far are written. Call it before acting on a record. */
MUST_USE struct result netd_flush(struct netd_client *netd, struct error *err);
/* Waits as netd_flush() does. Returns whether netd was stalled, as by a slow reader of the log. */
bool netd_await_writes(struct netd_client *netd);
/* The file's absolute path, or NULL for standard output. */
const char *netd_log_path(const struct netd_client *netd);
struct audit_counts netd_counts(struct netd_client *netd);
/* Has each refusal reported once more, if it happens again. */
void netd_repeat_refusals(struct netd_client *netd);

/* Policy and secrets. */

/* Records the policy and puts it in force in netd and in the packet filter. After a failure the old
 * one still is. The gate gets it from netd_send_policy(). */
MUST_USE struct result netd_set_policy(struct netd_client *netd, const struct policy *policy,
                                       struct error *err);
/* Records that `policy` stays, and why. */
void netd_record_refused_policy(struct netd_client *netd, const struct policy *policy,
                                const char *why);
void netd_send_policy(struct netd_client *netd, struct gate_ack *ack);
/* The gate gets the lease once all records so far are written. `ack` may be NULL. */
void netd_send_lease(struct netd_client *netd, const struct lease *lease, struct gate_ack *ack);
/* `failure` is empty if the secret can be used. */
void netd_answer_refresh(struct netd_client *netd, uint32_t request, const char *failure);

/* The end. */

/* Nothing more is let out, and a gate that ends is not replaced. */
void netd_cut_off(struct netd_client *netd);

enum gate_stop_style {
    GATE_STOP_AT_ONCE,
    GATE_STOP_AFTER_UPLOADS, /* waits until origins have taken what the sandbox sent */
};

/* Has the gate close and record its connections. `ack` may be NULL. */
void netd_stop_gate(struct netd_client *netd, enum gate_stop_style style, struct gate_ack *ack);
/* Kills the gate, and records what was still under way. */
void netd_close_network(struct netd_client *netd);
/* What the user is told at the end. Zero it, and free its arena. */
struct netd_summary {
    struct arena arena;
    const struct refusal *refusals;
    size_t refusal_count;
    uint64_t left_out;    /* further refusals */
    const char **exposed; /* the names of secrets whose real value the sandbox sent */
};

/* Writes the run's last record and its seal, which are on the disk when this returns. `failure` may
 * be NULL. */
MUST_USE struct result netd_finish_log(struct netd_client *netd, int exit_status,
                                       const char *failure, struct netd_summary *summary,
                                       struct error *err);
void netd_free(struct netd_client *netd);
