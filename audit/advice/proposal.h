/* The Sandboxfile that `suggest` prints. It allows nothing that the runs' own policies did not,
 * and it keeps their restrictions. It holds only canonical names and text that was parsed as a
 * rule, so a sandbox cannot inject YAML. */
#pragma once

#include "audit/advice/run_policies.h"
#include "policy/rule.h"

/* What the log shows about one host and port, under one policy. */
struct host_use {
    struct destination destination; /* without a port if the name was only looked up */
    const struct run_policy *run_policy;
    json_int_t connections; /* that got through */
    bool is_observed;       /* it got through in observe mode, without a rule */
    bool is_private;        /* the name resolved to a private address */
    bool lacked_private;    /* it was refused for that */
    struct address address; /* that private address */
    uint64_t presets;       /* a bit for each preset that allows all of this use */
};

/* Set `policies`, and zero the rest. */
struct proposal {
    const struct run_policies *policies;
    struct arena arena;
    const char **presets;
    struct table copied;       /* the nodes of the runs' rules that are copied unchanged */
    struct table lines;        /* new rules for single hosts, by their text */
    struct table used_secrets; /* by a secret's name: the policy that it was used under */
};

/* No rule restricts the requests or the amounts at this host, so a plain rule for it is no
 * wider. */
bool host_use_is_unrestricted(const struct host_use *use);
/* The shortest rule that allows only this host and port, as YAML. */
const char *host_use_rule(const struct host_use *use, struct arena *arena);
/* The same with `private: true`. A lookup has no port, so it gets those of the run's rule for the
 * name. `has_ports` tells whether they are known. */
const char *host_use_private_rule(const struct host_use *use, bool *has_ports, struct arena *arena);

/* Adds rules for the host. False if the run's last policy does not allow the host. */
bool proposal_allow(struct proposal *proposal, const struct host_use *use);
bool proposal_has_line(const struct proposal *proposal, const char *rule);
void proposal_use_secret(struct proposal *proposal, const char *name,
                         const struct run_policy *run_policy);

/* Prints `secrets` and `network`. `comments` go at the end of `allow`. */
MUST_USE struct result proposal_print(struct proposal *proposal, struct span comments,
                                      struct buffer *out, struct error *err);
void proposal_free(struct proposal *proposal);
