/* Network devices, through a netlink socket of the namespace in question. */
#pragma once

#include <net/if.h>

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

#define GATE_DEVICE "sandbox"
#define SANDBOX_DEVICE "eth0"

enum {
    LOOPBACK_INDEX = 1
};

/* The last byte of the hardware addresses that we give. They never change, so that what a restored
 * snapshot remembers of its link still holds. */
enum device_role {
    DEVICE_OF_GATE = 1,
    DEVICE_OF_SANDBOX,
    DEVICE_FOR_VMM,
};

struct net_device {
    char name[IF_NAMESIZE];
    int index;
    bool is_ours;
    bool is_up;
    bool is_announced;
    bool has_carrier;
    bool is_stacked;      /* on or under another of this namespace, as in a bond or a VLAN */
    uint32_t carrier_ups; /* how often it has come */
    uint64_t bytes_sent;
};

enum net_device_state {
    DEVICE_DOWN,
    DEVICE_UP,
};

/* False if there is none of that name. */
bool device_read(int socket, const char *name, struct net_device *device);
/* Adds a struct net_device for each through which packets could leave the namespace. */
MUST_USE struct result devices_list_exits(int socket, struct buffer *list);
/* Finds one of those; its index is 0 if there is none. */
MUST_USE struct result device_find_exit(int socket, struct net_device *device);

/* errno tells the cause of a failure of these. */
MUST_USE struct result device_set_state(int socket, int index, enum net_device_state state);
MUST_USE struct result device_set_role(int socket, int index, enum device_role role);
/* Keeps the kernel from making up an IPv6 address for it, and from speaking on it by itself. */
MUST_USE struct result device_keep_quiet(int socket, int index);
/* It answers ARP only for senders in its own subnet. */
MUST_USE struct result device_ignore_strangers(int socket, int index);
void device_remove(int socket, const char *name);

/* GATE_DEVICE here, and `peer` in the namespace of the socket `other`. */
MUST_USE struct result device_add_veth(int socket, int other, const char *peer, struct error *err);
