/* What the host sends to the guest's init: a plan at boot, and a task for each command or copy. */
#pragma once

#include "base/address.h"
#include "base/arena.h"
#include "base/buffer.h"

/* The name of the encoded plan in the initial RAM disk. */
#define GUEST_PLAN "plan"

#define GUEST_GIT_SETTINGS "/etc/gitconfig.keyweir"

struct guest_settings {
    struct prefix address[2]; /* IPv4, then IPv6 */
    struct address gateway[2];
    bool is_disk_kept;
    bool lists_changes;
    unsigned memory_mib;
    uint32_t read_only_volumes; /* a bit for each volume */
    uint32_t owner_uid;         /* of the volumes */
    uint32_t owner_gid;
};

/* struct vm_boot explains these fields. */
struct guest_plan {
    struct guest_settings settings;
    const char *hostname;
    const char *const *volumes; /* where each is to be mounted */
    const char *const *tmpfs_targets;
    struct span ca_bundle;
    struct span java_store;
    struct span chromium_policy;
    struct span anchors;
    struct span authority;
    const char *const *variables;
    const char *const *carried_names;
    const char *const *git_settings;
    const char *const *worktree_paths;
    const char *user;
    struct span home_files;
};

enum task_kind {
    TASK_COMMAND,
    TASK_COPY_IN,
    TASK_COPY_OUT,
    TASK_AWAIT_STEPS, /* the main job of a setup, which lasts until its input ends */
    TASK_KIND_LAST = TASK_AWAIT_STEPS
};

struct guest_task {
    enum task_kind kind;
    const char *user;
    const char *workdir;
    bool needs_workdir; /* a missing one is an error, and is not made */
    /* For TASK_COMMAND. */
    const char *const *argv;
    const char *const *env;
    /* For a copy: the path in the guest. TASK_COPY_IN also has the source's name on the host. */
    const char *path;
    const char *source_name;
};

/* A decoded struct points into `bytes` and `arena`. */
void guest_plan_encode(struct buffer *out, const struct guest_plan *plan);
MUST_USE struct result guest_plan_decode(struct span bytes, struct arena *arena,
                                         struct guest_plan *plan);
void guest_task_encode(struct buffer *out, const struct guest_task *task);
MUST_USE struct result guest_task_decode(struct span bytes, struct arena *arena,
                                         struct guest_task *task);
