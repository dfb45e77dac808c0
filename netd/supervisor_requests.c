/* All that the supervisor may ask of netd. ipc/netd_protocol.h describes each request. */
#include <malloc.h>

#include "netd/broker.h"
#include "netd/guest/reports.h"
#include "netd/inbound.h"
#include "netd/redirected_udp.h"
#include "netd/services.h"
#include "netd/stand_in_files.h"
#include "netd/upstream/outbound.h"

struct supervisor_request {
    struct nv_reader fields;
    int socket; /* that came with it, or -1; a handler that keeps it moves it out */
    struct buffer reply;
    struct error err;
};

static uint32_t number_in(struct supervisor_request *request, const char *name)
{
    return (uint32_t)nv_number(&request->fields, name, UINT32_MAX);
}

static struct result open_log(struct broker *broker, struct supervisor_request *request)
{
    struct nv_reader *fields = &request->fields;
    struct audit_setup setup = {
        .identity = nv_bytes(fields, "common_fields"),
        .target = {.name = arena_printf(&broker->arena, "%s", nv_text(fields, "name")),
                   .rotate_size = nv_number(fields, "rotate_size", UINT64_MAX),
                   .size_max = nv_number(fields, "size_max", UINT64_MAX)},
        .fd = NETD_FD_LOG,
        .echo_fd = nv_flag(fields, "echoes") ? NETD_FD_LOG_ECHO : -1,
        .loop = broker->loop,
        .hooks = &broker_audit_hooks,
        .context = broker,
    };

    nv_copy(fields, "end", &setup.target.end, sizeof setup.target.end);
    nv_copy(fields, "public_key", setup.target.public_key, sizeof setup.target.public_key);
    return (broker->log = audit_new(&setup)) ? RESULT_OK : error_no_memory(&request->err);
}

static struct result add_record(struct broker *broker, struct supervisor_request *request)
{
    audit_add_formatted(broker->log, nv_number(&request->fields, "kind", EVENT_KIND_LIMIT - 1),
                        nv_bytes(&request->fields, "fields"));
    return RESULT_OK;
}

static struct result flush_log(struct broker *broker, struct supervisor_request *request)
{
    return audit_flush(broker->log, &request->err);
}

static struct result tell_counts(struct broker *broker, struct supervisor_request *request)
{
    nv_add_bytes(&request->reply, "counts",
                 span_bytes(audit_counts(broker->log), sizeof(struct audit_counts)));
    return RESULT_OK;
}

static struct result finish_log(struct broker *broker, struct supervisor_request *request)
{
    return audit_finish(broker->log, nv_bytes(&request->fields, "fields"), &request->err);
}

static struct result summarize(struct broker *broker, struct supervisor_request *request)
{
    audit_summarize(broker->log, &request->reply);
    return RESULT_OK;
}

static struct result repeat_refusals(struct broker *broker, struct supervisor_request *request)
{
    (void)request;
    audit_repeat_refusals(broker->log);
    return RESULT_OK;
}

static struct result take_lease(struct broker *broker, struct supervisor_request *request)
{
    bool is_only_masked = nv_flag(&request->fields, "is_only_masked");
    struct message message;

    if (result_failed(message_decode(nv_bytes(&request->fields, "message"), &message)))
        return error_set(&request->err, "netd got a malformed lease");
    TRY(leases_update(is_only_masked ? &broker->undeclared_keys : &broker->leases, &message,
                      &request->err));
    if (!is_only_masked && broker->gate)
        gate_send_once_logged(broker, &message);
    return RESULT_OK;
}

static struct result take_policy(struct supervisor_request *request, struct policy **policy,
                                 struct buffer *encoded)
{
    struct cursor in = cursor_over(nv_bytes(&request->fields, "policy"));

    buffer_add(encoded, in.rest);
    if (encoded->failed)
        return error_no_memory(&request->err);
    return policy_decode(&in, policy, &request->err);
}

/* A sidecar's packet filter lets out only what has our mark. */
static struct result share_namespace(struct broker *broker, struct supervisor_request *request)
{
    broker->ruleset.shares_namespace = true;
    if (!outbound_start_marking(number_in(request, "mark")))
        return error_errno(&request->err, "netd cannot mark its sockets");
    return redirected_udp_start(broker->loop, &request->err);
}

