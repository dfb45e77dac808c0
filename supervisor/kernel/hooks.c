/* Writes the chains that are the same under every policy. */
#include "supervisor/kernel/hooks.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_tables.h>

#include "netd/upstream/outbound.h"
#include "supervisor/kernel/listeners.h"
#include "supervisor/kernel/namespace.h"
#include "supervisor/kernel/secret_mark.h"

#define CHAIN_ENTRY "from_sandbox"
#define CHAIN_REJECT "turn_away"
#define CHAIN_INBOUND "inbound"
#define CHAIN_LINK_TALK "link_talk"

enum {
    MLD2_REPORT = 143,
    FLOWS_PER_S_MAX = 2000, /* inbound, so that a stranger cannot fill the disk with records */
    MARK_REPORTED =
        2, /* on an inbound flow's first packet: a running sidecar has been told of it */
    SOLICITED_BYTES_PER_S = 512, /* seven solicitations */
};

static void add_verdict(struct nft_batch *batch, const char *chain, int verdict, const char *target)
{
    nft_begin_rule(batch, chain);
    nft_end_with(batch, verdict, target);
}

static void add_icmpv6_rule(struct nft_batch *batch, const char *chain, uint8_t first, uint8_t last,
                            int verdict)
{
    nft_begin_rule(batch, chain);
    nft_match_protocol(batch, IPPROTO_ICMPV6);
    nft_match_icmp_types(batch, first, last);
    nft_end_with(batch, verdict, NULL);
}

static void accept_mark(struct nft_batch *batch, const char *chain, uint32_t mark)
{
    nft_begin_rule(batch, chain);
    nft_match_mark(batch, mark);
    nft_end_with(batch, NF_ACCEPT, NULL);
}

static void accept_local(struct nft_batch *batch, const char *chain, enum packet_address which)
{
    nft_begin_rule(batch, chain);
    nft_match_local(batch, which);
    nft_end_with(batch, NF_ACCEPT, NULL);
}

static void add_gate_chain(struct nft_batch *batch, const uint16_t *redirects)
{
    static const uint16_t own_ports[LISTENER_COUNT] = {GATE_PORT_TCP, GATE_PORT_DNS, GATE_PORT_UDP};

    nft_add_chain(batch, CHAIN_GATE);
    for (enum listener listener = 0; listener < LISTENER_COUNT; listener++) {
        nft_begin_rule(batch, CHAIN_GATE);
        nft_match_protocol(batch, listener == LISTENER_TCP ? IPPROTO_TCP : IPPROTO_UDP);
        if (listener == LISTENER_DNS)
            nft_match_ports(batch, GATE_PORT_DNS, GATE_PORT_DNS);
        if (redirects) {
            nft_redirect(batch, redirects[listener]);
            nft_end_rule(batch);
        } else {
            nft_tproxy(batch, own_ports[listener]);
            nft_set_mark(batch, MARK_FOR_GATE);
            nft_end_with(batch, NF_ACCEPT, NULL);
        }
    }
}

static void add_refusal_chain(struct nft_batch *batch)
{
    nft_add_chain(batch, CHAIN_REFUSE);
    /* What every kernel says on a new link, and its errors about our own late replies. */
    add_icmpv6_rule(batch, CHAIN_REFUSE, MLD_LISTENER_QUERY, ND_ROUTER_SOLICIT, NF_DROP);
    add_icmpv6_rule(batch, CHAIN_REFUSE, MLD2_REPORT, MLD2_REPORT, NF_DROP);
    add_icmpv6_rule(batch, CHAIN_REFUSE, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH, NF_DROP);
    nft_begin_rule(batch, CHAIN_REFUSE);
    nft_match_protocol(batch, IPPROTO_ICMP);
    nft_match_icmp_types(batch, ICMP_DEST_UNREACH, ICMP_DEST_UNREACH);
    nft_end_with(batch, NF_DROP, NULL);
    nft_begin_rule(batch, CHAIN_REFUSE);
    nft_log(batch, NFLOG_GROUP);
    nft_end_rule(batch);
    add_verdict(batch, CHAIN_REFUSE, NFT_GOTO, CHAIN_REJECT);
}

static void add_rejection_chain(struct nft_batch *batch)
{
    nft_add_chain(batch, CHAIN_REJECT);
    nft_begin_rule(batch, CHAIN_REJECT);
    nft_match_protocol(batch, IPPROTO_TCP);
    nft_reject(batch, REJECT_WITH_RESET);
    nft_end_rule(batch);
    nft_begin_rule(batch, CHAIN_REJECT);
    nft_reject(batch, REJECT_WITH_ICMP);
    nft_end_rule(batch);
}

static void take_dns(struct nft_batch *batch, const char *chain)
{
    for (int udp = 0; udp <= 1; udp++) {
        nft_begin_rule(batch, chain);
        nft_match_protocol(batch, udp ? IPPROTO_UDP : IPPROTO_TCP);
        nft_match_ports(batch, GATE_PORT_DNS, GATE_PORT_DNS);
        nft_end_with(batch, NFT_GOTO, CHAIN_GATE);
    }
}

