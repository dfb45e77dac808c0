/* Finds what the host's git would run or obey in a repository, besides what lies in the usual
 * places. It reads only settings and folders, so a repository's format does not matter. */
#include <sys/stat.h>

#include "policy/covers/treatment.h"
#include "vm-launcher/inspect/program/files.h"
#include "vm-launcher/inspect/program/git_folders.h"
#include "vm-launcher/inspect/program/study_private.h"
#include "vm-launcher/inspect/redact/git_config.h"

enum {
    SETTINGS_SIZE_MAX = 16 << 20,
    SETTINGS_FILES_MAX = 16384, /* for one study, with submodules and linked work trees */
    INNER_FOLDERS_MAX = 1024,
};

/* githooks(5). */
static const char hook_names[] =
    "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg "
    "commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update "
    "proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc "
    "post-rewrite sendemail-validate fsmonitor-watchman post-index-change p4-changelist "
    "p4-prepare-changelist p4-post-changelist p4-pre-submit";

static bool has_ending(struct span key, const char *ending)
{
    return key.len >= strlen(ending) &&
           span_is_nocase(span_after(key, key.len - strlen(ending)), ending);
}

/* git-config(1). */
static bool names_command(const struct git_config_reader *setting)
{
    static const char *const sections[] = {"pager", "filter", NULL};
    static const char *const keys[] = {"fsmonitor",   "driver",     "textconv", "external",
                                       "helper",      "askPass",    "gitProxy", "uploadPack",
                                       "receivePack", "diffFilter", "tunnel",   "smtpServer",
                                       "httpd",       "browser",    NULL};
    static const char *const endings[] = {"command", "cmd",  "program", "editor",
                                          "pager",   "hook", NULL};

    TEXTS_FOREACH (ending, endings)
        if (has_ending(setting->key, ending))
            return true;
    return span_starts_with(buffer_span(&setting->value), SPAN("!")) ||
           texts_contain_nocase(sections, setting->section) ||
           texts_contain_nocase(keys, setting->key) ||
           (span_is_nocase(setting->key, "path") && !span_is_nocase(setting->section, "submodule"));
}

static enum path_setting_kind kind_of(const struct git_config_reader *setting)
{
    static const struct {
        const char *section;
        const char *key;
        enum path_setting_kind kind;
    } known[] = {{.section = "include", .key = "path", .kind = SETTING_INCLUDE},
                 {.section = "includeIf", .key = "path", .kind = SETTING_INCLUDE},
                 {.section = "core", .key = "hooksPath", .kind = SETTING_HOOKS_PATH},
                 {.section = "core", .key = "worktree", .kind = SETTING_WORK_TREE},
                 {.section = "init", .key = "templateDir", .kind = SETTING_TEMPLATES}};

    if (!setting->value.len)
        return SETTING_OTHER;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (span_is_nocase(setting->section, known[i].section) &&
            span_is_nocase(setting->key, known[i].key))
            return known[i].kind;
    return names_command(setting) ? SETTING_COMMAND : SETTING_OTHER;
}

/* Puts the settings of `file` that name something before those in `list`. An include's path is made
 * absolute, unless it starts with ~/. */
static void read_path_settings(struct arena *arena, const struct outer_settings *file,
                               const struct path_setting **list)
{
    CLEANUP(git_config_reader_free) struct git_config_reader reader = {.rest = file->text};

    while (git_config_next(&reader)) {
        enum path_setting_kind kind = kind_of(&reader);
        struct path_setting *setting = kind ? arena_alloc(arena, sizeof *setting) : NULL;
        const char *value = buffer_text(&reader.value);

        if (!setting)
            continue;

        bool is_beside_file = kind == SETTING_INCLUDE && *value != '/' && *value != '~';

        *setting = (struct path_setting){
            .kind = kind,
            .value = is_beside_file
                         ? arena_printf(arena, "%s/%s", folder_of(arena, file->path), value)
                         : arena_printf(arena, "%s", value),
            .work_tree = file->work_tree,
            .next = *list};
        *list = setting;
    }
    arena->failed |= reader.value.failed;
}

/* Reads a file of settings, and those that it includes, under any condition. */
static const struct path_setting *read_with_includes(struct study *study, const char **files,
                                                     const char *git_folder)
{
    const struct path_setting *settings = NULL;

    for (size_t i = 0; files && files[i]; i++) {
        CLEANUP(buffer_free) struct buffer text = {0};
        const struct path_setting *known = settings;
        const char *path = study_follow(study, NULL, span_of(files[i]));

        if (!path || S_ISDIR(type_at(path)) ||
            !study_first_visit(study, "settings", path, git_folder))
            continue;
        study_add_rule(study, (struct cover_rule){.path = path,
                                                  .effects = EFFECT_RUN_BY_GIT | EFFECT_INSPECT,
                                                  .content = CONTENT_GIT_CONFIG});
        study->has_too_much |= study->settings_count++ >= SETTINGS_FILES_MAX;
        if (study->has_too_much || !read_start(path, SETTINGS_SIZE_MAX, &text))
            continue;
        study->has_too_much |= text.len > SETTINGS_SIZE_MAX;
        /* git looks for an include beside the path as it is written, which may be a link. */
        read_path_settings(&study->arena,
                           &(struct outer_settings){.path = files[i], .text = buffer_span(&text)},
                           &settings);
        for (const struct path_setting *setting = settings; setting != known;
             setting = setting->next)
            if (setting->kind == SETTING_INCLUDE)
                texts_add(&study->arena, &files, setting->value);
    }
    return settings;
}

