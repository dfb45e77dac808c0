/* The lab's DNS server. It resolves every name, so a lookup can fail only if keyweir refuses it. */
#include <resolv.h>

#include "base/datagram.h"
#include "selftest/lab/servers.h"

enum {
    FLAGS_OF_ANSWER = 0x8180,
    POINTER_TO_QUESTION = 0xc00c,
};

static struct address address_of(const struct lab *lab, const char *name)
{
    const char *text = lab->faults.rebinds_to                ? lab->faults.rebinds_to
                       : strcasecmp(name, BOUND_HOST) == 0   ? BOUND_IPV4
                       : strcasecmp(name, IPV6_HOST) == 0    ? SITE_IPV6
                       : strcasecmp(name, PRIVATE_HOST) == 0 ? PRIVATE_IPV4
                                                             : SITE_IPV4;
    struct address address = {0};

    address_parse(span_of(text), &address);
    return address;
}

/* The TTL is zero, so that each dial resolves the name again. */
static void add_answer(struct buffer *reply, uint16_t type, struct address address)
{
    buffer_add_number(reply, POINTER_TO_QUESTION, 2);
    buffer_add_number(reply, type, 2);
    buffer_add_number(reply, ns_c_in, 2);
    buffer_add_number(reply, 0, 4);
    buffer_add_prefixed(reply,
                        span_after(span_bytes(address.bytes, sizeof address.bytes),
                                   type == ns_t_a ? IPV4_OFFSET : 0),
                        2);
}

void resolver_serve(struct lab *lab, int socket)
{
    CLEANUP(buffer_free) struct buffer reply = {0};
    uint8_t query[NS_PACKETSZ];
    struct endpoint client;
    struct endpoint server;
    ssize_t len = datagram_receive(socket, query, sizeof query, &client, &server);
    ns_msg message;
    ns_rr question;

    if (len < 0 || ns_initparse(query, (int)len, &message) < 0 ||
        ns_parserr(&message, ns_s_qd, 0, &question) < 0)
        return;

    struct address address = address_of(lab, question.name);
    bool has_answer = question.type == (address_is_ipv4(address) ? ns_t_a : ns_t_aaaa);
    size_t name_len = (size_t)dn_skipname(query + NS_HFIXEDSZ, query + len);

    buffer_add_number(&reply, ns_msg_id(message), 2);
    buffer_add_number(&reply, FLAGS_OF_ANSWER, 2);
    buffer_add_number(&reply, 1, 2);
    buffer_add_number(&reply, has_answer, 2);
    buffer_add_number(&reply, 0, 4);
    buffer_add(&reply, span_bytes(query + NS_HFIXEDSZ, name_len + NS_QFIXEDSZ));
    if (has_answer)
        add_answer(&reply, question.type, address);
    datagram_send(socket, server.address, client, buffer_span(&reply));
}
