/* microsandbox's `mounts`. */
#include "base/paths.h"
#include "policy/compat/draft.h"

static const char *target_of(struct import_draft *draft, const struct node *mount)
{
    struct span rest = span_of(node_text(mount));

    if (mount->kind == NODE_MAP)
        return node_text(node_get(mount, "target"));
    span_split(&rest, ':');

    struct span target = span_split(&rest, ':');

    return arena_printf(&draft->arena, "%.*s", SPAN_FORMAT(target));
}

/* Here, a source that is just "tmpfs" would mean the guest's memory. */
static const char *folder_prefix(const char *source)
{
    return span_is(span_bytes(source, strcspn(source, ":")), "tmpfs") ? "./" : "";
}

static void import_tmpfs(struct import_draft *draft, const struct node *mount, json_t *ours)
{
    draft_note_other_keys(draft, mount, "tmpfs target");
    if (node_get(mount, "tmpfs")->children)
        draft_note_loss(draft, mount, "a tmpfs volume has no settings; it holds half of 'memory'");
    draft_append(draft, ours, "volumes", json_sprintf("tmpfs:%s", target_of(draft, mount)), mount);
}

static struct result import_mount(struct import_draft *draft, const struct node *mount,
                                  json_t *ours)
{
    const char *source = node_text(mount->kind == NODE_MAP ? node_get(mount, "bind") : mount);
    bool is_read_only = false;

    if (!*source && node_get(mount, "tmpfs")) {
        import_tmpfs(draft, mount, ours);
        return RESULT_OK;
    }
    if (!*source) {
        draft_note_loss(
            draft, mount,
            "this mount is left out: only a folder of the host or a tmpfs can be a volume");
        return RESULT_OK;
    }
    if (mount->kind != NODE_MAP) {
        draft_append(draft, ours, "volumes", json_sprintf("%s%s", folder_prefix(source), source),
                     mount);
        return RESULT_OK;
    }

    struct reader reader = {.arena = &draft->arena, .folder = ".", .err = draft->err};

    /* A misspelt `readonly` must not give a writable volume. */
    TRY(read_keys(&reader, mount,
                  "bind target readonly noexec nosuid nodev stat_virtualization host_permissions"));
    TRY(read_flag(&reader, node_get(mount, "readonly"), &is_read_only));
    draft_note_other_keys(draft, mount, "bind target readonly");
    draft_append(draft, ours, "volumes",
                 json_sprintf("%s%s:%s%s", folder_prefix(source), source, target_of(draft, mount),
                              is_read_only ? ":ro" : ""),
                 mount);
    return RESULT_OK;
}

struct result import_microsandbox_mounts(struct import_draft *draft, const struct node *list,
                                         json_t *ours)
{
    const char **shared = NULL;
    const char **left_out = NULL;

    TRY(check_item_count(&(struct reader){.arena = &draft->arena, .folder = ".", .err = draft->err},
                         list));
    ITEMS_FOREACH (mount, list) {
        size_t before = json_array_size(json_object_get(ours, "volumes"));

        if (draft_can_use(draft, mount))
            TRY(import_mount(draft, mount, ours));

        bool is_kept = json_array_size(json_object_get(ours, "volumes")) > before;

        texts_add(&draft->arena, is_kept ? &shared : &left_out, target_of(draft, mount));
    }
    /* A mount that was left out inside a kept volume hid a part of that volume, or made it
     * read-only. */
    TEXTS_FOREACH (inner, left_out)
        TEXTS_FOREACH (outer, shared)
            if (path_within(inner, outer))
                return node_error(
                    list, draft->err,
                    "the mount at %s cannot be carried over, and without it the guest "
                    "would get what the one at %s has there; make it a folder of the "
                    "host, or remove it",
                    inner, outer);
    return RESULT_OK;
}
