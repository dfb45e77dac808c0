#include "ipc/message.h"

static void add_destination(struct buffer *out, const struct destination *destination)
{
    buffer_add_string(out, destination->name);
    buffer_add(out, span_bytes(&destination->address, sizeof destination->address));
    buffer_add_number(out, destination->port, 2);
    buffer_add_number(out, destination->udp, 1);
}

/* A name that is already canonical; anything else would be decided as one name and used as another.
 */
static const char *take_name(struct cursor *in, bool may_be_empty)
{
    const char *name = cursor_string(in);
    char canonical[NAME_SIZE];

    if (!*name && may_be_empty)
        return name;
    if (result_failed(name_canonical(span_of(name), canonical)) || strcmp(name, canonical) != 0) {
        cursor_fail(in);
        return "";
    }
    return name;
}

static void take_destination(struct cursor *in, struct destination *destination)
{
    span_to_string(span_of(take_name(in, true)), destination->name, sizeof destination->name);
    cursor_copy(in, &destination->address, sizeof destination->address);
    destination->port = cursor_u16(in);
    destination->udp = cursor_u8(in);

    bool has_name = destination->name[0];

    if (has_name != address_is_unset(destination->address) || destination->port == 0)
        cursor_fail(in);
}

static enum request_outcome take_outcome(struct cursor *in)
{
    enum request_outcome outcome = cursor_u8(in);

    if (outcome > OUTCOME_LIMITED)
        cursor_fail(in);
    return outcome;
}

void message_encode(const struct message *message, struct buffer *out)
{
    buffer_add_number(out, message->type, 1);
    buffer_add_number(out, message->id, 4);
    switch (message->type) {
    case MESSAGE_RESOLVE:
        buffer_add_string(out, message->resolve.name);
        buffer_add_number(out, message->resolve.type, 2);
        buffer_add_number(out, message->resolve.over_tcp, 1);
        break;
    case MESSAGE_RESOLVED:
        buffer_add_number(out, message->resolved.outcome, 1);
        buffer_add_number(out, message->resolved.has_ipv4, 1);
        buffer_add_number(out, message->resolved.has_ipv6, 1);
        buffer_add_prefixed(out, message->resolved.records, 2);
        break;
    case MESSAGE_DIAL:
        buffer_add_number(out, message->dial.conn, 8);
        add_destination(out, &message->dial.destination);
        buffer_add_number(out, message->dial.inspected, 1);
        buffer_add_number(out, message->dial.has_kept, 1);
        buffer_add(out, span_bytes(&message->dial.kept, sizeof message->dial.kept));
        buffer_add(out, message->dial.request_line);
        break;
    case MESSAGE_DIALED:
        buffer_add_number(out, message->dialed.outcome, 1);
        buffer_add(out, span_bytes(&message->dialed.ip, sizeof message->dialed.ip));
        buffer_add_string(out, message->dialed.rule);
        reason_encode(message->dialed.reason, out);
        buffer_add_number(out, message->dialed.is_for_request, 1);
        break;
    case MESSAGE_RECORD:
        event_encode(&message->record, out);
        break;
    case MESSAGE_TLS_ADVICE:
        add_destination(out, &message->tls_advice.destination);
        reason_encode(message->tls_advice.reason, out);
        break;
    case MESSAGE_DATAGRAM:
        buffer_add_prefixed(out, message->datagram, 2);
        break;
    case MESSAGE_SETUP:
        buffer_add_number(out, message->setup.first_conn, 8);
        buffer_add(out, span_bytes(message->setup.stand_ins, sizeof message->setup.stand_ins));
        buffer_add_prefixed(out, message->setup.authority, 4);
        buffer_add_string(out, message->setup.search_list);
        break;
    case MESSAGE_LEASE:
        buffer_add_string(out, message->lease.name);
        buffer_add_string(out, message->lease.placeholder);
        buffer_add_prefixed(out, message->lease.forms, 4);
        buffer_add_number(out, message->lease.revoked, 1);
        buffer_add_number(out, message->lease.expires_ms, 8);
        buffer_add_number(out, message->lease.due_ms, 8);
        buffer_add_prefixed(out, message->lease.loans, 4);
        break;
    case MESSAGE_REFRESH:
    case MESSAGE_REFRESHED:
        buffer_add_string(out, message->refresh);
        break;
    case MESSAGE_STAND_IN:
        buffer_add_string(out, message->stand_in.name);
        buffer_add_number(out, message->stand_in.index, 4);
        break;
    case MESSAGE_POLICY:
        buffer_add_prefixed(out, message->policy, 4);
        break;
    case MESSAGE_STOP:
        buffer_add_number(out, message->waits_for_uploads, 1);
        break;
    case MESSAGE_HANG_UP:
    case MESSAGE_DONE:
    case MESSAGE_DRAINING:
        break;
    }
}

