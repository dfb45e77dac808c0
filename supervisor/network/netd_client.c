/* Turns the supervisor's calls into requests to netd. */
#include <fcntl.h>
#include <signal.h>

#include "audit/record.h"
#include "base/clock.h"
#include "netd/upstream/outbound.h"
#include "supervisor/network/client_private.h"

enum {
    STALL_MS = 100
};

/* For a request whose only failure is the loss of netd, which the hook `failed` reports. */
static void call_without_result(struct netd_client *netd, struct buffer *request)
{
    struct error ignored;

    if (result_failed(netd_call(netd, request, -1, &ignored)))
        return;
}

static void on_sync_failed(const struct error *err, void *context)
{
    struct netd_client *netd = context;

    netd->setup.hooks->failed(netd->setup.context, err);
}

struct result netd_client_new(const struct netd_log_setup *setup, struct netd_client **opened,
                              struct error *err)
{
    struct netd_client *netd = *opened = malloc(sizeof *netd);

    if (!netd)
        return error_no_memory(err);
    *netd = (struct netd_client){.setup = *setup, .gate.budgets = -1};
    STAILQ_INIT(&netd->notices);
    error_set(&netd->why_gone, "keyweir-netd was not started");
    return log_file_open(&(struct log_file_setup){.file = setup->file,
                                                  .run = setup->run,
                                                  .config = setup->config,
                                                  .loop = setup->loop,
                                                  .failed = on_sync_failed,
                                                  .context = netd},
                         &netd->log, err);
}

static void hand_over_log(struct netd_client *netd)
{
    struct buffer request = netd_message_begin(NETD_OPEN_LOG);
    struct log_target target = log_file_target(netd->log);
    size_t identity = nv_begin(&request, "common_fields");

    record_identity(&request, netd->setup.sandbox, netd->setup.run);
    nv_end(&request, identity);
    nv_add_text(&request, "name", target.name);
    nv_add_bytes(&request, "end", span_bytes(&target.end, sizeof target.end));
    nv_add_number(&request, "rotate_size", target.rotate_size);
    nv_add_number(&request, "size_max", target.size_max);
    nv_add_bytes(&request, "public_key", span_bytes(target.public_key, sizeof target.public_key));
    nv_add_number(&request, "echoes", log_file_echoes(netd->log));
    netd_send(netd, &request, -1);
}

/* Takes over `fields`. */
static void add_record_fields(struct buffer *request, struct buffer *fields)
{
    nv_add_bytes(request, "fields", buffer_span(fields));
    request->failed |= fields->failed;
    buffer_free(fields);
}

static void send_record(struct netd_client *netd, enum event_kind kind, struct buffer *fields)
{
    struct buffer request = netd_message_begin(NETD_RECORD);

    nv_add_number(&request, "kind", kind);
    add_record_fields(&request, fields);
    netd_send(netd, &request, -1);
}

struct result netd_start(struct netd_client *netd, const struct netd_start *start,
                         struct error *err)
{
    struct buffer fields = {0};

    netd->start = *start;
    TRY(netd_process_start(netd, err));
    hand_over_log(netd);
    record_start(&fields, netd->setup.owner, start->policy, start->command);
    send_record(netd, EVENT_START, &fields);
    return RESULT_OK;
}

enum lease_use {
    LEASE_FOR_GATE,
    LEASE_ONLY_MASKED,
};

static void send_lease_message(struct netd_client *netd, const struct message *message,
                               enum lease_use use)
{
    struct buffer request = netd_message_begin(NETD_LEASE);
    size_t encoded = nv_begin(&request, "message");

    message_encode(message, &request);
    nv_end(&request, encoded);
    nv_add_number(&request, "is_only_masked", use == LEASE_ONLY_MASKED);
    netd_send(netd, &request, -1);
}

/* Earlier values go too, the oldest first, since they are still masked. */
static void send_all_leases(struct netd_client *netd, const struct leases *leases,
                            enum lease_use use)
{
    struct message message;

    for (const struct lease *lease = leases->first; lease; lease = lease->next)
        for (size_t age = LEASE_VALUES_MAX; age--;)
            if (lease_message(lease, age, &message))
                send_lease_message(netd, &message, use);
}

static void add_policy(struct buffer *request, const struct policy *policy)
{
    size_t encoded = nv_begin(request, "policy");

    policy_encode(policy, request);
    nv_end(request, encoded);
}

struct result netd_open_network(struct netd_client *netd, const struct netd_network *network,
                                struct error *err)
{
    const struct host_config *config = network->config;
    AUTO_CLOSE int gate_channel = -1;

    netd->network = *network;
    netd->ruleset = (struct ruleset_source){.policy = network->policy,
                                            .stand_in_ranges = config->stand_ins,
                                            .redirects = netd->start.redirects,
                                            .rate = network->rate};
    send_all_leases(netd, network->leases, LEASE_FOR_GATE);
    send_all_leases(netd, network->undeclared_keys, LEASE_ONLY_MASKED);
    /* The gate loads its libraries while netd installs the packet filter. */
    TRY(gate_process_spawn(netd, &gate_channel, err));

