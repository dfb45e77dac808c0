/* A compiled network policy, and the decisions that the gate, netd and `explain` all take from it.
 * A policy never changes. A rule that a function returns lives as long as its policy. */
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

/* Where a sandbox wants to go: a name, or an address that it used without a lookup. */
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
    uint64_t body_max;    /* a larger body needs a new decision */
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

/* The rule as the file spells it. NULL if `rule` is NULL. */
const char *rule_text(const struct rule *rule);
const struct limits *rule_limits(const struct rule *rule);
/* The rule is a wildcard or a pattern, not one name or an address range. */
bool rule_is_wildcard(const struct rule *rule);

/* The sandbox's `network` and `secrets` as a line of JSON, for the log. NULL in a decoded
 * policy. */
const char *policy_as_written(const struct policy *policy);

/* The sandbox's own limits. `connections` is never zero. */
const struct limits *policy_limits(const struct policy *policy);

/* Decides a lookup. It passes if some connection to the name could pass. */
struct decision policy_decide_name(const struct policy *policy, const char *name);

/* Decides a connection before its name is resolved. A bare address is screened here too, though not
 * against the host's own addresses. */
struct decision policy_decide_connection(const struct policy *policy,
                                         const struct destination *destination);

/* What needs a destination's TLS to be opened, and so forbids `passthrough`. All zero if nothing
 * does. */
struct inspection_causes {
    const char *secret;            /* the first secret that is bound to it */
    const struct rule *allow_rule; /* the first that checks requests or limits tokens */
    const struct rule *block_rule;
    bool limits_tokens; /* it is a model API, whose tokens are counted */
};
struct inspection_causes policy_inspection_causes(const struct policy *policy,
                                                  const struct destination *destination);

/* Decides a name that the sandbox gives in SNI or Host, on a connection to a bare address. Only a
 * block rule or a limit on tokens can refuse it. */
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
/* Decides a request with a body of at least this size. */
struct decision policy_decide_upload(const struct policy *policy,
                                     const struct destination *destination, struct span method,
                                     struct span target, uint64_t body_size);

/* The rule whose token limit a call counts against. That is `allowed_by` if it has such a limit, or
 * else the first rule for the host and port that has one. NULL if there is none. */
const struct rule *policy_token_rule(const struct policy *policy,
                                     const struct destination *destination,
                                     const struct rule *allowed_by);

/* `ref` is a full name, such as refs/heads/main. */
struct decision policy_decide_push(const struct policy *policy,
                                   const struct destination *destination, struct span target,
                                   struct span ref);

/* Decides a request that passed as `is_lfs_download`, and whose body asks for more than
 * downloads. */
struct decision policy_decide_lfs_upload(const struct policy *policy,
                                         const struct destination *destination,
                                         const struct rule *git_rule);

/* A range of addresses and ports that the packet filter must let through to the gate. Openings may
 * overlap. */
struct opening {
    struct prefix prefix; /* of an address rule; unset for a name */
    uint16_t first_port;
    uint16_t last_port;
    bool udp;
};
typedef void opening_visitor(const struct opening *opening, void *context);

/* These two return openings that do not overlap, which the caller frees, or NULL without memory.
 * First, every port on which a connection to `name` may pass. */
struct opening *policy_name_openings(const struct policy *policy, const char *name, size_t *count);
/* Every port on which a connection may pass to some name that no rule spells out. */
struct opening *policy_wildcard_openings(const struct policy *policy, size_t *count);
/* Every address and port that may pass without a name. */
void policy_each_address_opening(const struct policy *policy, opening_visitor *visit,
                                 void *context);

/* Carries a policy from one process to another. */
void policy_encode(const struct policy *policy, struct buffer *out);
MUST_USE struct result policy_decode(struct cursor *in, struct policy **policy, struct error *err);

void policy_free(struct policy *policy);
DEFINE_OWNED(struct policy, policy_free)