static void take_dial(struct cursor *in, struct message *message)
{
    message->dial.conn = cursor_u64(in);
    take_destination(in, &message->dial.destination);
    message->dial.inspected = cursor_u8(in);
    message->dial.has_kept = cursor_u8(in);
    cursor_copy(in, &message->dial.kept, sizeof message->dial.kept);
    message->dial.request_line = cursor_take(in, span_first(in->rest, DIAL_REQUEST_LINE_MAX).len);
}

static void take_lease(struct cursor *in, struct message *message)
{
    message->lease.name = cursor_string(in);
    message->lease.placeholder = cursor_string(in);
    message->lease.forms = cursor_prefixed(in, 4);
    message->lease.revoked = cursor_u8(in);
    message->lease.expires_ms = cursor_u64(in);
    message->lease.due_ms = cursor_u64(in);
    message->lease.loans = cursor_prefixed(in, 4);
}

struct result message_decode(struct span bytes, struct message *message)
{
    struct cursor in = cursor_over(bytes);

    message->type = cursor_u8(&in);
    message->id = cursor_u32(&in);
    switch (message->type) {
    case MESSAGE_RESOLVE:
        message->resolve.name = take_name(&in, false);
        message->resolve.type = cursor_u16(&in);
        if (!lookup_type_text(message->resolve.type))
            cursor_fail(&in);
        message->resolve.over_tcp = cursor_u8(&in);
        break;
    case MESSAGE_RESOLVED:
        message->resolved.outcome = take_outcome(&in);
        message->resolved.has_ipv4 = cursor_u8(&in);
        message->resolved.has_ipv6 = cursor_u8(&in);
        message->resolved.records = cursor_prefixed(&in, 2);
        break;
    case MESSAGE_DIAL:
        take_dial(&in, message);
        break;
    case MESSAGE_DIALED:
        message->dialed.outcome = take_outcome(&in);
        cursor_copy(&in, &message->dialed.ip, sizeof message->dialed.ip);
        message->dialed.rule = cursor_string(&in);
        message->dialed.reason = reason_decode(&in);
        message->dialed.is_for_request = cursor_u8(&in);
        break;
    case MESSAGE_RECORD:
        event_decode(&in, &message->record);
        break;
    case MESSAGE_TLS_ADVICE:
        take_destination(&in, &message->tls_advice.destination);
        message->tls_advice.reason = reason_decode(&in);
        break;
    case MESSAGE_DATAGRAM:
        message->datagram = cursor_prefixed(&in, 2);
        break;
    case MESSAGE_SETUP:
        message->setup.first_conn = cursor_u64(&in);
        cursor_copy(&in, message->setup.stand_ins, sizeof message->setup.stand_ins);
        message->setup.authority = cursor_prefixed(&in, 4);
        message->setup.search_list = cursor_string(&in);
        break;
    case MESSAGE_LEASE:
        take_lease(&in, message);
        break;
    case MESSAGE_REFRESH:
    case MESSAGE_REFRESHED:
        message->refresh = cursor_string(&in);
        break;
    case MESSAGE_STAND_IN:
        message->stand_in.name = take_name(&in, false);
        message->stand_in.index = cursor_u32(&in);
        break;
    case MESSAGE_POLICY:
        message->policy = cursor_prefixed(&in, 4);
        break;
    case MESSAGE_STOP:
        message->waits_for_uploads = cursor_u8(&in);
        break;
    case MESSAGE_HANG_UP:
    case MESSAGE_DONE:
    case MESSAGE_DRAINING:
        break;
    default:
        return RESULT_FAILED;
    }
    return result_from(cursor_done(&in));
}
