#include "vm-launcher/changes/refs.h"

#include <git2.h>

enum {
    REF_SIZE_MAX = 4096,
    PACKED_REFS_SIZE_MAX = 64 << 20,
    REPOSITORIES_MAX = 1000,
    TIPS_MAX = 10000,
};

#define BRANCHES "refs/heads/"

struct searched_repository {
    struct repository_tips found;
    struct searched_repository *next;
    struct table host_packed; /* commits by ref */
    struct table names;       /* of the tips */
};

struct search {
    struct run *run;
    struct table by_folder;
    struct searched_repository *repositories;
    size_t tip_count;
    size_t packed_size; /* of the guest's files that were read */
};

/* SHA-1 or SHA-256. NULL for anything else, such as a symbolic ref. */
static const char *commit_in(struct arena *arena, struct span text)
{
    if (text.len != 40 && text.len != 64)
        return NULL;

    const char *commit = arena_string(arena, text);

    return commit && strspn(commit, "0123456789abcdef") == text.len ? commit : NULL;
}

static const char *read_loose(struct arena *arena, struct file_place place)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};

    if (result_failed(place_read(place, REF_SIZE_MAX, &bytes)))
        return NULL;

    struct span rest = buffer_span(&bytes);

    return commit_in(arena, span_split(&rest, '\n'));
}

static bool take_packed(struct arena *arena, struct span *rest, const char **ref,
                        const char **commit)
{
    while (rest->len) {
        struct span line = span_split(rest, '\n');

        if ((*commit = commit_in(arena, span_split(&line, ' '))) &&
            (*ref = arena_string(arena, line)))
            return true;
    }
    return false;
}

static const char *path_in(struct run *run, const struct searched_repository *repository,
                           const char *name)
{
    return arena_printf(&run->arena, "%s/%s", repository->found.git_folder, name);
}

static struct searched_repository *repository_at(struct search *search, struct span folder)
{
    CLEANUP(buffer_free) struct buffer packed = {0};
    struct arena *arena = &search->run->arena;
    struct searched_repository *repository = table_get(&search->by_folder, folder);
    const char *ref;
    const char *commit;

    if (repository)
        return repository;
    if (search->by_folder.count == REPOSITORIES_MAX) {
        search->repositories->found.problem = "the guest has changed more than 1,000 repositories";
        return NULL;
    }
    if (!(repository = arena_alloc(arena, sizeof *repository)))
        return NULL;
    repository->found.git_folder = arena_printf(arena, "%.*s", SPAN_FORMAT(folder));
    repository->next = search->repositories;
    search->repositories = repository;
    arena->failed |= result_failed(table_put(&search->by_folder, folder, repository));
    if (result_failed(place_read(on_host(path_in(search->run, repository, "packed-refs")),
                                 PACKED_REFS_SIZE_MAX, &packed)))
        return repository;
    for (struct span rest = buffer_span(&packed); take_packed(arena, &rest, &ref, &commit);)
        arena->failed |=
            result_failed(table_put(&repository->host_packed, span_of(ref), (void *)commit));
    return repository;
}

static bool host_has(struct run *run, const struct searched_repository *repository, const char *ref,
                     const char *commit)
{
    const char *known = read_loose(&run->arena, on_host(path_in(run, repository, ref)));

    if (!known)
        known = table_get(&repository->host_packed, span_of(ref));
    return known && !strcmp(known, commit);
}

const char *refs_remote_name(struct run *run, const char *name)
{
    return arena_printf(&run->arena, "keyweir/%s/%s", run->id, name);
}

static bool is_valid_ref(const char *ref)
{
    int is_valid = 0;

    return git_reference_name_is_valid(&is_valid, ref) == 0 && is_valid;
}

static void add_tip(struct search *search, struct searched_repository *repository, const char *ref,
                    const char *name, const char *commit)
{
    struct run *run = search->run;

    if (!commit || !is_valid_ref(arena_printf(&run->arena, BRANCHES "%s", name)) ||
        host_has(run, repository, ref, commit))
        return;
    /* A branch may be called `stash` too. */
    if (table_get(&repository->names, span_of(name)))
        name = arena_printf(&run->arena, "%s-%.7s", name, commit);
    if (search->tip_count++ >= TIPS_MAX) {
        repository->found.problem = "the guest has changed more than 10,000 branches";
        return;
    }

    struct tip *tip = arena_alloc(&run->arena, sizeof *tip);
    const char *remote = arena_printf(&run->arena, "refs/remotes/%s", refs_remote_name(run, name));

    if (!tip || table_get(&repository->names, span_of(name)))
        return;
    *tip = (struct tip){.next = repository->found.tips,
                        .name = name,
                        .commit = commit,
                        .is_fetched = host_has(run, repository, remote, commit)};
    repository->found.tips = tip;
    run->arena.failed |= result_failed(table_put(&repository->names, span_of(name), tip));
}

