/* The guest's plan and tasks as name-value lists. */
#include "vm-launcher/guest_plan.h"

#include <limits.h>

#include "base/nvlist.h"

static const char *const family_fields[] = {"ipv4", "ipv6"};

static void encode_settings(struct buffer *out, const struct guest_settings *settings)
{
    for (size_t i = 0; i < COUNT_OF(family_fields); i++) {
        size_t start = nv_begin(out, family_fields[i]);

        nv_add_bytes(out, "address",
                     span_bytes(&settings->address[i].address, sizeof(struct address)));
        nv_add_number(out, "prefix_bits", settings->address[i].bits);
        nv_add_bytes(out, "gateway", span_bytes(&settings->gateway[i], sizeof(struct address)));
        nv_end(out, start);
    }
    nv_add_number(out, "is_disk_kept", settings->is_disk_kept);
    nv_add_number(out, "lists_changes", settings->lists_changes);
    nv_add_number(out, "memory_mib", settings->memory_mib);
    nv_add_number(out, "read_only_volumes", settings->read_only_volumes);
    nv_add_number(out, "owner_uid", settings->owner_uid);
    nv_add_number(out, "owner_gid", settings->owner_gid);
}

static struct guest_settings decode_settings(struct nv_reader *in)
{
    struct guest_settings settings = {
        .is_disk_kept = nv_flag(in, "is_disk_kept"),
        .lists_changes = nv_flag(in, "lists_changes"),
        .memory_mib = (unsigned)nv_number(in, "memory_mib", UINT_MAX),
        .read_only_volumes = (uint32_t)nv_number(in, "read_only_volumes", UINT32_MAX),
        .owner_uid = (uint32_t)nv_number(in, "owner_uid", UINT32_MAX),
        .owner_gid = (uint32_t)nv_number(in, "owner_gid", UINT32_MAX)};

    for (size_t i = 0; i < COUNT_OF(family_fields); i++) {
        struct nv_reader family = nv_list(in, family_fields[i]);

        nv_copy(&family, "address", &settings.address[i].address, sizeof(struct address));
        settings.address[i].bits = (uint8_t)nv_number(&family, "prefix_bits", ADDRESS_BITS);
        nv_copy(&family, "gateway", &settings.gateway[i], sizeof(struct address));
    }
    return settings;
}

void guest_plan_encode(struct buffer *out, const struct guest_plan *plan)
{
    encode_settings(out, &plan->settings);
    nv_add_text(out, "hostname", plan->hostname);
    nv_add_texts(out, "volume", plan->volumes);
    nv_add_texts(out, "tmpfs", plan->tmpfs_targets);
    nv_add_bytes(out, "ca_bundle", plan->ca_bundle);
    nv_add_bytes(out, "java_store", plan->java_store);
    nv_add_bytes(out, "chromium_policy", plan->chromium_policy);
    nv_add_bytes(out, "anchors", plan->anchors);
    nv_add_bytes(out, "authority", plan->authority);
    nv_add_texts(out, "variable", plan->variables);
    nv_add_texts(out, "carried_name", plan->carried_names);
    nv_add_texts(out, "git_settings", plan->git_settings);
    nv_add_texts(out, "worktree_path", plan->worktree_paths);
    nv_add_text(out, "user", plan->user);
    nv_add_bytes(out, "home_files", plan->home_files);
}

struct result guest_plan_decode(struct span bytes, struct arena *arena, struct guest_plan *plan)
{
    struct nv_reader in = nv_read(bytes);

    *plan = (struct guest_plan){.settings = decode_settings(&in),
                                .hostname = nv_text(&in, "hostname"),
                                .volumes = nv_texts(&in, "volume", arena),
                                .tmpfs_targets = nv_texts(&in, "tmpfs", arena),
                                .ca_bundle = nv_bytes(&in, "ca_bundle"),
                                .java_store = nv_bytes(&in, "java_store"),
                                .chromium_policy = nv_bytes(&in, "chromium_policy"),
                                .anchors = nv_bytes(&in, "anchors"),
                                .authority = nv_bytes(&in, "authority"),
                                .git_settings = nv_texts(&in, "git_settings", arena),
                                .worktree_paths = nv_texts(&in, "worktree_path", arena),
                                .user = nv_optional_text(&in, "user"),
                                .home_files = nv_bytes(&in, "home_files"),
                                .variables = nv_texts(&in, "variable", arena),
                                .carried_names = nv_texts(&in, "carried_name", arena)};
    return result_from(!in.failed);
}

void guest_task_encode(struct buffer *out, const struct guest_task *task)
{
    nv_add_number(out, "kind", task->kind);
    nv_add_text(out, "user", task->user);
    nv_add_text(out, "workdir", task->workdir);
    nv_add_number(out, "needs_workdir", task->needs_workdir);
    nv_add_texts(out, "argument", task->argv);
    nv_add_texts(out, "variable", task->env);
    nv_add_text(out, "path", task->path);
    nv_add_text(out, "source_name", task->source_name);
}

struct result guest_task_decode(struct span bytes, struct arena *arena, struct guest_task *task)
{
    struct nv_reader in = nv_read(bytes);
    enum task_kind kind = (enum task_kind)nv_number(&in, "kind", TASK_KIND_LAST);

    *task = (struct guest_task){.kind = kind,
                                .user = nv_text(&in, "user"),
                                .workdir = nv_text(&in, "workdir"),
                                .needs_workdir = nv_flag(&in, "needs_workdir"),
                                .argv = nv_texts(&in, "argument", arena),
                                .env = nv_texts(&in, "variable", arena),
                                .path = kind == TASK_COMMAND ? NULL : nv_text(&in, "path"),
                                .source_name =
                                    kind == TASK_COPY_IN ? nv_text(&in, "source_name") : NULL};
    return result_from(!in.failed && (kind != TASK_COMMAND || task->argv));
}
