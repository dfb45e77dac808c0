/* One sandbox, as a Sandboxfile and the command line describe it. files/sandbox.c loads it. Lists
 * of strings end in NULL. */
#pragma once

#include "policy/agent.h"
#include "policy/host_config.h"
#include "policy/machine.h"
#include "policy/policy.h"

/* In the state folder. */
#define APPROVALS_FOLDER "approved"

/* A tenant's own value for a secret reaches the supervisor in a variable with this prefix before
 * the secret's name. */
#define GIVEN_PREFIX "KEYWEIR_GIVEN_"

struct secret_spec {
    const char *name;
    struct secret_place from;
    bool is_optional;        /* if its variable is unset, the sandbox starts without it */
    const char **variables;  /* that hold the placeholder in the sandbox; `name` is the first */
    const char **prefixes;   /* that real keys start with, the usual one first; may be empty */
    const char *placeholder; /* a fixed one, or NULL */
    uint32_t ttl_s;          /* or 0 */
    const char *git_user;    /* git gets the placeholder as this user's password; or NULL */
    const char **git_hosts;
    bool is_given;   /* its value is a tenant's own, and none of the host's */
    bool is_granted; /* it goes only where the catalogue or its vault entry says */
};

struct sandbox {
    struct arena arena;
    const char *name;
    const char *file;        /* absolute; NULL if the command line said it all */
    const struct node *node; /* where it is written, or NULL */
    struct span content;     /* of the file, as it was read */
    struct machine_spec machine;
    struct agent_spec *agent;   /* or NULL */
    const char **env;           /* NAME=value */
    const char **option_env;    /* the same from -e, which `setup` does not get */
    const char **command;       /* may be empty */
    const char **hide;          /* absolute, without those that are always hidden */
    const char **expose;        /* absolute paths whose default covers are lifted */
    const char **hide_patterns; /* these two are as in covers/path_pattern.h */
    const char **expose_patterns;
    const char **expose_variables; /* the names that `expose` has as $NAME */
    const char **warnings;         /* for every mode; `machine` has those for a microVM */
    struct secret_spec *secrets;
    size_t secret_count;
    const char **logins; /* names from conf/logins.yaml */
    struct policy *policy;
};

/* Docker's options, as they were typed. Each may be NULL. */
struct sandbox_overrides {
    const char **volumes;
    const char **ports;
    const char **env; /* NAME=value, or NAME for this process's value */
    const char *workdir;
    const char *user;
    const char *cpus;
    const char *memory;
    const char *entrypoint;
};

struct sandbox_request {
    const char *file;     /* -f, or NULL to look in the current folder and above */
    const char *name;     /* or NULL for the file's only sandbox */
    const char **allow;   /* each --allow; may be NULL */
    const char **secrets; /* each --secret; may be NULL */
    const char **lent;    /* those of `secrets` that only single commands have */
    const char *image;    /* --image, or NULL */
    const char *disk;     /* --disk, or NULL */
    const char *netns;    /* the path of the network namespace that `attach` gates, or NULL */
    const char *tap;      /* the device that it makes, or NULL */
    struct span content;  /* if set, this is read in place of the file */
    const char *tenant;   /* of the host configuration, whose grants then bound it; or NULL */
    struct sandbox_overrides overrides;
    const char *agent; /* the NAME of `keyweir agent`, which may be empty; else NULL */
    const struct agent_extras *agent_extras; /* or NULL for none */
    bool is_private;                         /* --private */
    const char *name_advice; /* what else `name` may be, in case no sandbox has it; or NULL */
    /* May add to the policy before that is checked. The policy's arena holds what is added. */
    struct result (*amend)(struct policy *policy, void *context, struct error *err);
    void *context;
    /* Finds the images that are in another engine's store, and so need approval; or NULL. */
    image_locator *locate_image;
    /* A further check of each sandbox, for sandboxfile_describe(); or NULL. */
    struct result (*check)(const struct sandbox *sandbox, void *context, struct error *err);
    /* Adds to what sandboxfile_describe() says of each sandbox; or NULL. */
    void (*describe)(const struct sandbox *sandbox, void *context, struct buffer *out);
    bool may_lack_file;  /* a missing file is no error, as with `allow` or `secrets` */
    bool prefers_file;   /* even then, one is looked for above the current folder */
    bool has_no_file;    /* no file is looked for */
    bool starts_sandbox; /* the file may then need approval */
    bool is_reload;      /* of a running sandbox, so nobody can be asked */
    bool runs_on_host;   /* as under `wrap` */
};

/* Reads no secret's value. `sandbox` must be zeroed, and freed even after a failure. It borrows
 * from `config`. */
MUST_USE struct result sandbox_load(const struct sandbox_request *request,
                                    const struct host_config *config, struct sandbox *sandbox,
                                    struct error *err);

/* Checks a kept disk against the tenant's grants, since the disk may have been made under others.
 * `image` is the one in the disk's label. */
MUST_USE struct result tenant_check_disk(const struct tenant *tenant, const char *name,
                                         const char *image, uint64_t size, struct error *err);
MUST_USE struct result tenant_check_port(const struct tenant *tenant,
                                         const struct port_forward *port, struct error *err);

/* Prints what each sandbox of the file may reach, and warns of rules that undo one another. */
MUST_USE struct result sandboxfile_describe(const struct sandbox_request *request,
                                            const struct host_config *config, struct buffer *out,
                                            struct error *err);

/* Approves what each sandbox of the file is granted, and prints that. */
MUST_USE struct result sandboxfile_trust(const struct sandbox_request *request,
                                         const struct host_config *config, struct buffer *out,
                                         struct error *err);

/* Reads what policy_as_written() gave, for comparing: no ceiling applies, and its rules need not
 * fit together. */
MUST_USE struct result sandbox_load_rules(struct span rules, const struct host_config *config,
                                          struct sandbox *sandbox, struct error *err);
/* The same, and says whether those rules are valid and within every ceiling. */
bool sandbox_rules_fit(const struct host_config *config, const char *rules,
                       struct sandbox *sandbox);
/* NULL if the sandbox has no secret of that name. */
const struct secret_spec *sandbox_secret(const struct sandbox *sandbox, const char *name);
/* Where one of its secrets is declared, or NULL. */
const struct node *secret_node(const struct sandbox *sandbox, const char *name);

void sandbox_free(struct sandbox *sandbox);