static void add_hook(struct study *study, const char *folder, struct span name, bool is_covered,
                     const char *work_tree)
{
    const char *path = study_follow(study, folder, name);

    if (!path || S_ISDIR(type_at(path)))
        return;
    if (!is_covered || !path_within(path, folder))
        study_add_rule(study, (struct cover_rule){.path = path, .effects = EFFECT_RUN_BY_GIT});
    study_program(study, path, work_tree);
}

/* `base` is where a relative `hooks_path` starts. */
static void study_hooks(struct study *study, const char *base, const char *hooks_path,
                        const char *work_tree)
{
    const char *folder = study_follow(study, base, span_of(hooks_path));

    if (!folder || !study_first_visit(study, "hooks", folder, work_tree))
        return;

    /* A rule for the work tree itself would keep all of the sandbox's work from the host. */
    bool is_covered =
        !(work_tree && path_within(work_tree, folder)) && !(base && path_within(base, folder));

    if (is_covered)
        study_add_rule(study, (struct cover_rule){.path = folder, .effects = EFFECT_RUN_BY_GIT});
    if (is_covered && !type_at(folder))
        return;
    for (struct span names = span_of(hook_names); names.len;)
        add_hook(study, folder, span_split(&names, ' '), is_covered, work_tree);
}

static void study_hooks_at_any_depth(struct study *study, const char *hooks_path)
{
    if (study_add_at_any_depth(study, span_of(hooks_path)))
        return;
    /* The hooks lie among the work tree's own files. */
    for (struct span names = span_of(hook_names); names.len;)
        study_add_at_any_depth(study, span_split(&names, ' '));
}

static void study_setting(struct study *study, const struct path_setting *setting,
                          const struct git_folders *folders)
{
    const char *work_tree = folders->work_tree ? folders->work_tree : folders->own;

    if (setting->kind == SETTING_COMMAND)
        study_command(study, setting->value, work_tree);
    /* A new repository starts as a copy of the templates. */
    if (setting->kind == SETTING_HOOKS_PATH || setting->kind == SETTING_TEMPLATES)
        study_hooks(study, work_tree, setting->value, work_tree);
    if (setting->kind == SETTING_HOOKS_PATH && !work_tree)
        study_hooks_at_any_depth(study, setting->value);
    /* The hooks of a push are run from the repository's own folder. */
    if (setting->kind == SETTING_HOOKS_PATH && folders->own)
        study_hooks(study, folders->own, setting->value, work_tree);
}

/* A folder with a rule below it is moved file by file, and its settings stay where they are. */
static void keep_in_place(struct study *study, const struct git_folders *folders)
{
    const char *config = arena_printf(&study->arena, "%s/config", folders->common);
    const char *git_file =
        folders->work_tree ? arena_printf(&study->arena, "%s/.git", folders->work_tree) : NULL;
    const char *paths[] = {config, git_file && S_ISREG(type_at(git_file)) ? git_file : NULL, NULL};

    TEXTS_FOREACH (path, paths)
        if (is_within_any(path, study->inspector->roots))
            cover_rules_add(study->rules,
                            (struct cover_rule){.path = path, .effects = EFFECT_RUN_BY_GIT});
}

static void study_folders(struct study *study, struct git_folders folders)
{
    struct arena *arena = &study->arena;
    const char **files = NULL;

    study->depends_on_place = false;
    TEXTS_FOREACH (link, folders.links)
        study_add_rule(study, (struct cover_rule){.path = link, .effects = EFFECT_RUN_BY_GIT});
    texts_add(arena, &files, arena_printf(arena, "%s/config", folders.common));
    texts_add(arena, &files, arena_printf(arena, "%s/config.worktree", folders.own));

    const struct path_setting *settings = read_with_includes(study, files, folders.own);

    for (const struct path_setting *setting = settings; setting; setting = setting->next)
        if (setting->kind == SETTING_WORK_TREE && !folders.work_tree)
            folders.work_tree = resolve_links(arena, folders.own, span_of(setting->value), NULL);
    study_hooks(study, folders.common, "hooks",
                folders.work_tree ? folders.work_tree : folders.own);
    for (const struct path_setting *setting = settings; setting; setting = setting->next)
        study_setting(study, setting, &folders);
    for (const struct path_setting *setting = study->inspector->outer_settings; setting;
         setting = setting->next)
        if (!setting->work_tree || span_is(span_of(folders.work_tree), setting->work_tree))
            study_setting(study, setting, &folders);
    if (study->depends_on_place)
        keep_in_place(study, &folders);
}

