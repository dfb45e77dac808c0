/* A compiled network policy, and the decisions that gate, netd and `explain` all take from it.
 * A policy never changes. Rules that it gives out live as long as it does. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/name.h"
#include "policy/reason.h"

enum verdict {
    VERDICT_DENY,
    VERDICT_ALLOW,
    VERDICT_OBSERVE, /* let through only because of `mode: observe` */
};

/* What a connection must speak. */
enum protocol {
    PROTOCOL_NONE,
    PROTOCOL_TLS,
    PROTOCOL_HTTP,
    PROTOCOL_TCP, /* anything */
    PROTOCOL_UDP,
};

/* The name under which a sandbox reaches the host's loopback. */
#define HOST_INTERNAL "host.internal"

/* Where the Services of a Kubernetes cluster are, unless it was given another domain. */
#define CLUSTER_DOMAIN "svc.cluster.local"

/* Where a sandbox wants to go: a name, or an address that it gave by itself. */
struct destination {
    char name[NAME_SIZE];   /* canonical; empty for an address */
    struct address address; /* unset for a name */
    uint16_t port;
    bool udp;
};

/* Zero is no limit. */
struct limits {
    uint64_t upload; /* bytes in the whole run */
    uint32_t tokens; /* of calls to models, in the whole run */
    uint32_t requests;
    uint32_t requests_period_s;
    uint32_t connections; /* open at once */
    uint32_t names;       /* distinct ones looked up under one wildcard */
};

#define BODY_UNLIMITED UINT64_MAX

struct policy;
struct rule;

struct decision {
    enum verdict verdict;
    const struct rule *rule; /* NULL where no rule matched */
    struct reason reason;    /* set unless the verdict is ALLOW */
    /* Of a connection: */
    enum protocol protocol;
    bool inspect;     /* TLS must be opened */
    bool passthrough; /* TLS must not be opened */
    /* Of a request: */
    bool is_push;         /* a git push, whose every ref must pass policy_decide_push() */
    bool is_lfs_download; /* Git LFS's batch request, which passes only if it asks to download */
    uint64_t body_max;    /* past this size it must be decided again */
};

static inline bool decision_passes(struct decision decision)
{
    return decision.verdict != VERDICT_DENY;
}

/* "allow", "deny" or "observe". */
const char *verdict_text(enum verdict verdict);

/* The name, or the address as text. */
struct host_text {
    char text[NAME_SIZE];
};
struct host_text destination_host(const struct destination *destination);

/* As the file has it. NULL for no rule. */
const char *rule_text(const struct rule *rule);
const struct limits *rule_limits(const struct rule *rule);
/* It matches names that it does not spell out. */
bool rule_is_wildcard(const struct rule *rule);

/* Its `network` and `secrets` as a line of JSON, for the log. NULL in the gate's copy. */
const char *policy_as_written(const struct policy *policy);

/* The sandbox's own limits. `connections` is never zero. */
const struct limits *policy_limits(const struct policy *policy);

/* May this name be looked up? It may if some connection to it could pass. */
struct decision policy_decide_name(const struct policy *policy, const char *name);

/* Before a name is resolved. An address that the sandbox gave is screened here too, though not
 * against the host's own addresses. */
struct decision policy_decide_connection(const struct policy *policy,
                                         const struct destination *destination);

/* What forbids `passthrough` for a destination. All zero if nothing does. */
struct opening_causes {
    const char *secret;            /* the name of the first that is bound to it */
    const struct rule *allow_rule; /* the first with something to say about requests or tokens */
    const struct rule *block_rule;
    bool limits_tokens; /* it is a model API, whose tokens are counted */
};
struct opening_causes policy_opening_causes(const struct policy *policy,
                                            const struct destination *destination);

/* A name in SNI or Host, on a connection to a bare address: only `block` and a limit on tokens
 * have a say. */
struct decision policy_decide_claimed_name(const struct policy *policy, const char *name,
                                           uint16_t port);

/* May `address` be dialled for this destination? Port 0 asks for any port, as a lookup does.
 * `own` lists the host's current addresses. */
struct decision policy_screen(const struct policy *policy, const struct destination *destination,
                              struct address address, const struct address *own, size_t own_count);

/* For a request without a body. `target` is the path and query as sent, or "*". */
struct decision policy_decide_request(const struct policy *policy,
                                      const struct destination *destination, struct span method,
                                      struct span target);
/* The same for one with a body of at least this size. */
struct decision policy_decide_upload(const struct policy *policy,
                                     const struct destination *destination, struct span method,
                                     struct span target, uint64_t body_size);

/* The rule whose tokens a call spends: the one that allowed it, or if that has no such limit, the
 * first for its host and port that has. NULL if there is none. */
const struct rule *policy_token_rule(const struct policy *policy,
                                     const struct destination *destination,
                                     const struct rule *allowed_by);

/* `ref` is a full name, such as refs/heads/main. */
struct decision policy_decide_push(const struct policy *policy,
                                   const struct destination *destination, struct span target,
                                   struct span ref);

/* For a request that passed as `is_lfs_download`, and asks for something else. */
struct decision policy_decide_lfs_upload(const struct policy *policy,
                                         const struct destination *destination,
                                         const struct rule *git_rule);

/* What the packet filter must let reach the gate, or keep from it. Ranges may overlap. */
struct opening {
    struct prefix prefix; /* of an address rule; unset for a name */
    uint16_t first_port;
    uint16_t last_port;
    bool udp;
};
typedef void opening_visitor(const struct opening *opening, void *context);

/* Every port on which a connection to `name` may pass. */
void policy_each_name_opening(const struct policy *policy, const char *name, opening_visitor *visit,
                              void *context);
/* Every port on which a connection may pass to some name that no rule spells out. */
void policy_each_wildcard_opening(const struct policy *policy, opening_visitor *visit,
                                  void *context);
/* Every address and port that may pass without a name. */
void policy_each_address_opening(const struct policy *policy, opening_visitor *visit,
                                 void *context);

/* For the way from netd to the gate. */
void policy_encode(const struct policy *policy, struct buffer *out);
MUST_USE struct result policy_decode(struct cursor *in, struct policy **policy, struct error *err);

void policy_free(struct policy *policy);
DEFINE_OWNED(struct policy, policy_free)
