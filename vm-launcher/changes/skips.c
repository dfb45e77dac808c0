#include "vm-launcher/changes/skips.h"

#include <git2.h>

#include "policy/covers/treatment.h"
#include "policy/covers/usual_names.h"

DEFINE_OWNED(git_repository, git_repository_free)
DEFINE_OWNED(git_object, git_object_free)
DEFINE_OWNED(git_tree_entry, git_tree_entry_free)

static const struct {
    const char *word;
    const char *reason;
} skips[] = {
    [SKIP_HIDDEN] = {.word = "hidden", .reason = "the path is hidden"},
    [SKIP_REDACTED] = {.word = "redacted", .reason = "the file is redacted"},
    [SKIP_RUN_BY_GIT] = {.word = "run_by_git", .reason = "git would run or obey it"},
    [SKIP_IN_GIT_FOLDER] = {.word = "git_folder", .reason = "it belongs to git's own folder"},
    [SKIP_PROTECTED] = {.word = "protected", .reason = "the path is protected"},
    [SKIP_MAY_HOLD_KEYS] = {.word = "may_hold_keys", .reason = "a file of that name may hold keys"},
    [SKIP_LOCAL_DOTENV] = {.word = "local_dotenv",
                           .reason =
                               "it is a dotenv file that git does not track; " KEEP_DOTENV_HINT},
    [SKIP_LINK] = {.word = "link", .reason = "a link there could lead around a cover"},
    [SKIP_SPECIAL] = {.word = "special", .reason = "it is no file, folder or link"},
    [SKIP_SET_ID] = {.word = "set_id", .reason = "only a set-ID bit has changed"},
    [SKIP_TOO_DEEP] = {.word = "too_deep", .reason = "the folder lies too deep to be read"},
    [SKIP_NOT_SEEN] = {.word = "not_seen",
                       .reason = "the guest removed its folder without having seen it"},
    [SKIP_NOT_EMPTY] = {.word = "not_empty", .reason = "the host's folder holds files that stay"},
    [SKIP_VOLUME] = {.word = "volume",
                     .reason = "the volume is read-only, or would be replaced itself"},
};

const char *skip_word(enum skip skip)
{
    return skips[skip].word;
}

const char *skip_reason(enum skip skip)
{
    return skips[skip].reason;
}

/* Whichever paths are applied, the host will have no name that this probe lacks. */
static bool host_or_guest_has(struct span folder, const char *name, void *context)
{
    const struct run *run = context;
    struct error ignored;
    struct path path;

    if (result_failed(path_format(&path, &ignored, "%.*s/%s", SPAN_FORMAT(folder), name)))
        return false;

    const struct run_entry *entry = table_get(&run->entries, span_of(path.text));

    return (entry && entry->guest.mode) || own_files_probe.has(folder, name, NULL);
}

static void add_treatment(struct treatment *sum, struct treatment more)
{
    sum->is_hidden |= more.is_hidden;
    sum->is_shadowed |= more.is_shadowed;
    sum->is_run_by_git |= more.is_run_by_git;
    sum->is_in_git_folder |= more.is_in_git_folder;
    sum->is_local_dotenv |= more.is_local_dotenv;
    sum->is_secret_source |= more.is_secret_source;
    sum->is_landmark |= more.is_landmark;
    sum->content = more.content > sum->content ? more.content : sum->content;
}

/* The strictest of the path's treatments before and after `apply`. */
static struct treatment strictest_treatment(struct run *run, const struct run_entry *entry)
{
    const struct host_probe later = {.has = host_or_guest_has, .context = run};
    const mode_t types[] = {entry->guest.mode & S_IFMT, entry->host.mode & S_IFMT};
    const struct cover_rules *rules = &run->plan.rules;
    struct treatment sum = {.is_in_git_folder = entry->parent && entry->parent->is_in_git_folder};

    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i] && (i == 0 || types[i] != types[0])) {
            add_treatment(&sum, treatment_of(rules, entry->host_path, types[i], &own_files_probe));
            add_treatment(&sum, treatment_of(rules, entry->host_path, types[i], &later));
        }
    sum.is_in_git_folder |=
        entry_is_folder(entry) && is_git_folder(span_of(entry->host_path), &later);
    return sum;
}