/* Submodules and linked work trees have folders within the repository's. A submodule's name may
 * have slashes. A sandbox can make such folders too, so their number is no error: each one that git
 * uses has a work tree, and is studied when that is met. */
static void study_inner_folders(struct study *study, const char *git_folder)
{
    struct arena *arena = &study->arena;
    const char **folders = NULL;
    struct git_folders inner;

    texts_add(arena, &folders, git_folder);
    for (size_t i = 0, count = 1; folders && folders[i]; i++) {
        const char *folder = folders[i];

        if (i == 0 || is_git_folder(span_of(folder), &own_files_probe)) {
            if (i > 0 && git_folders_at(arena, folder, &inner))
                study_folders(study, inner);
            texts_add(arena, &folders, arena_printf(arena, "%s/modules", folder));
            texts_add(arena, &folders, arena_printf(arena, "%s/worktrees", folder));
        } else if (S_ISDIR(type_at(folder))) {
            TEXTS_FOREACH (path, list_paths(arena, folder, INNER_FOLDERS_MAX - count)) {
                texts_add(arena, &folders, path);
                count++;
            }
        }
    }
}

static void study_free(struct study *study)
{
    table_forget(&study->seen);
    arena_free(&study->arena);
}

static struct result study_result(const struct study *study, const char *folder, struct error *err)
{
    if (study->arena.failed || study->rules->arena.failed)
        return error_no_memory(err);
    if (study->has_too_much)
        return error_set(err,
                         "the repository at %s has more than %d files of settings, or one of over "
                         "%d MiB; remove some, or do not share it",
                         folder, SETTINGS_FILES_MAX, SETTINGS_SIZE_MAX >> 20);
    return RESULT_OK;
}

struct result study_repository(const struct inspector *inspector, const char *folder,
                               struct cover_rules *rules, struct error *err)
{
    CLEANUP(study_free) struct study study = {.inspector = inspector, .rules = rules};
    struct git_folders folders;

    if (git_folders_at(&study.arena, folder, &folders)) {
        study_folders(&study, folders);
        if (strcmp(folders.own, folders.common) == 0)
            study_inner_folders(&study, folders.own);
    }
    return study_result(&study, folder, err);
}

struct result study_outer_settings(const struct inspector *inspector, struct cover_rules *rules,
                                   struct error *err)
{
    CLEANUP(study_free) struct study study = {.inspector = inspector, .rules = rules};

    for (const struct path_setting *setting = inspector->outer_settings; setting;
         setting = setting->next)
        study_setting(&study, setting, &(struct git_folders){.work_tree = setting->work_tree});
    /* The user's settings hold in a work tree that a root is only a part of. */
    TEXTS_FOREACH (work_tree, inspector->outer_work_trees)
        for (const struct path_setting *setting = inspector->outer_settings; setting;
             setting = setting->next)
            if (!setting->work_tree)
                study_setting(&study, setting, &(struct git_folders){.work_tree = work_tree});
    return study_result(&study, "/", err);
}

/* With its links, which only the caller can follow. NULL if it has no place to start from. */
static const char *absolute_path(struct inspector *inspector, const struct path_setting *setting)
{
    const char *value = setting->value;
    const char *base = value[0] == '/'   ? ""
                       : value[0] == '~' ? inspector->home
                                         : setting->work_tree;
    const char *path = base ? arena_printf(&inspector->arena, "%s%s%s", base, *base ? "/" : "",
                                           value + (value[0] == '~'))
                            : NULL;

    return path && path[0] == '/' && strlen(path) < PATH_MAX ? path : NULL;
}

void learn_settings(struct inspector *inspector, const struct outer_settings *settings,
                    struct buffer *reply)
{
    const struct path_setting *known = inspector->outer_settings;
    struct outer_settings kept = *settings;

    if (settings->work_tree)
        kept.work_tree = arena_printf(&inspector->arena, "%s", settings->work_tree);
    if (kept.work_tree && !texts_contain(inspector->outer_work_trees, span_of(kept.work_tree)))
        texts_add(&inspector->arena, &inspector->outer_work_trees, kept.work_tree);
    read_path_settings(&inspector->arena, &kept, &inspector->outer_settings);
    for (const struct path_setting *setting = inspector->outer_settings; setting != known;
         setting = setting->next)
        if (setting->kind == SETTING_INCLUDE || setting->kind == SETTING_HOOKS_PATH)
            nv_add_text(reply, setting->kind == SETTING_INCLUDE ? "include" : "hook_folder",
                        absolute_path(inspector, setting));
    reply->failed |= inspector->arena.failed;
}
