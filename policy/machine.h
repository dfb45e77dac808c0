/* What a Sandboxfile says about the machine that a sandbox runs on. */
#pragma once

#include "base/address.h"
#include "base/arena.h"
#include "base/error.h"

#define DISK_SIZE_DEFAULT (4ULL << 30)

enum {
    VOLUMES_MAX = 32,
    PORTS_MAX = 64,
    SETUP_STAGES_MAX = 3,
    IDLE_TIMEOUT_NEVER = INT32_MAX,
};

enum image_kind {
    IMAGE_NONE,
    IMAGE_NAMED, /* pulled from a registry, or imported */
    IMAGE_LOCAL,
};

struct image_source {
    enum image_kind kind;
    const char *text;        /* as written */
    const char *name;        /* in its shortest form, with a tag or a digest */
    const char *path;        /* absolute */
    const char *transport;   /* skopeo's, such as "oci:"; "" if none was written */
    const char *tag;         /* within a layout or archive, with its colon; or "" */
    const struct node *node; /* where a sandbox's is written */
    /* These are NULL until an image_locator has looked for a name, and may stay so. */
    const char *engine;         /* "podman" or "docker", if the image is from that one's store */
    const char *engine_digest;  /* of the image that the store has now */
    const char *engine_failure; /* why a store could not be asked */
};

/* A failure marks the arena. */
typedef void image_locator(struct image_source *image, struct arena *arena);

struct volume {
    const struct node *node;
    const char *source; /* absolute; with links followed if it exists */
    const char *target;
    bool is_read_only;
    bool is_private;     /* the guest's changes wait for `keyweir apply` */
    bool escapes_folder; /* written as inside the file's folder, but a link leads out */
    bool is_implied;     /* the git folder of the linked worktree that `node` names */
};

static inline bool volume_changes_host(const struct volume *volume)
{
    return !volume->is_read_only && !volume->is_private;
}

struct port_forward {
    const struct node *node;
    const char *text;
    struct endpoint host;
    uint16_t guest_port;
};

/* Commands that prepare an image. Each stage starts from the result of the one before it. */
struct setup_stage {
    const char *title;  /* for messages, such as "setup" or "installing claude" */
    const char **steps; /* each is a script for sh -ec */
    const char *user;   /* or NULL for the image's */
    /* The rules of a stage that keyweir brings, as --allow takes them. Such a stage gets nothing of
     * the file's `env` and `network`, so that all projects share its result. Else NULL. */
    const char **own_rules;
    /* Only for the file's own stage. */
    const char **env;    /* the file's */
    const char *network; /* the file's as JSON, or NULL */
    const char **allow;  /* each --allow */
};

struct machine_spec {
    struct image_source image;
    struct setup_stage setup[SETUP_STAGES_MAX];
    size_t setup_count;
    unsigned cpus;
    unsigned memory_mib;
    uint64_t disk_size; /* or 0 for the default, or for the size that a kept disk has */
    bool persist;
    uint64_t disk_rate; /* in bytes a second, or 0 */
    uint64_t network_rate;
    uint32_t timeout_s; /* or 0 */
    uint32_t idle_timeout_s;
    const char *user; /* or NULL */
    const char *workdir;
    bool has_entrypoint;
    const char **entrypoint;
    struct volume *volumes; /* those of the host */
    size_t volume_count;
    const char **tmpfs_targets; /* where the guest has a volume in its own memory */
    const char **warnings;      /* about volumes that could not be implied */
    struct port_forward *ports;
    size_t port_count;
};

/* Where git in the guest will look for the `.git` of each linked worktree of the volumes'
 * repositories. A failure marks the arena. */
const char **machine_worktree_paths(const struct machine_spec *machine, struct arena *arena);

/* Reads one entry of `ports` that the command line gave. `port` borrows from `text`. */
MUST_USE struct result port_forward_parse(const char *text, struct arena *arena,
                                          struct port_forward *port, struct error *err);

/* A relative path starts from `folder`. */
MUST_USE struct result image_source_parse(const char *text, const char *folder, struct arena *arena,
                                          struct image_source *image, struct error *err);
/* The same for a text that cannot be a path. */
MUST_USE struct result image_name_parse(const char *text, struct arena *arena, const char **name,
                                        struct error *err);
/* False unless the name starts with a registry that is written as an address, or as localhost. */
bool image_registry_address(const char *name, struct address *address);
/* The registry that a name starts with. Empty for Docker Hub. */
struct span image_registry_of(const char *name);