    struct buffer request = netd_message_begin(NETD_OPEN_NETWORK);
    size_t upstream = nv_begin(&request, "upstream");

    upstream_encode(&config->upstream, &request);
    nv_end(&request, upstream);
    add_policy(&request, network->policy);
    nv_add_bytes(&request, "stand_ins", span_bytes(config->stand_ins, sizeof config->stand_ins));
    nv_add_text(&request, "identity_file", netd->start.identity_file);
    if (netd->start.shares_namespace)
        nv_add_number(&request, "mark", outbound_mark());
    TRY(netd_call(netd, &request, -1, err));
    gate_process_attach(netd, fd_move(&gate_channel));
    return RESULT_OK;
}

bool netd_gate_has_worked(const struct netd_client *netd)
{
    return netd->gate.has_ever_worked;
}

bool netd_has_gate(const struct netd_client *netd)
{
    return netd->gate.is_attached && netd->channel;
}

struct result netd_set_link(struct netd_client *netd, bool lacks_ipv6, struct error *err)
{
    struct buffer request = netd_message_begin(NETD_SET_LINK);

    nv_add_number(&request, "lacks_ipv6", lacks_ipv6);
    return netd_call(netd, &request, -1, err);
}

struct result netd_open_inbound(struct netd_client *netd, struct error *err)
{
    struct buffer request = netd_message_begin(NETD_OPEN_INBOUND);

    return netd_call(netd, &request, -1, err);
}

void netd_close_inbound(struct netd_client *netd)
{
    struct buffer request = netd_message_begin(NETD_CLOSE_INBOUND);

    call_without_result(netd, &request);
}

