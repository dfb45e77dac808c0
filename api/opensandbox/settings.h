/* The API's settings, which come from the variables that OpenSandbox gives its sidecar. */
#pragma once

#include "base/error.h"
#include "base/sha256.h"
#include "base/texts.h"
#include "control/controller.h"
#include "policy/upstream.h"

#define SETTING_PREFIX "OPENSANDBOX_EGRESS_"

struct egress_settings {
    struct sha256 token_hash;
    const char *listen;
    const char *first_rules; /* the first policy as JSON, or "" */
    const char *policy_file; /* or NULL */
    uint64_t rules_max;
    bool writes_ca_file;
    bool requires_tls;           /* for writes to the vault */
    const char *trusted_proxies; /* address ranges with commas between; or NULL */
    struct control_resolver resolvers[RESOLVERS_MAX];
    size_t resolver_count; /* 0 to leave the host's resolvers */
    const char **labels;   /* for the audit log */
};

/* Wipes the token's variable, and warns of variables that have no effect. */
MUST_USE struct result egress_settings_read(struct egress_settings *settings, struct arena *arena,
                                            struct error *err);
