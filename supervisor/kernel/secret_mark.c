#include "supervisor/kernel/secret_mark.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "netd/kernel/netlink.h"
#include "netd/kernel/ruleset_parts.h"
#include "supervisor/kernel/nft_rule.h"

/* Set in every secret mark. Marks without it are other programs' business, and no guesses. */
#define SECRET_BIT 0x80000000U
#define FLAG_GUESSED "guessed"
#define CHAIN_MARKS "marks"
#define CHAIN_LEAVING "leaving"

enum {
    LOCKOUT_MS = 1000
};

uint32_t secret_mark_choose(void)
{
    AUTO_CLOSE int socket = -1;
    uint32_t mark = netlink_open(&socket, NETLINK_NETFILTER) ? nft_read_note(socket) : 0;

    if (!mark)
        mark = arc4random();
    return mark | SECRET_BIT;
}

static void end_refused(struct nft_batch *batch)
{
    nft_log(batch, NFLOG_GROUP);
    nft_end_with(batch, NF_DROP, NULL);
}

/* After a wrong guess the right mark fails too, for a second. So all 31 bits take 68 years. */
static void stop_guesses(struct nft_batch *batch, const char *chain, uint32_t mark)
{
    nft_add_flag(batch, FLAG_GUESSED);
    nft_begin_rule(batch, chain);
    nft_match_mark_bits(batch, SECRET_BIT);
    nft_match_other_mark(batch, mark);
    nft_raise_flag(batch, FLAG_GUESSED, LOCKOUT_MS);
    nft_end_rule(batch);
    nft_begin_rule(batch, chain);
    nft_match_mark_bits(batch, SECRET_BIT);
    nft_match_flag(batch, FLAG_GUESSED);
    end_refused(batch);
}

static void wipe(struct nft_batch *batch, uint32_t mark)
{
    nft_match_mark(batch, mark);
    nft_set_mark(batch, 0);
    nft_end_with(batch, NF_ACCEPT, NULL);
}

void secret_mark_add_hooks(struct nft_batch *batch, uint32_t mark)
{
    nft_add_filter(batch, CHAIN_MARKS, NF_INET_LOCAL_OUT, PRIORITY_FIRST);
    stop_guesses(batch, CHAIN_MARKS, mark);
    nft_begin_rule(batch, CHAIN_MARKS);
    nft_end_with(batch, NF_ACCEPT, NULL);

    nft_add_filter(batch, CHAIN_LEAVING, NF_INET_POST_ROUTING, PRIORITY_FILTER);
    /* Else, with tcp_fwmark_accept, a socket that the workload accepts from netd would get it. */
    nft_begin_rule(batch, CHAIN_LEAVING);
    nft_match_loopback(batch, NFT_META_OIF);
    wipe(batch, mark);
    nft_begin_rule(batch, CHAIN_LEAVING);
    nft_match_loopback(batch, NFT_META_OIF);
    nft_end_with(batch, NF_ACCEPT, NULL);
    /* It passed as local, but a raw socket chooses its route apart from its header. */
    nft_begin_rule(batch, CHAIN_LEAVING);
    nft_match_local(batch, PACKET_DESTINATION);
    end_refused(batch);
    nft_begin_rule(batch, CHAIN_LEAVING);
    nft_set_mark(batch, mark);
    nft_end_with(batch, NF_ACCEPT, NULL);
}

/* What has neither the mark nor a program behind it is the kernel's ARP. */
static void refuse_frames(struct nft_batch *batch)
{
    nft_begin_rule(batch, CHAIN_LEAVING);
    nft_match_from_program(batch);
    end_refused(batch);
}

struct result secret_mark_guard_devices(int socket, uint32_t mark, const struct net_device *devices,
                                        size_t count)
{
    struct nft_batch batch = {.socket = socket, .table = TABLE_OF_DEVICES};

    nft_remove_table(&batch);
    nft_add_table(&batch, 0);
    nft_add_chain(&batch, CHAIN_LEAVING);
    stop_guesses(&batch, CHAIN_LEAVING, mark);
    nft_begin_rule(&batch, CHAIN_LEAVING);
    wipe(&batch, mark);
    refuse_frames(&batch);
    nft_begin_rule(&batch, CHAIN_LEAVING);
    nft_end_with(&batch, NF_ACCEPT, NULL);
    for (size_t i = 0; i < count; i++) {
        char chain[32];

        snprintf(chain, sizeof chain, "device%d", devices[i].index);
        nft_add_egress_filter(&batch, chain, devices[i].name);
        nft_begin_rule(&batch, chain);
        nft_end_with(&batch, NFT_GOTO, CHAIN_LEAVING);
    }
    return nft_commit(&batch);
}

bool secret_mark_guards_devices(int socket)
{
    return nft_has_rules(socket, TABLE_OF_DEVICES, CHAIN_LEAVING);
}
