/* The broker: all that netd owns, and the parts that work on it. For netd/ alone; the supervisor
 * reaches it only through ipc/netd_protocol.h. */
#pragma once

#include "audit/log.h"
#include "ipc/channel.h"
#include "ipc/netd_protocol.h"
#include "ipc/stand_ins.h"
#include "netd/kernel/ruleset.h"
#include "netd/upstream/names.h"
#include "netd/upstream/own_addresses.h"
#include "vault/redaction.h"

struct broker {
    struct event_base *loop;
    struct arena arena;
    struct channel *supervisor;
    struct audit_log *log;

    /* Copies of what the supervisor has. */
    struct policy *policy;        /* NULL until the network is open */
    struct buffer encoded_policy; /* the same, as the gate gets it */
    struct upstream upstream;
    struct leases leases;
    struct leases undeclared_keys;

    struct channel *gate; /* NULL while there is no gate */
    uint64_t last_conn;

    struct stand_ins stand_ins;
    size_t stand_ins_hand; /* where the search for a stand-in to reuse goes on */
    struct ruleset ruleset;

    struct names *names;
    struct own_addresses own;
    struct table wildcards; /* the names looked up under each */
    LIST_HEAD(, lookup) lookups;
    size_t lookup_count;
    struct table dials;

    struct inbound *inbound; /* a sidecar's */
    struct guest_reports *guest;
    int vmm_log;

    uint16_t port_without_connect; /* the last to which the upstream proxy refused CONNECT */
    bool is_cut_off;               /* the sandbox is being killed, so nothing more is let out */
    bool link_lacks_ipv6;
    bool is_in_gate_batch; /* the log is flushed at the batch's end, before the gate gets any answer
                            */
    bool is_gate_stopping;
    bool keeps_stand_ins; /* in the identity folder */
};

/* supervisor_link.c */
MUST_USE struct result broker_start(struct broker *broker, struct event_base *loop,
                                    struct error *err);
/* Takes over `notice`, which netd_message_begin() has started. */
void tell_supervisor(struct broker *broker, struct buffer *notice);
void tell_supervisor_error(struct broker *broker, enum netd_notice type, const struct error *err);
void tell_user(struct broker *broker, const char *text);
/* Writes the records so far. Returns false if nothing may be let out. */
bool broker_flush(struct broker *broker);
extern const struct audit_hooks broker_audit_hooks;

/* supervisor_requests.c: takes over `socket`, which may be -1. */
MUST_USE struct result supervisor_request_handle(struct broker *broker, struct span request,
                                                 int socket);

/* gate_link.c */
/* Takes over `socket`, and tells the new gate all that it needs. `setup` is its MESSAGE_SETUP. */
MUST_USE struct result gate_attach(struct broker *broker, int socket, struct message setup,
                                   uint32_t ack);
/* Ends the gate's lookups and dials. Not from within a handler of its messages. */
void gate_detach(struct broker *broker);
/* Dropped while there is no gate: the next one is told everything at its start. */
void gate_send(struct broker *broker, const struct message *message);
/* The gate gets it only after all records so far are written. */
void gate_send_once_logged(struct broker *broker, const struct message *message);
void gate_send_policy(struct broker *broker, uint32_t ack);

/* gate_requests.c: checks and carries out what the gate asks. */
MUST_USE struct result gate_request_handle(struct broker *broker, const struct message *message);

/* lookups.c */
MUST_USE struct result lookup_handle(struct broker *broker, const struct message *message);
/* Keeps those of `addresses` that may be dialled. If none may, it says why not. */
struct decision screen_addresses(struct broker *broker, const struct destination *destination,
                                 struct address *addresses, size_t *count);
/* Whether only the upstream proxy can resolve the destination. */
bool proxy_resolves(const struct broker *broker, const struct destination *destination);
/* Counts an allowed name against `limits.names`, and refuses one too many. */
struct decision lookups_count_name(struct broker *broker, const char *name,
                                   struct decision decision);
/* Records a finding if the name holds a secret's real value. Returns whether to refuse the name. */
bool secret_stops_name(struct broker *broker, const char *name);
void lookups_cancel_all(struct broker *broker);
/* Frees what lookups_count_name() has kept. */
void lookups_forget_names(struct broker *broker);

/* stand_ins.c: returns why the name gets no stand-in, or REASON_NONE. */
enum reason_code stand_in_give(struct broker *broker, const char *name);

/* dials.c */
MUST_USE struct result dial_handle(struct broker *broker, const struct message *message);
MUST_USE struct result dial_handle_hang_up(struct broker *broker, const struct message *message);
MUST_USE struct result dial_handle_datagram(struct broker *broker, const struct message *message);
void dials_cancel_all(struct broker *broker);

/* refusals.c */
MUST_USE struct result refusals_watch(struct broker *broker, struct error *err);
void refusals_drain(struct broker *broker);

/* upkeep.c */
MUST_USE struct result upkeep_start(struct broker *broker, struct error *err);
