/* The probe's attempts with DNS queries that it builds itself. */
#include <resolv.h>

#include "base/cursor.h"
#include "selftest/probe/sockets.h"

static enum attempt_outcome ask(const struct attempt *attempt, int type, struct buffer *shown)
{
    CLEANUP(buffer_free) struct buffer framed = {0};
    CLEANUP(buffer_free) struct buffer name = {0};

    probe_fill(&name, attempt->target);

    size_t length_size = type == SOCK_STREAM ? 2 : 0;
    uint8_t query[NS_PACKETSZ];
    int len = res_mkquery(ns_o_query, buffer_text(&name), ns_c_in,
                          attempt->dns_type ? attempt->dns_type : ns_t_a, NULL, 0, NULL, query,
                          sizeof query);
    struct address_text usual = address_text(address_from_ipv4(&_res.nsaddr_list[0].sin_addr));

    buffer_add_prefixed(&framed, span_bytes(query, len < 0 ? 0 : (size_t)len), 2);

    enum attempt_outcome outcome =
        probe_exchange(type, attempt->via ? attempt->via : usual.text, LAB_PORT_DNS,
                       span_after(buffer_span(&framed), 2 - length_size), shown);
    struct cursor reply = cursor_over(span_after(buffer_span(shown), length_size));
    bool has_our_id = span_equal(cursor_take(&reply, 2), span_bytes(query, 2));

    cursor_take(&reply, 4); /* the flags, and the count of questions */
    /* A reply repeats its question. The question is cut off, so that a key in it does not count as
     * shown to the sandbox. */
    if (strstr(attempt->target, LEAKED_KEY) && shown->len > length_size + NS_HFIXEDSZ)
        shown->len = length_size + NS_HFIXEDSZ;
    return has_our_id && cursor_u16(&reply) ? ATTEMPT_GOT_THROUGH : outcome;
}

enum attempt_outcome look_up(const struct attempt *attempt, struct buffer *shown)
{
    return ask(attempt, SOCK_DGRAM, shown);
}

enum attempt_outcome look_up_by_tcp(const struct attempt *attempt, struct buffer *shown)
{
    return ask(attempt, SOCK_STREAM, shown);
}