static struct result open_network(struct broker *broker, struct supervisor_request *request)
{
    struct nv_reader *fields = &request->fields;
    const char *identity_file = nv_optional_text(fields, "identity_file");
    struct error *err = &request->err;

    TRY(audit_flush(broker->log, err));
    TRY(take_policy(request, &broker->policy, &broker->encoded_policy));
    if (result_failed(
            upstream_decode(nv_bytes(fields, "upstream"), &broker->arena, &broker->upstream)) ||
        !(broker->names = names_new(broker->loop, &broker->upstream, service_stat_resolver)))
        return error_no_memory(err);
    nv_copy(fields, "stand_ins", broker->stand_ins.ranges, sizeof broker->stand_ins.ranges);
    broker->keeps_stand_ins = identity_file != NULL;
    if (identity_file)
        TRY(stand_in_files_read(&broker->stand_ins, identity_file, err));
    broker->ruleset.socket = NETD_FD_NFTABLES;
    broker->ruleset.compile = service_compile_ruleset;
    if (nv_has(fields, "mark"))
        TRY(share_namespace(broker, request));
    TRY(refusals_watch(broker, err));
    TRY(ruleset_create(&broker->ruleset, broker->policy, &broker->stand_ins, err));
    malloc_trim(0); /* the start took memory that the run does not need */
    return upkeep_start(broker, err);
}

/* The record comes with the policy, so that nothing is decided under a policy that is unrecorded.
 */
static struct result set_policy(struct broker *broker, struct supervisor_request *request)
{
    OWNED(policy_free) struct policy *next = NULL;
    CLEANUP(buffer_free) struct buffer encoded = {0};

    TRY(take_policy(request, &next, &encoded));
    TRY(ruleset_replace(&broker->ruleset, next, &broker->stand_ins, &request->err));
    policy_free(broker->policy);
    broker->policy = MOVE(next);
    buffer_free(&broker->encoded_policy);
    broker->encoded_policy = encoded;
    encoded = (struct buffer){0};
    audit_add_formatted(broker->log, EVENT_POLICY, nv_bytes(&request->fields, "fields"));
    broker_flush(broker);
    return RESULT_OK;
}

static struct result set_link(struct broker *broker, struct supervisor_request *request)
{
    broker->link_lacks_ipv6 = nv_flag(&request->fields, "lacks_ipv6");
    return RESULT_OK;
}

static struct result cut_off(struct broker *broker, struct supervisor_request *request)
{
    (void)request;
    broker->is_cut_off = true;
    return RESULT_OK;
}

static struct result close_network(struct broker *broker, struct supervisor_request *request)
{
    (void)request;
    gate_detach(broker);
    if (broker->ruleset.was_created)
        refusals_drain(broker);
    return RESULT_OK;
}

static struct result take_gate(struct broker *broker, struct supervisor_request *request)
{
    struct message setup = {.type = MESSAGE_SETUP,
                            .setup = {.authority = nv_bytes(&request->fields, "authority"),
                                      .search_list = nv_text(&request->fields, "search_list")}};

    if (result_failed(
            gate_attach(broker, fd_move(&request->socket), setup, number_in(request, "ack"))))
        return error_no_memory(&request->err);
    return RESULT_OK;
}

static struct result send_policy(struct broker *broker, struct supervisor_request *request)
{
    gate_send_policy(broker, number_in(request, "ack"));
    return RESULT_OK;
}

static struct result stop_gate(struct broker *broker, struct supervisor_request *request)
{
    broker->is_gate_stopping = true;
    gate_send(broker, &(struct message){.type = MESSAGE_STOP,
                                        .id = number_in(request, "ack"),
                                        .waits_for_uploads =
                                            nv_flag(&request->fields, "waits_for_uploads")});
    return RESULT_OK;
}

static struct result answer_refresh(struct broker *broker, struct supervisor_request *request)
{
    gate_send(broker, &(struct message){.type = MESSAGE_REFRESHED,
                                        .id = number_in(request, "id"),
                                        .refreshed = nv_text(&request->fields, "failure")});
    return RESULT_OK;
}

static struct result answer_misuse(struct broker *broker, struct supervisor_request *request)
{
    gate_send_once_logged(broker,
                          &(struct message){.type = MESSAGE_DONE, .id = number_in(request, "id")});
    return RESULT_OK;
}

