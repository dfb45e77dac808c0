/* A netd in this process, whose gate is the fuzzer. It has no packet filter, starts no program and
 * opens no socket to any network: a dial ends in a socket pair. */
#pragma once

#include "control/server.h"
#include "supervisor/supervisor.h"
#include "tests/fuzz/rig/home.h"

#define SANDBOX_ID "box"
#define REAL_VALUE "realKEYrealKEYreal"

/* What one input has caused. */
struct supervisor_scene {
    struct supervisor supervisor;
    struct launch launch;
    struct channel *gate; /* the gate's end; NULL once netd has dropped it */
    int gate_fd;
    /* These may be NULL. */
    void (*overhear)(const struct message *message); /* all that the gate is told */
    void (*check_name)(const char *name);            /* before it would go to a resolver */
    void (*check_dial)(struct endpoint endpoint);    /* before a packet would go there */
};

extern struct supervisor_scene scene;

/* Once. Both are as files would have them. */
void supervisor_rig_prepare(const char *config, const char *sandboxfile);
/* Amend `scene.launch` before, if need be. */
void supervisor_rig_start(void);
/* Runs until there is nothing more to do. Lookups wait for the next call. */
void supervisor_rig_settle(void);
/* All of its log so far. */
void supervisor_rig_read_log(struct buffer *log);
/* Checks that every line of the log is the next record, and that no descriptor has leaked. */
void supervisor_rig_stop(void);
