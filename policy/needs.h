/* Works out what a policy requires of one connection. For policy/ alone. */
#pragma once

#include "policy/compiled.h"

/* What the rules for one host and port require of a connection. */
struct connection_needs {
    const struct rule *allowed_by;
    enum protocol protocol;
    bool allows_any_request;         /* some rule allows every request */
    const struct rule *request_rule; /* a rule that can be enforced only if requests are seen */
    bool counts_requests;
    bool counts_tokens;
};

/* What the port suggests, for a connection about which no rule says anything. */
enum protocol usual_protocol(const struct destination *destination);

/* Each of these adds to `needs`. */
void apply_allow_rules(const struct policy *policy, const struct destination *destination,
                       struct connection_needs *needs);
void apply_block_rules(const struct policy *policy, const struct destination *destination,
                       struct connection_needs *needs);
void apply_token_limits(const struct policy *policy, const struct destination *destination,
                        struct connection_needs *needs);
