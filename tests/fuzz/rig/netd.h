/* netd's broker in this process, with the fuzzer as its gate. It has no packet filter and opens no
 * socket to any network: a dial ends in a socket pair. */
#pragma once

#include "netd/broker.h"
#include "tests/fuzz/rig/home.h"

/* What one input has caused. */
struct netd_scene {
    struct broker broker;
    struct channel *gate; /* the gate's end; NULL once netd has dropped it */
    int gate_fd;
    void (*check_name)(const char *name);         /* before it would go to a resolver */
    void (*check_dial)(struct endpoint endpoint); /* before a packet would go there */
};

extern struct netd_scene scene;

/* Once. Both are as files would have them. The secret KEY gets a value. */
void netd_rig_prepare(const char *config, const char *sandboxfile);
void netd_rig_start(void);
/* Answers the lookups that are waiting, and runs until there is nothing more to do. */
void netd_rig_settle(void);
/* Adds all of the log so far. */
void netd_rig_read_log(struct buffer *text);
/* Checks that every line of the log is the next record, and that no descriptor has leaked. */
void netd_rig_stop(void);
