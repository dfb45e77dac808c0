/* Queries over UDP and TCP. Only allowed names go upstream, each reply is well formed by glibc's
 * reading and has a record, and no answer is anything but the name's own stand-in.
 *
 * Steps: U a datagram; T a query over TCP; E the end of that stream; N netd answers, as its bytes
 * say; any other, bytes for the stream. */
#include <arpa/nameser.h>
#include <sys/socket.h>

#include "tests/fuzz/rig/gate.h"

static struct buffer asked; /* the ids that netd has yet to answer */
static size_t asked_count;

static bool is_allowed(const char *name)
{
    return stand_in_by_name(&rig_stand_ins, name) ||
           (span_ends_with(span_of(name), SPAN(DOMAIN_ALLOWED)) && strcmp(name, HOST_BLOCKED) != 0);
}

static void overhear(const struct message *message)
{
    if (message->type != MESSAGE_RESOLVE)
        return;

    uint16_t type = message->resolve.type;

    require(is_allowed(type == ns_t_srv ? lookup_host_of(message->resolve.name)
                                        : message->resolve.name));
    require(type == ns_t_a || type == ns_t_aaaa || type == ns_t_mx || type == ns_t_txt ||
            type == ns_t_srv);
    buffer_add_number(&asked, message->id, 4);
    asked_count++;
}

static void answer_all(struct cursor outcomes)
{
    CLEANUP(buffer_free) struct buffer ids = asked;

    asked = (struct buffer){0};
    for (struct cursor in = cursor_over(buffer_span(&ids)); in.rest.len;) {
        uint8_t outcome = cursor_u8(&outcomes);

        gate_rig_tell(&(struct message){.type = MESSAGE_RESOLVED,
                                        .id = cursor_u32(&in),
                                        .resolved = {.outcome = outcome % 8 % (OUTCOME_LIMITED + 1),
                                                     .has_ipv4 = outcome & 16,
                                                     .has_ipv6 = outcome & 32}});
    }
}

static void check_reply(struct span bytes)
{
    char name[NAME_SIZE];
    ns_msg reply;
    ns_rr record;

    require(ns_initparse((const uint8_t *)bytes.data, (int)bytes.len, &reply) == 0);
    require(ns_msg_getflag(reply, ns_f_qr) && bytes.len <= NS_PACKETSZ);
    require(ns_msg_count(reply, ns_s_qd) == 0 || ns_parserr(&reply, ns_s_qd, 0, &record) == 0);
    if (ns_msg_count(reply, ns_s_an) == 0)
        return;
    require(ns_msg_count(reply, ns_s_an) == 1 && ns_parserr(&reply, ns_s_an, 0, &record) == 0);
    require_ok(name_canonical(span_of(record.name), name));

    const struct stand_in *stand_in = stand_in_by_name(&rig_stand_ins, name);
    bool is_ipv4 = record.type == ns_t_a;

    require(stand_in && (is_ipv4 || record.type == ns_t_aaaa));
    require(span_equal(
        span_bytes(record.rdata, record.rdlength),
        span_after(span_bytes(&stand_in->addresses[is_ipv4 ? FAMILY_IPV4 : FAMILY_IPV6], 16),
                   is_ipv4 ? IPV4_OFFSET : 0)));
}

static void play(struct script_step step)
{
    CLEANUP(buffer_free) struct buffer framed = {0};

    buffer_add_prefixed(&framed, step.bytes, 2);
    if (step.letter == 'U')
        send(gate_rig_resolver(), step.bytes.data, step.bytes.len, 0);
    else if (step.letter == 'E')
        shutdown(scene.client.fd, SHUT_WR);
    else if (step.letter == 'N')
        answer_all(cursor_over(step.bytes));
    else
        gate_rig_send(&scene.client, step.letter == 'T' ? buffer_span(&framed) : step.bytes);
    gate_rig_settle();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span script = span_bytes(data, size);
    struct script_step step;
    char datagram[2 * NS_PACKETSZ];
    size_t replies = 0;

    scene.overhear = overhear;
    asked_count = 0;
    gate_rig_connect(HOST_API, NS_DEFAULTPORT);
    while (script_next(&script, &step))
        play(step);
    answer_all(cursor_over(SPAN("")));
    gate_rig_hang_up();
    for (ssize_t len; (len = read(gate_rig_resolver(), datagram, sizeof datagram)) >= 0; replies++)
        check_reply(span_bytes(datagram, (size_t)len));
    for (struct cursor in = cursor_over(buffer_span(&scene.client.received)); in.rest.len;) {
        check_reply(cursor_prefixed(&in, 2));
        replies++;
    }
    require(replies <= scene.records[EVENT_DNS] + asked_count);
    gate_rig_clear();
    return 0;
}