/* The index is no evidence, since a guest may have written it. */
static bool is_committed(struct run *run, const struct run_entry *entry)
{
    OWNED(git_repository_free) git_repository *repository = NULL;
    OWNED(git_object_free) git_object *tree = NULL;
    OWNED(git_tree_entry_free) git_tree_entry *found = NULL;
    const char *folder = path_resolve(&run->arena, parent_of(entry->host_path), ".");

    if (git_repository_open_ext(&repository, folder, 0, NULL) < 0 ||
        !git_repository_workdir(repository) ||
        git_revparse_single(&tree, repository, "HEAD^{tree}") < 0)
        return false;

    struct span top = span_of(git_repository_workdir(repository));

    return span_starts_with(span_of(entry->host_path), top) &&
           git_tree_entry_bypath(&found, (git_tree *)tree, entry->host_path + top.len) == 0;
}

static bool is_special(mode_t mode)
{
    return mode && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode);
}

static enum origin_view view_of(const struct run_entry *entry)
{
    return entry->origin ? entry->origin->view : VIEW_AS_IS;
}

static enum skip skip_for_cover(struct run *run, const struct run_entry *entry,
                                const struct treatment *treatment)
{
    bool was_seen = entry->origin || entry->applied;

    if (treatment->is_hidden || view_of(entry) == VIEW_HIDDEN)
        return SKIP_HIDDEN;
    if (treatment->is_run_by_git)
        return SKIP_RUN_BY_GIT;
    if (treatment->is_secret_source || view_of(entry) == VIEW_REDACTED)
        return SKIP_REDACTED;
    if (treatment->is_in_git_folder)
        return SKIP_IN_GIT_FOLDER;
    if (treatment->is_shadowed && !entry_is_sandboxfile(run, entry))
        return SKIP_PROTECTED;
    if (treatment->content && !was_seen &&
        (entry->host.mode || treatment->content == CONTENT_CREDENTIALS))
        return SKIP_MAY_HOLD_KEYS;
    if (treatment->is_local_dotenv && !is_committed(run, entry))
        return SKIP_LOCAL_DOTENV;
    if (treatment->is_landmark && (S_ISLNK(entry->guest.mode) || S_ISLNK(entry->host.mode)))
        return SKIP_LINK;
    return SKIP_NONE;
}

static enum skip skip_for_kind(const struct run_entry *entry)
{
    const struct run_entry *parent = entry->parent;
    bool stays_a_file = S_ISREG(entry->guest.mode) && S_ISREG(entry->host.mode);

    if (entry->volume->is_read_only || (!parent && !entry_keeps_folder(entry) && !stays_a_file))
        return SKIP_VOLUME;
    if (is_special(entry->guest.mode))
        return SKIP_SPECIAL;
    if (entry->is_too_deep)
        return SKIP_TOO_DEEP;
    if (!entry->guest.mode && !entry->origin && !entry->applied)
        return SKIP_NOT_SEEN;
    if (is_special(entry->host.mode) && !entry->is_in_conflict)
        return SKIP_SPECIAL;
    return parent && !S_ISDIR(parent->host.mode) ? parent->skip : SKIP_NONE;
}

/* Whether the host's file may hold keys that were kept from the guest, or that nothing has looked
 * for. An origin proves the opposite only if it matches the file, since another may have come to
 * its path. */
static bool may_hold_unseen_keys(const struct run *run, const struct run_entry *entry,
                                 const struct treatment *treatment)
{
    if (!S_ISREG(entry->host.mode))
        return false;
    if (!entry->origin && !entry->applied && !entry->guest.mode)
        return true;
    /* A file can be covered for its bytes alone, or for a name that it once had. */
    return entry->is_in_conflict &&
           (treatment->content || entry->host.has_other_names ||
            (!entry->volume->is_private && !entry_is_sandboxfile(run, entry)));
}

