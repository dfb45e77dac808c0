#include "vm-launcher/changes/scan.h"

#include <errno.h>

#include "vm-launcher/changes/skips.h"

enum {
    /* What a draft's name may add to a path. */
    DRAFT_ROOM = 64
};

static struct result too_many(struct run *run, struct error *err)
{
    return error_set(err, "the run changed more than %d paths; its files are in %s", RUN_PATHS_MAX,
                     run_file(run, SHADOWS_GUEST "/" SHADOWS_FILES));
}

/* Puts a copy of `model` into the list, behind `after`. */
static struct result insert(struct run *run, struct run_entry model, struct run_entry **after,
                            struct error *err)
{
    if (++run->entry_count > RUN_PATHS_MAX)
        return too_many(run, err);

    struct run_entry *entry = arena_alloc(&run->arena, sizeof *entry);

    if (!entry || run->arena.failed)
        return error_no_memory(err);
    *entry = model;
    entry->previous = *after;
    entry->next = *after ? (*after)->next : NULL;
    *(entry->previous ? &entry->previous->next : &run->first) = entry;
    *(entry->next ? &entry->next->previous : &run->last) = entry;
    *after = entry;
    return RESULT_OK;
}

static struct run_entry child_of(struct run *run, struct run_entry *parent, const char *name)
{
    return (struct run_entry){.parent = parent,
                              .volume = parent->volume,
                              .key = arena_printf(&run->arena, "%s/%s", parent->key, name),
                              .host_path =
                                  path_resolve(&run->arena, span_of(parent->host_path), name)};
}

static bool has_room_below(const struct run_entry *folder)
{
    size_t depth = 0;

    for (const struct run_entry *above = folder; above->parent; above = above->parent)
        depth++;
    return depth < RUN_DEPTH_MAX && strlen(folder->host_path) + NAME_MAX + DRAFT_ROOM < PATH_MAX;
}

static struct result list_folder(struct run *run, struct run_entry *folder, struct file_place place,
                                 const char ***names, struct error *err)
{
    *names = NULL;
    folder->is_too_deep = !has_room_below(folder);
    /* A running guest may have removed it meanwhile. */
    if (folder->is_too_deep ||
        !result_failed(place_list(place, RUN_PATHS_MAX, &run->arena, names)) || errno == ENOENT ||
        errno == ENOTDIR || errno == ELOOP)
        return RESULT_OK;
    return errno == E2BIG ? too_many(run, err)
                          : error_errno(err, "cannot list %s", entry_name(run, folder));
}

/* Adds the shadow and all below it. RUN_DEPTH_MAX bounds the recursion. */
static struct result add_shadows(struct run *run, struct run_entry model, struct error *err)
{
    struct run_entry *entry = run->last;
    const char **names = NULL;

    if (result_failed(place_state(shadow_of(run, &model), &model.guest)))
        return error_errno(err, "cannot read the guest's %s", entry_name(run, &model));
    if (!model.guest.mode)
        return RESULT_OK;
    if (is_whiteout(model.guest.mode))
        model.guest = (struct file_state){0};
    TRY(insert(run, model, &entry, err));
    if (result_failed(table_put(&run->entries, span_of(entry->host_path), entry)))
        return error_no_memory(err);
    if (S_ISDIR(entry->guest.mode))
        TRY(list_folder(run, entry, shadow_of(run, entry), &names, err));
    TEXTS_FOREACH (name, names)
        TRY(add_shadows(run, child_of(run, entry, name), err));
    return RESULT_OK;
}

/* The entries that this adds are compared next, and add their own in turn. */
static struct result add_removed_files(struct run *run, struct run_entry *folder, struct error *err)
{
    struct run_entry *after = folder;
    const char **names;

    TRY(list_folder(run, folder, on_host(folder->host_path), &names, err));
    TEXTS_FOREACH (name, names)
        TRY(insert(run, child_of(run, folder, name), &after, err));
    return RESULT_OK;
}

static bool same_type(mode_t one, mode_t other)
{
    return (one & S_IFMT) == (other & S_IFMT);
}

static bool same_mode(mode_t one, mode_t other)
{
    return same_type(one, other) && (S_ISLNK(one) || permissions_of(one) == permissions_of(other));
}

static bool has_hash_of(struct file_place place, const struct file_state *state,
                        const struct shadow_origin *record)
{
    struct sha256 hash;

    return record->has_hash && state->size == record->size &&
           !result_failed(place_hash(place, &hash)) &&
           span_equal(sha256_span(&hash), sha256_span(&record->hash));
}