struct result netd_watch_guest(struct netd_client *netd, int frames, int vmm_log,
                               guest_notice_handler *handler, void *context, struct error *err)
{
    AUTO_CLOSE int frames_copy = fcntl(frames, F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSE int log_copy = fcntl(vmm_log, F_DUPFD_CLOEXEC, 0);

    if (frames_copy < 0 || log_copy < 0)
        return error_errno(err, "cannot hand the microVM's reports to netd");
    netd->guest_handler = handler;
    netd->guest_context = context;

    struct buffer request = netd_message_begin(NETD_VMM_LOG);

    netd_send(netd, &request, fd_move(&log_copy));
    request = netd_message_begin(NETD_WATCH_GUEST);
    return netd_call(netd, &request, fd_move(&frames_copy), err);
}

void netd_drain_guest(struct netd_client *netd)
{
    struct buffer request = netd_message_begin(NETD_DRAIN_GUEST);

    call_without_result(netd, &request);
    netd_deliver_notices(netd);
    /* The guest's last words are missing, and that explains the end better than they would. */
    if (!netd->channel)
        netd->setup.hooks->failed(netd->setup.context, &netd->why_gone);
}

void netd_unwatch_guest(struct netd_client *netd)
{
    netd->guest_handler = NULL;
}

void netd_record(struct netd_client *netd, const struct audit_event *event)
{
    struct buffer fields = {0};

    audit_counts_add(&netd->own_counts, event);
    record_event_fields(&fields, event);
    send_record(netd, event->kind, &fields);
}

void netd_record_formatted(struct netd_client *netd, enum event_kind kind, struct buffer *fields)
{
    audit_counts_add(&netd->own_counts, &(struct audit_event){.kind = kind});
    send_record(netd, kind, fields);
}

struct result netd_flush(struct netd_client *netd, struct error *err)
{
    struct buffer request = netd_message_begin(NETD_FLUSH);

    return netd_call(netd, &request, -1, err);
}

bool netd_await_writes(struct netd_client *netd)
{
    struct buffer request = netd_message_begin(NETD_FLUSH);
    uint64_t started_ms = clock_ms();

    call_without_result(netd, &request);
    event_base_update_cache_time(netd->setup.loop);
    return netd->channel && clock_ms() - started_ms >= STALL_MS;
}

const char *netd_log_path(const struct netd_client *netd)
{
    return log_file_path(netd->log);
}

struct audit_counts netd_counts(struct netd_client *netd)
{
    struct buffer request = netd_message_begin(NETD_COUNT);
    struct audit_counts counts;

    call_without_result(netd, &request);

    struct nv_reader reply = netd_message_fields(buffer_span(&netd->reply));

    nv_copy(&reply, "counts", &counts, sizeof counts);
    for (size_t kind = 0; kind < COUNT_OF(counts.events); kind++)
        for (size_t verdict = 0; verdict < COUNT_OF(counts.events[kind]); verdict++)
            counts.events[kind][verdict] += netd->own_counts.events[kind][verdict];
    return counts;
}

struct result netd_set_policy(struct netd_client *netd, const struct policy *policy,
                              struct error *err)
{
    struct buffer request = netd_message_begin(NETD_SET_POLICY);
    struct buffer fields = {0};

    add_policy(&request, policy);
    record_policy(&fields, netd->setup.owner, policy, NULL);
    add_record_fields(&request, &fields);
    /* Sending a request that is incomplete would end the channel, and the run with it. */
    if (request.failed) {
        buffer_free(&request);
        return error_no_memory(err);
    }

    const struct policy *in_force = netd->ruleset.policy;

    netd->ruleset.policy = policy;

    struct result set = netd_call(netd, &request, -1, err);

    if (result_failed(set))
        netd->ruleset.policy = in_force;
    return set;
}

void netd_record_refused_policy(struct netd_client *netd, const struct policy *policy,
                                const char *why)
{
    struct buffer fields = {0};

    record_policy(&fields, netd->setup.owner, policy, why);
    send_record(netd, EVENT_POLICY, &fields);
}

void netd_send_policy(struct netd_client *netd, struct gate_ack *ack)
{
    struct buffer request = netd_message_begin(NETD_SEND_POLICY);

    nv_add_number(&request, "ack", gate_ack_expect(&netd->gate, ack));
    netd_send(netd, &request, -1);
}

void netd_send_lease(struct netd_client *netd, const struct lease *lease, struct gate_ack *ack)
{
    struct message message;

    if (!lease_message(lease, 0, &message))
        return;
    message.id = gate_ack_expect(&netd->gate, ack);
    send_lease_message(netd, &message, LEASE_FOR_GATE);
}

void netd_answer_refresh(struct netd_client *netd, uint32_t request_id, const char *failure)
{
    struct buffer request = netd_message_begin(NETD_REFRESHED);

    nv_add_number(&request, "id", request_id);
    nv_add_text(&request, "failure", failure);
    netd_send(netd, &request, -1);
}

void netd_cut_off(struct netd_client *netd)
{
    struct buffer request = netd_message_begin(NETD_CUT_OFF);

    netd->gate.must_not_restart = true;
    netd_send(netd, &request, -1);
}

void netd_stop_gate(struct netd_client *netd, enum gate_stop_style style, struct gate_ack *ack)
{
    struct buffer request = netd_message_begin(NETD_STOP_GATE);

    netd->gate.must_not_restart = true;
    nv_add_number(&request, "ack", gate_ack_expect(&netd->gate, ack));
    nv_add_number(&request, "waits_for_uploads", style == GATE_STOP_AFTER_UPLOADS);
    netd_send(netd, &request, -1);
}

void netd_close_network(struct netd_client *netd)
{
    struct buffer request = netd_message_begin(NETD_CLOSE_NETWORK);

    gate_process_end(&netd->gate);
    netd->setup.hooks->gate_lost(netd->setup.context);
    call_without_result(netd, &request);
    netd_deliver_last_notices(netd);
}

void netd_repeat_refusals(struct netd_client *netd)
{
    struct buffer request = netd_message_begin(NETD_REPEAT_REFUSALS);

    netd_send(netd, &request, -1);
}

static void fetch_summary(struct netd_client *netd, struct netd_summary *summary)
{
    struct buffer request = netd_message_begin(NETD_SUMMARIZE);
    struct arena *arena = &summary->arena;

    call_without_result(netd, &request);

    struct nv_reader reply = netd_message_fields(arena_copy(arena, buffer_span(&netd->reply)));
    struct refusal *refusals = arena_alloc(arena, nv_count(&reply, "refusal") * sizeof *refusals);
    struct span bytes;

    for (struct nv_iterator each = nv_each(&reply, "refusal");
         refusals && nv_next_bytes(&each, &bytes) && bytes.len == sizeof *refusals;) {
        memcpy(&refusals[summary->refusal_count], bytes.data, bytes.len);
        summary->refusal_count += refusal_is_valid(&refusals[summary->refusal_count]);
    }
    summary->refusals = refusals;
    summary->left_out = nv_number(&reply, "left_out", UINT64_MAX);
    summary->exposed = nv_texts(&reply, "exposed", arena);
}

struct result netd_finish_log(struct netd_client *netd, int exit_status, const char *failure,
                              struct netd_summary *summary, struct error *err)
{
    struct buffer request = netd_message_begin(NETD_FINISH_LOG);
    struct buffer fields = {0};

    record_stop(&fields, exit_status, failure);
    add_record_fields(&request, &fields);

    struct result written = netd_call(netd, &request, -1, err);

    fetch_summary(netd, summary);
    /* netd takes a while to end, which it can do while the disk is synced. */
    child_signal(&netd->child, SIGKILL);
    TRY(written);
    return log_file_finish(netd->log, err);
}

void netd_free(struct netd_client *netd)
{
    if (!netd)
        return;
    gate_process_end(&netd->gate);
    while (!LIST_EMPTY(&netd->gate.acks))
        gate_ack_cancel(LIST_FIRST(&netd->gate.acks));
    fd_close(&netd->gate.budgets);
    netd_process_end(netd);
    netd_drop_notices(netd);
    if (netd->deliver)
        event_free(netd->deliver);
    buffer_free(&netd->reply);
    log_file_close(netd->log);
    free(netd);
}