static enum baseline baseline_of(const struct run *run, const struct run_entry *entry,
                                 const struct treatment *treatment)
{
    if (view_of(entry) == VIEW_REDACTED)
        return BASELINE_REDACTED;
    if (!entry->host.mode)
        return BASELINE_HOST;
    if (treatment->is_hidden || treatment->is_secret_source || view_of(entry) == VIEW_HIDDEN)
        return BASELINE_WITHHELD;
    return may_hold_unseen_keys(run, entry, treatment) ? BASELINE_WITHHELD : BASELINE_HOST;
}

/* A folder can be removed or replaced only if all that is in it goes too. */
static void keep_folders_in_use(struct run *run)
{
    ENTRIES_BACKWARDS (entry, run) {
        struct run_entry *parent = entry->parent;

        if (!parent || S_ISDIR(parent->guest.mode) || parent->skip || !entry->host.mode ||
            entry_is_applicable(entry))
            continue;
        if (parent->guest.mode && entry->skip == SKIP_NOT_SEEN)
            parent->is_in_conflict = true;
        else
            parent->skip = SKIP_NOT_EMPTY;
    }
}

void skips_decide(struct run *run)
{
    ENTRIES_FOREACH (entry, run) {
        bool only_gains_set_id = !entry->is_changed && entry_has_set_id(entry) &&
                                 !(entry->host.mode & (S_ISUID | S_ISGID)) && !entry->applied;
        struct treatment treatment = strictest_treatment(run, entry);

        entry->is_in_git_folder = treatment.is_in_git_folder;
        entry->is_changed |= entry->is_too_deep;
        if (!entry->is_changed && !only_gains_set_id)
            continue;
        entry->skip = skip_for_cover(run, entry, &treatment);
        if (!entry->skip)
            entry->skip = only_gains_set_id ? SKIP_SET_ID : skip_for_kind(entry);
        /* It has not been compared with the host's file, which may have changed. */
        entry->baseline =
            only_gains_set_id ? BASELINE_WITHHELD : baseline_of(run, entry, &treatment);
        entry->is_changed = true;
        /* The host's file is then the one that new_repositories.c has made from this one. */
        if (entry->skip == SKIP_RUN_BY_GIT && !entry->origin && !entry->volume->is_private &&
            !strcmp(last_name(entry->key), "config"))
            entry->is_in_conflict = false;
    }
    keep_folders_in_use(run);
}

bool entry_is_shown(const struct run_entry *entry)
{
    if (!entry->is_changed || !entry->is_in_git_folder)
        return entry->is_changed;
    /* `git init` makes the samples, and git never runs them. */
    return entry->skip == SKIP_RUN_BY_GIT && !entry_is_folder(entry) &&
           !span_ends_with(span_of(entry->key), SPAN(".sample"));
}

bool entry_is_applicable(const struct run_entry *entry)
{
    return entry->is_changed && !entry->skip;
}

bool entry_is_sandboxfile(const struct run *run, const struct run_entry *entry)
{
    return run->plan.sandboxfile && !strcmp(run->plan.sandboxfile, entry->host_path) &&
           (!entry->guest.mode || S_ISREG(entry->guest.mode));
}

bool entry_has_set_id(const struct run_entry *entry)
{
    return S_ISREG(entry->guest.mode) && entry->guest.mode & (S_ISUID | S_ISGID);
}

bool entry_is_run_by_tools(const struct run *run, const struct run_entry *entry)
{
    const struct cover_rule *rule = cover_rules_find(&run->plan.rules, span_of(entry->host_path));

    return entry->guest.mode && !S_ISDIR(entry->guest.mode) &&
           ((rule && rule->effects & EFFECT_CALLED_BY_HOOK) || is_run_by_tools(entry->host_path));
}