static void end_over_rate(struct nft_batch *batch, uint64_t rate)
{
    nft_match_over_rate(batch, rate);
    nft_end_with(batch, NF_DROP, NULL);
}

static void add_gate_namespace_hooks(struct nft_batch *batch, uint64_t rate)
{
    nft_add_filter(batch, CHAIN_ENTRY, NF_INET_PRE_ROUTING, PRIORITY_MANGLE);
    if (rate) {
        nft_begin_rule(batch, CHAIN_ENTRY);
        end_over_rate(batch, rate);
        nft_add_filter(batch, "to_sandbox", NF_INET_LOCAL_OUT, PRIORITY_FILTER);
        nft_begin_rule(batch, "to_sandbox");
        end_over_rate(batch, rate);
        add_verdict(batch, "to_sandbox", NF_ACCEPT, NULL);
    }
    take_dns(batch, CHAIN_ENTRY);
    /* Each may name a new sender, for a table of neighbours that all namespaces share. */
    nft_begin_rule(batch, CHAIN_ENTRY);
    nft_match_protocol(batch, IPPROTO_ICMPV6);
    nft_match_icmp_types(batch, ND_NEIGHBOR_SOLICIT, ND_NEIGHBOR_SOLICIT);
    end_over_rate(batch, SOLICITED_BYTES_PER_S);
    add_icmpv6_rule(batch, CHAIN_ENTRY, ND_NEIGHBOR_SOLICIT, ND_NEIGHBOR_ADVERT, NF_ACCEPT);
    add_verdict(batch, CHAIN_ENTRY, NFT_JUMP, CHAIN_IN_FORCE);
    add_verdict(batch, CHAIN_ENTRY, NFT_GOTO, CHAIN_REFUSE);
    nft_add_filter(batch, "input", NF_INET_LOCAL_IN, PRIORITY_FILTER);
    accept_mark(batch, "input", MARK_FOR_GATE);
    add_icmpv6_rule(batch, "input", ND_NEIGHBOR_SOLICIT, ND_NEIGHBOR_ADVERT, NF_ACCEPT);
}

/* Only the kernel's own: with a raw socket, these could carry anything to any address. */
static void accept_link_talk(struct nft_batch *batch)
{
    static const uint8_t types[][2] = {{MLD_LISTENER_QUERY, ND_NEIGHBOR_ADVERT},
                                       {MLD2_REPORT, MLD2_REPORT}};

    nft_add_chain(batch, CHAIN_LINK_TALK);
    nft_begin_rule(batch, CHAIN_LINK_TALK);
    nft_match_from_program(batch);
    nft_log(batch, NFLOG_GROUP);
    nft_end_with(batch, NF_DROP, NULL);
    add_verdict(batch, CHAIN_LINK_TALK, NF_ACCEPT, NULL);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        nft_begin_rule(batch, "output");
        nft_match_protocol(batch, IPPROTO_ICMPV6);
        nft_match_icmp_types(batch, types[i][0], types[i][1]);
        nft_end_with(batch, NFT_GOTO, CHAIN_LINK_TALK);
    }
}

/* Such a packet would start a flow whose replies go to that source, and so would a rejection. In
 * IPv6, any program may choose its source. */
static void drop_forged_sources(struct nft_batch *batch)
{
    nft_begin_rule(batch, "output");
    nft_match_foreign_source(batch);
    nft_log(batch, NFLOG_GROUP);
    nft_end_with(batch, NF_DROP, NULL);
}

/* What has been redirected is local by now. Nothing else of the sandbox's may start a flow. */
static void add_shared_output(struct nft_batch *batch, uint64_t rate)
{
    /* Docker's resolver also answers on a port of its own, and asks from outside the namespace. */
    const struct prefix dockers_resolver = {.address = address_from_ipv4("\x7f\0\0\x0b"),
                                            .bits = ADDRESS_BITS};

    nft_add_filter(batch, "output", NF_INET_LOCAL_OUT, PRIORITY_FILTER);
    accept_mark(batch, "output", outbound_mark());
    for (int is_reply = 0; rate && is_reply <= 1; is_reply++) {
        nft_begin_rule(batch, "output");
        nft_match_tracked(batch, NFT_CT_STATUS, IPS_DST_NAT);
        nft_match_reply(batch, is_reply);
        end_over_rate(batch, rate);
    }
    nft_begin_rule(batch, "output");
    nft_match_reply(batch, true);
    nft_end_with(batch, NF_ACCEPT, NULL);
    accept_link_talk(batch);
    drop_forged_sources(batch);
    nft_begin_rule(batch, "output");
    nft_match_destination(batch, dockers_resolver);
    nft_end_with(batch, NFT_GOTO, CHAIN_REFUSE);
    nft_begin_rule(batch, "output");
    nft_match_tracked(batch, NFT_CT_STATUS, IPS_DST_NAT);
    nft_set_mark(batch, MARK_FOR_GATE);
    nft_end_rule(batch);
    accept_local(batch, "output", PACKET_DESTINATION);
    /* The kernel's resets for our closed sockets have no mark, and are no attempt to get out. */
    nft_begin_rule(batch, "output");
    nft_match_tcp_flag(batch, TH_RST, BIT_SET);
    nft_end_with(batch, NF_DROP, NULL);
    /* A reset for a reply that is out of its window would end a sound inbound connection. */
    nft_begin_rule(batch, "output");
    nft_match_tcp_flag(batch, TH_SYN, BIT_CLEAR);
    nft_match_tracked(batch, NFT_CT_STATE, NF_CT_STATE_INVALID_BIT);
    nft_end_with(batch, NF_DROP, NULL);
    add_verdict(batch, "output", NFT_GOTO, CHAIN_REFUSE);
}