static bool host_is_as(const struct run_entry *entry, const struct shadow_origin *record)
{
    const struct file_state *host = &entry->host;

    if (!record || !same_type(host->mode, record->mode))
        return false;
    if (!host->mode || S_ISDIR(host->mode))
        return !entry_keeps_folder(entry) || same_mode(host->mode, record->mode);
    if (record->has_hash)
        return has_hash_of(host_file_of(entry), host, record);
    return host->inode == record->inode && host->size == record->size &&
           host->changed_ns == record->changed_ns;
}

static bool shadow_is_as(const struct run *run, const struct run_entry *entry,
                         const struct shadow_origin *record)
{
    return record && same_mode(entry->guest.mode, record->mode) &&
           (!entry->guest.mode || S_ISDIR(entry->guest.mode) ||
            has_hash_of(shadow_of(run, entry), &entry->guest, record));
}

/* Whether the guest has changed it since it took it over, or since the last `apply`. */
static bool guest_has_changed(struct run *run, const struct run_entry *entry)
{
    const struct shadow_origin *origin = entry->origin;

    if (origin && origin->view == VIEW_HIDDEN)
        return entry->guest.mode != 0;
    if (origin && origin->view == VIEW_REDACTED)
        return !same_mode(entry->guest.mode, origin->mode) ||
               !places_hold_same(shadow_of(run, entry), redacted_copy_of(run, entry), S_IFREG);
    /* A folder without an origin only holds shadows. */
    if (entry_keeps_folder(entry) && !origin && !entry->applied)
        return false;
    return !shadow_is_as(run, entry, entry->applied ? entry->applied : origin);
}

static mode_t new_mode_of(const struct run_entry *entry)
{
    const struct shadow_origin *base = entry->applied ? entry->applied : entry->origin;
    mode_t mode = entry->guest.mode;

    /* A mode that only the host has changed stays. */
    if (base && same_mode(mode, base->mode) && same_type(mode, entry->host.mode))
        mode = entry->host.mode;
    return (mode & S_IFMT) | permissions_of(mode);
}

static bool host_has_result(const struct run *run, const struct run_entry *entry)
{
    return same_mode(entry->new_mode, entry->host.mode) &&
           (!entry->new_mode || S_ISDIR(entry->new_mode) ||
            (entry->guest.size == entry->host.size &&
             places_hold_same(shadow_of(run, entry), host_file_of(entry), entry->new_mode)));
}

static struct result compare(struct run *run, struct run_entry *entry, struct error *err)
{
    if (result_failed(place_state(on_host(entry->host_path), &entry->host)))
        return error_errno(err, "cannot read %s", quoted(&run->arena, entry->host_path));
    entry->origin = journal_find(&run->origins, entry->key);
    entry->applied = journal_find(&run->applied, entry->key);
    entry->new_mode = new_mode_of(entry);

    bool has_base = entry->origin || entry->applied;
    bool is_as_is = !entry->origin || entry->origin->view == VIEW_AS_IS;

    entry->is_changed = guest_has_changed(run, entry) && !(is_as_is && host_has_result(run, entry));
    if (entry->is_changed)
        entry->is_in_conflict =
            has_base ? !host_is_as(entry, entry->origin) && !host_is_as(entry, entry->applied)
                     : entry->host.mode && entry->guest.mode;
    if (entry->is_changed && has_base && is_as_is && S_ISDIR(entry->host.mode) &&
        !S_ISDIR(entry->guest.mode))
        TRY(add_removed_files(run, entry, err));
    return RESULT_OK;
}

/* A folder that the host lacks is a change if something below it needs it. In a private volume it
 * is one by itself too; in a shared one it may be left over from shadows that have gone. */
static void settle_folders(struct run *run)
{
    ENTRIES_FOREACH (entry, run)
        if (S_ISDIR(entry->guest.mode) && !entry->host.mode && !entry->volume->is_private)
            entry->is_changed = false;
    ENTRIES_BACKWARDS (entry, run) {
        struct run_entry *parent = entry->parent;

        if (entry->is_changed && parent && !parent->is_changed && !S_ISDIR(parent->host.mode)) {
            parent->is_changed = true;
            parent->is_in_conflict |= parent->host.mode != 0;
        }
    }
}

struct result run_scan(struct run *run, const char *folder, bool takes_lock, struct error *err)
{
    TRY(run_open(run, folder, takes_lock, err));
    for (size_t i = 0; run->files >= 0 && i < run->plan.volume_count; i++)
        TRY(add_shadows(run,
                        (struct run_entry){.volume = &run->plan.volumes[i],
                                           .key = arena_printf(&run->arena, "%zu", i),
                                           .host_path = run->plan.volumes[i].source},
                        err));
    /* Only now, so that a running server has written the origin of each shadow that is listed. */
    TRY(run_read_journals(run, err));
    ENTRIES_FOREACH (entry, run)
        TRY(compare(run, entry, err));
    settle_folders(run);
    skips_decide(run);
    return run->arena.failed ? error_no_memory(err) : RESULT_OK;
}