static struct result open_inbound(struct broker *broker, struct supervisor_request *request)
{
    return inbound_open(broker->loop, broker->log, &broker->ruleset, &broker->inbound,
                        &request->err);
}

static struct result close_inbound(struct broker *broker, struct supervisor_request *request)
{
    (void)request;
    inbound_close(MOVE(broker->inbound));
    return RESULT_OK;
}

static void forward_guest_notice(const struct guest_notice *notice, void *broker)
{
    struct buffer message = netd_message_begin(NETD_GUEST);

    nv_add_bytes(&message, "notice", span_bytes(notice, sizeof *notice));
    tell_supervisor(broker, &message);
}

static bool supervisor_is_behind(void *broker)
{
    return channel_is_congested(((struct broker *)broker)->supervisor);
}

static struct result take_vmm_log(struct broker *broker, struct supervisor_request *request)
{
    broker->vmm_log = fd_move(&request->socket);
    return RESULT_OK;
}

static struct result watch_guest(struct broker *broker, struct supervisor_request *request)
{
    broker->guest = guest_reports_new(&(struct guest_reports_setup){
        .loop = broker->loop,
        .frames = fd_move(&request->socket),
        .vmm_log = broker->vmm_log,
        .audit = broker->log,
        .leases = &broker->leases,
        .notify = forward_guest_notice,
        .is_congested = supervisor_is_behind,
        .context = broker,
    });
    return broker->guest ? RESULT_OK : error_no_memory(&request->err);
}

static struct result drain_guest(struct broker *broker, struct supervisor_request *request)
{
    (void)request;
    if (broker->guest)
        guest_reports_drain(broker->guest);
    return RESULT_OK;
}

static struct result (*const handlers[NETD_REQUEST_LIMIT])(struct broker *,
                                                           struct supervisor_request *) = {
    [NETD_OPEN_LOG] = open_log,
    [NETD_RECORD] = add_record,
    [NETD_LEASE] = take_lease,
    [NETD_NEW_GATE] = take_gate,
    [NETD_SEND_POLICY] = send_policy,
    [NETD_STOP_GATE] = stop_gate,
    [NETD_REFRESHED] = answer_refresh,
    [NETD_MISUSE_HANDLED] = answer_misuse,
    [NETD_CUT_OFF] = cut_off,
    [NETD_VMM_LOG] = take_vmm_log,
    [NETD_FLUSH] = flush_log,
    [NETD_OPEN_NETWORK] = open_network,
    [NETD_SET_POLICY] = set_policy,
    [NETD_SET_LINK] = set_link,
    [NETD_OPEN_INBOUND] = open_inbound,
    [NETD_CLOSE_INBOUND] = close_inbound,
    [NETD_WATCH_GUEST] = watch_guest,
    [NETD_DRAIN_GUEST] = drain_guest,
    [NETD_COUNT] = tell_counts,
    [NETD_CLOSE_NETWORK] = close_network,
    [NETD_FINISH_LOG] = finish_log,
    [NETD_SUMMARIZE] = summarize,
    [NETD_REPEAT_REFUSALS] = repeat_refusals,
};

struct result supervisor_request_handle(struct broker *broker, struct span message, int socket)
{
    enum netd_request type = netd_message_type(message);
    struct supervisor_request request = {.fields = netd_message_fields(message),
                                         .socket = socket,
                                         .reply = netd_message_begin(NETD_REPLY)};
    bool is_known = type < NETD_REQUEST_LIMIT && handlers[type] &&
                    (broker->log != NULL) == (type != NETD_OPEN_LOG);
    bool has_failed = is_known && result_failed(handlers[type](broker, &request));

    fd_close(&request.socket);
    if (type >= NETD_FIRST_WITH_REPLY) {
        if (has_failed)
            netd_add_error(&request.reply, &request.err);
        tell_supervisor(broker, &request.reply);
    } else if (has_failed) {
        /* For example, netd may have missed a secret that it would have to mask. */
        broker->is_cut_off = true;
        tell_supervisor_error(broker, NETD_FAILED, &request.err);
    }
    buffer_free(&request.reply);
    return result_from(is_known && !request.fields.failed);
}
