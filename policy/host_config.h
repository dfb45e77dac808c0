/* The host's configuration. files/host_config.c loads it. */
#pragma once

#include "policy/upstream.h"

/* The folder of the configuration that the host's administrator writes. */
#define SYSTEM_FOLDER "/etc/keyweir"

enum vault_kind {
    VAULT_COMMAND,
    VAULT_OAUTH,
    VAULT_GITHUB_APP,
};

/* Where a value is kept on the host. */
struct secret_place {
    enum secret_source {
        SECRET_FROM_ENV,
        SECRET_FROM_FILE,
        SECRET_FROM_DOTENV, /* the variable of the secret's name, in a file */
        SECRET_FROM_VAULT,
    } source;
    const char *location; /* a variable's name, an absolute path or an entry's name; or NULL */
};

/* A way to get a secret that only the host's configuration may name. */
struct vault_entry {
    const char *name;
    enum vault_kind kind;
    const struct node *hosts_node; /* NULL if it may go anywhere */
    struct rules hosts;
    const char **places; /* beside the usual headers, where a ceiling lets it go */
    uint32_t refresh_s;  /* or 0 */
    uint32_t timeout_s;
    const char **command;
    const char *url;                /* where tokens are requested */
    const char *revocation_url;     /* or NULL */
    const char *client_id;          /* OAuth's, or the App's */
    struct secret_place credential; /* the client's secret, or the App's private key */
    struct secret_place refresh_token;
    bool credential_in_body;
    const char **parameters; /* NAME=value: OAuth's extra ones, or the App's permissions */
    const char **repositories;
    struct vault_entry *next;
};

/* What no Sandboxfile may exceed. */
struct ceiling {
    const char *file;
    bool limits_allow;
    struct rules allow;
    struct rules block;
    bool limits_secrets;
    const char **secrets;
    bool limits_volumes;
    bool limits_image;    /* a local one must lie in `volumes` too */
    const char **volumes; /* absolute, with links followed */
};

/* The tenant that the daemon serves without a token: its own user, on its Unix socket. */
#define LOCAL_TENANT "local"

/* The folder, in the state folder, that holds the state of every other tenant. */
#define TENANTS_FOLDER "tenants"

/* One user of the daemon. A tenant may use only those resources of the host that are
 * listed here. */
struct tenant {
    const char *name;
    const char **tokens; /* each one's SHA-256, in lower-case hex */
    uint32_t sandboxes_max;
    uint32_t cpus_max; /* these three are for each sandbox */
    uint64_t memory_max;
    uint64_t disk_max;
    bool may_persist;
    bool sees_all_metrics;
    bool is_implied; /* the local tenant, where the configuration does not list it */
    struct ceiling ceiling;
    const char **images; /* these three are patterns */
    const char **namespaces;
    const char **taps;
    struct rules ports; /* of the host, for a microVM to serve on */
    struct tenant *next;
};

/* Where records are sent as they are written. */
struct sink {
    const char *text;
    bool is_otlp; /* else syslog */
    bool has_tls;
    bool wants_ocsf;
    struct destination destination;
    const char *path; /* OTLP's */
};

struct audit_config {
    const char **sinks;
    const char *key_file; /* absolute, or NULL */
    uint32_t retain_s;    /* or 0 for ever */
    uint64_t rotate_size;
    uint64_t size_max;   /* for one run */
    uint64_t file_reads; /* reads of smaller files in volumes are not recorded */
};

struct host_config {
    struct arena arena;
    const char **files;         /* absolute paths of those that were read */
    struct ceiling ceilings[2]; /* the chosen file's, and the system's */
    size_t ceiling_count;
    const char *ca_file; /* absolute, or NULL */
    struct upstream upstream;
    struct vault_entry *vault;
    struct audit_config audit;
    /* `audit` and `upstream` of the system's file, if that has sinks and another was chosen. */
    struct host_config *system;
    struct tenant *tenants; /* LOCAL_TENANT is always among them */
    struct prefix *public_ranges;
    size_t public_range_count;
    struct prefix stand_ins[2]; /* IPv4 and IPv6, each of at least 256 addresses */
};

/* `path` is that of --config, or NULL to look in the usual places. `config` must be zeroed. */
MUST_USE struct result host_config_load(const char *path, struct host_config *config,
                                        struct error *err);

MUST_USE struct result sink_parse(const char *text, struct arena *arena, struct sink *sink,
                                  struct error *err);

/* The configuration that names this one of `audit.sinks`. */
const struct host_config *host_config_of_sink(const struct host_config *config, const char *sink);

/* NULL if there is none such. */
const struct vault_entry *host_config_vault_entry(const struct host_config *config,
                                                  const char *name);

const struct tenant *host_config_tenant(const struct host_config *config, const char *name);

/* One of a tenant's patterns matches `text`. A text with ".." never matches, and an absolute path
 * matches only an absolute pattern. */
bool tenant_grants(const char *const *patterns, const char *text);

void host_config_free(struct host_config *config);
