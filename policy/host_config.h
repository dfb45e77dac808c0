/* The host's configuration. */
#pragma once

#include "policy/rule.h"

struct upstream_proxy {
    const char *host; /* a canonical name or an address; NULL for no proxy */
    uint16_t port;
    const char *credentials; /* "user:password", decoded, or NULL */
    bool resolves_names;     /* only the proxy can; it is then given names */
};

/* What no Sandboxfile may exceed. */
struct ceiling {
    const char *file;
    bool limits_allow;
    struct rules allow;
    struct rules block;
    bool limits_secrets;
    const char **secrets;
};

struct host_config {
    struct arena arena;
    const char **files;         /* absolute paths of those that were read */
    struct ceiling ceilings[2]; /* the chosen file's, and the system's */
    size_t ceiling_count;
    struct endpoint *dns; /* none: the host's resolv.conf and hosts file */
    size_t dns_count;
    const char *ca_file; /* absolute, or NULL */
    struct upstream_proxy proxy;
    struct rules no_proxy;
    struct prefix *public_ranges;
    size_t public_range_count;
    struct prefix stand_ins[2]; /* IPv4 and IPv6, each of at least 256 addresses */
};

/* `path` is that of --config, or NULL to look in the usual places. `config` must be zeroed. */
MUST_USE struct result host_config_load(const char *path, struct host_config *config,
                                        struct error *err);

/* A proxy is set, and `no_proxy` does not exempt this destination. */
bool host_config_uses_proxy(const struct host_config *config,
                            const struct destination *destination);

void host_config_free(struct host_config *config);