static void add_shared_input(struct nft_batch *batch)
{
    nft_add_filter(batch, "input", NF_INET_LOCAL_IN, PRIORITY_FILTER);
    accept_local(batch, "input", PACKET_SOURCE);
    /* On loopback, only rejections and the gate's replies come in another's name. The rest are
     * forged, to start an inbound flow or to answer one of netd's lookups. */
    nft_begin_rule(batch, "input");
    nft_match_tracked(batch, NFT_CT_STATE, NF_CT_STATE_BIT(IP_CT_RELATED));
    nft_end_with(batch, NF_ACCEPT, NULL);
    nft_begin_rule(batch, "input");
    nft_match_loopback(batch, NFT_META_IIF);
    nft_match_tracked(batch, NFT_CT_STATUS, IPS_DST_NAT);
    nft_end_with(batch, NF_ACCEPT, NULL);
    nft_begin_rule(batch, "input");
    nft_match_loopback(batch, NFT_META_IIF);
    nft_end_with(batch, NF_DROP, NULL);
    /* Else a connection older than these rules would count as inbound, once its peer speaks. */
    nft_begin_rule(batch, "input");
    nft_match_tcp_flag(batch, TH_SYN, BIT_CLEAR);
    nft_match_tracked(batch, NFT_CT_STATE, NF_CT_STATE_BIT(IP_CT_NEW));
    nft_end_with(batch, NF_DROP, NULL);
    /* No inbound flow starts without a record. */
    nft_begin_rule(batch, "input");
    nft_match_mark(batch, MARK_REPORTED);
    nft_set_mark(batch, 0);
    nft_end_with(batch, NF_ACCEPT, NULL);
    nft_begin_rule(batch, "input");
    nft_match_first_of_flow(batch);
    nft_end_with(batch, NFT_GOTO, CHAIN_REJECT);
    add_verdict(batch, "input", NF_ACCEPT, NULL);
}

static void add_shared_namespace_hooks(struct nft_batch *batch, uint64_t rate)
{
    nft_add_redirector(batch, CHAIN_ENTRY);
    accept_mark(batch, CHAIN_ENTRY, outbound_mark());
    take_dns(batch, CHAIN_ENTRY);
    accept_local(batch, CHAIN_ENTRY, PACKET_DESTINATION);
    add_verdict(batch, CHAIN_ENTRY, NFT_JUMP, CHAIN_IN_FORCE);
    add_verdict(batch, CHAIN_ENTRY, NF_ACCEPT, NULL);
    add_shared_output(batch, rate);
    add_shared_input(batch);
    secret_mark_add_hooks(batch, outbound_mark());
}

void hooks_add(struct nft_batch *batch, const struct ruleset_source *source)
{
    add_gate_chain(batch, source->redirects);
    add_rejection_chain(batch);
    add_refusal_chain(batch);
    nft_add_chain(batch, CHAIN_IN_FORCE);
    if (source->redirects)
        add_shared_namespace_hooks(batch, source->rate);
    else
        add_gate_namespace_hooks(batch, source->rate);
    nft_add_filter(batch, "forward", NF_INET_FORWARD, PRIORITY_FILTER);
}

/* The chain "input" of the lasting table drops or refuses what this chain leaves unmarked. */
void hooks_add_inbound(struct nft_batch *batch)
{
    nft_add_filter(batch, CHAIN_INBOUND, NF_INET_LOCAL_IN, PRIORITY_MANGLE);
    nft_begin_rule(batch, CHAIN_INBOUND);
    nft_match_loopback(batch, NFT_META_IIF);
    nft_end_with(batch, NF_ACCEPT, NULL);
    nft_begin_rule(batch, CHAIN_INBOUND);
    nft_match_tcp_flag(batch, TH_SYN, BIT_CLEAR);
    nft_end_with(batch, NF_ACCEPT, NULL);
    nft_begin_rule(batch, CHAIN_INBOUND);
    nft_match_first_of_flow(batch);
    nft_match_within_count(batch, FLOWS_PER_S_MAX);
    nft_log(batch, NFLOG_GROUP_INBOUND);
    nft_set_mark(batch, MARK_REPORTED);
    nft_end_rule(batch);
    nft_begin_rule(batch, CHAIN_INBOUND);
    nft_end_with(batch, NF_ACCEPT, NULL);
}
