/* The mark that takes a sidecar's own packets past its filter. A workload with NET_RAW may set any
 * mark, so this one is random, is wiped before a packet socket sees it, and cannot be guessed at
 * speed. Packets that have passed the filter carry it to their device, which sends no others. */
#pragma once

#include "netd/kernel/nft_batch.h"
#include "supervisor/kernel/devices.h"

/* The one that this namespace's rules know, as they do after a restart; or else a new one. */
uint32_t secret_mark_choose(void);

/* For the table of the policy. */
void secret_mark_add_hooks(struct nft_batch *batch, uint32_t mark);

/* Packet sockets pass by every hook but their device's. Replaces the table for these devices, if
 * the kernel has that hook. errno tells the cause. */
MUST_USE struct result secret_mark_guard_devices(int socket, uint32_t mark,
                                                 const struct net_device *devices, size_t count);
bool secret_mark_guards_devices(int socket);