/* NULL for a ref that is not fetched. */
static const char *tip_name(const char *ref)
{
    if (span_starts_with(span_of(ref), SPAN(BRANCHES)))
        return ref + strlen(BRANCHES);
    return span_is(span_of(ref), "refs/stash") ? "stash" : NULL;
}

static void add_packed(struct search *search, struct searched_repository *repository,
                       const struct run_entry *entry)
{
    CLEANUP(buffer_free) struct buffer packed = {0};
    struct run *run = search->run;
    const char *ref;
    const char *commit;

    if (result_failed(place_read(shadow_of(run, entry), PACKED_REFS_SIZE_MAX - search->packed_size,
                                 &packed))) {
        repository->found.problem = "the guest's packed-refs cannot be read, or exceed 64M";
        return;
    }
    search->packed_size += packed.len;
    for (struct span rest = buffer_span(&packed); take_packed(&run->arena, &rest, &ref, &commit);) {
        const struct run_entry *loose =
            tip_name(ref) ? table_get(&run->entries, span_of(path_in(run, repository, ref))) : NULL;

        if (tip_name(ref) && !(loose && S_ISREG(loose->guest.mode)))
            add_tip(search, repository, ref, tip_name(ref), commit);
    }
}

static void add_detached_head(struct search *search, const struct run_entry *entry)
{
    struct run *run = search->run;
    const char *commit = read_loose(&run->arena, shadow_of(run, entry));
    const char *folder = entry->parent->host_path;
    const char *above = path_resolve(&run->arena, parent_of(folder), ".");
    bool is_linked =
        !strcmp(last_name(above), "worktrees") && strcmp(last_name(folder), ".git") != 0;
    struct span common = is_linked ? parent_of(above) : span_of(folder);
    struct searched_repository *repository = commit ? repository_at(search, common) : NULL;

    if (repository)
        add_tip(search, repository, entry->host_path + common.len + 1,
                is_linked ? arena_printf(&run->arena, "HEAD-%s", last_name(folder)) : "HEAD",
                commit);
}

/* The highest folder called `refs` or `logs` above the entry, within git's folder. */
static const struct run_entry *ref_area_of(const struct run_entry *entry)
{
    const struct run_entry *area = NULL;

    for (const struct run_entry *above = entry->parent; above && above->is_in_git_folder;
         above = above->parent)
        if (above->parent &&
            (!strcmp(last_name(above->key), "refs") || !strcmp(last_name(above->key), "logs")))
            area = above;
    return area;
}

static void look_at(struct search *search, const struct run_entry *entry)
{
    const struct run_entry *area = ref_area_of(entry);
    const char *name = last_name(entry->key);
    struct searched_repository *repository;

    if (area) {
        struct span folder = parent_of(area->host_path);
        const char *ref = entry->host_path + folder.len + 1;

        if (tip_name(ref) && (repository = repository_at(search, folder)))
            add_tip(search, repository, ref, tip_name(ref),
                    read_loose(&search->run->arena, shadow_of(search->run, entry)));
    } else if (!strcmp(name, "HEAD")) {
        add_detached_head(search, entry);
    } else if (!strcmp(name, "packed-refs")) {
        if ((repository = repository_at(search, parent_of(entry->host_path))))
            add_packed(search, repository, entry);
    } else if (span_ends_with(span_of(entry->key), SPAN("/reftable/tables.list"))) {
        if ((repository = repository_at(search, parent_of(entry->parent->host_path))))
            repository->found.problem = "its refs are in a reftable, which keyweir does not read";
    }
}

struct repository_tips *refs_find(struct run *run)
{
    struct search search = {.run = run};
    struct repository_tips *list = NULL;

    ENTRIES_BACKWARDS (entry, run)
        if (entry->is_changed && entry->is_in_git_folder && entry->parent &&
            S_ISREG(entry->guest.mode) && entry->volume->is_private)
            look_at(&search, entry);
    for (struct searched_repository *each = search.repositories; each; each = each->next) {
        table_forget(&each->host_packed);
        table_forget(&each->names);
        if (each->found.tips || each->found.problem) {
            each->found.next = list;
            list = &each->found;
        }
    }
    table_forget(&search.by_folder);
    return list;
}

bool refs_are_unfetched(struct run *run)
{
    for (const struct repository_tips *each = refs_find(run); each; each = each->next) {
        if (each->problem)
            return true;
        for (const struct tip *tip = each->tips; tip; tip = tip->next)
            if (!tip->is_fetched)
                return true;
    }
    return false;
}
