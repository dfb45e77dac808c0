/* A whole gate in this process, without its lockdown. The rig is its netd, its sandbox and its
 * origins, over socket pairs and loopback. Nothing is dialled. */
#pragma once

#include "ipc/stand_ins.h"
#include "ipc/uplink.h"
#include "tests/fuzz/rig/home.h"

/* Both values overlap themselves and each other. No encoding spells them otherwise. */
#define REAL_VALUE "realKEYrealKEYreal"
#define OLDER_VALUE "KEYrealOLD"

/* Under api, body and other, DELETE and paths that start with /private are blocked. */
#define HOST_API "api.example"     /* bound to the real value */
#define HOST_BODY "body.example"   /* bound to it too, also in bodies */
#define HOST_AWS "aws.example"     /* bound to it too, with SigV4 signing */
#define HOST_OTHER "other.example" /* has limits */
#define HOST_GIT "git.example"     /* /acme/app takes pushes to refs/heads/agent/ */
#define HOST_RELAYED "relayed.example"
#define DOMAIN_ALLOWED ".wild.example"
#define HOST_BLOCKED "blocked.wild.example"

enum {
    RIG_ORIGINS_MAX = 8
};

/* The far end of one of the gate's connections. */
struct far_end {
    int fd;
    struct buffer sent;
    struct buffer received;
    bool is_stalled; /* this end has stopped reading */
};

/* What one input has caused. */
struct gate_scene {
    struct far_end client;
    struct far_end origins[RIG_ORIGINS_MAX];
    size_t origin_count;
    struct span greeting; /* what each origin sends first */
    bool refuses_dials;
    size_t records[EVENT_KIND_LIMIT];
    /* Gets each message to netd that the rig does not answer. May be NULL. */
    void (*overhear)(const struct message *message);
};

extern struct gate_scene scene;
extern struct stand_ins rig_stand_ins;

/* The client connects to a host's stand-in. */
void gate_rig_connect(const char *host, uint16_t port);
/* A socket that is connected to the resolver's UDP port. */
int gate_rig_resolver(void);

/* Each of these then runs the gate until it has nothing more to do. */
void gate_rig_send(struct far_end *end, struct span bytes);
void gate_rig_tell(const struct message *message);
void gate_rig_reload(void);
void gate_rig_settle(void);

/* Closes every far end, and requires that the gate then holds nothing. `scene` can still be
 * read. */
void gate_rig_hang_up(void);
void gate_rig_clear(void);
