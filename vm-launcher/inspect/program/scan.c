/* Searches the roots, breadth first, for what is covered in them. */
#include <dirent.h>
#include <sys/stat.h>

#include "policy/covers/path_pattern.h"
#include "policy/covers/side_files.h"
#include "policy/covers/treatment.h"
#include "policy/covers/usual_names.h"
#include "vm-launcher/inspect/program/files.h"
#include "vm-launcher/inspect/program/inspector.h"

enum {
    /* What a scan's files cost it, counted in names. */
    FOLDER_COST = 8,
    SEARCHED_BYTES_PER_COST = 256,
    REDACTED_BYTES_PER_COST = 16,
    JUDGING_COST = 16,
    REPOSITORY_COST = 256,
    /* First bytes have a budget of their own, so that reading them costs no .env its turn. */
    COST_PER_SNIFF = 4,
    FOLDER_OVERRUN_MAX = 1 << 20,
    LISTED_BYTES_MAX = 4 << 20,
};

/* These are large, and hold what others have published. The file server covers the files in them
 * all the same. */
static const char *const skipped_names[] = {
    "node_modules", "site-packages", "__pycache__", ".pnpm-store", ".mypy_cache",
    ".next",        ".terraform",    ".hg",         ".svn",        NULL};
static const char *const skipped_in_git[] = {"objects", "refs", "logs", "lfs", "rr-cache", NULL};
static const char *const skipped_paths[] = {"/proc", "/sys", "/dev", NULL};

struct scanned_folder {
    const char *path;
    struct treatment treatment;
    bool may_be_tracked; /* for a hidden one */
    struct scanned_folder *next;
};

struct scan {
    struct inspector *inspector;
    struct cover_rules *rules;
    struct cover_rules found; /* those that the scan has added */
    struct arena arena;
    struct table seen;   /* each path that is listed or queued, and each that was judged */
    struct table probed; /* the answers of `probe` */
    struct host_probe probe;
    struct scanned_folder *queue;
    struct scanned_folder **queue_end;
    struct buffer *reply;
    size_t cost;
    size_t sniff_cost;
    bool is_incomplete;
};

static void scan_free(struct scan *scan)
{
    table_forget(&scan->seen);
    table_forget(&scan->probed);
    cover_rules_free(&scan->found);
    arena_free(&scan->arena);
}

/* treatment_of() asks about each folder above a path, and so about the same ones again and again.
 */
static bool probe_once(struct span folder, const char *name, void *context)
{
    static const bool answers[] = {false, true};
    CLEANUP(buffer_free) struct buffer path = {0};
    struct scan *scan = context;

    buffer_add(&path, folder);
    buffer_add(&path, SPAN("/"));
    buffer_add(&path, span_of(name));

    const bool *answer = table_get(&scan->probed, buffer_span(&path));

    if (!answer) {
        answer = &answers[type_at(buffer_text(&path)) != 0];
        scan->arena.failed |=
            path.failed ||
            result_failed(table_put(&scan->probed, buffer_span(&path), (void *)answer));
    }
    return *answer;
}

static bool first_visit(struct scan *scan, const char *path)
{
    if (table_get(&scan->seen, span_of(path)))
        return false;
    scan->arena.failed |= result_failed(table_put(&scan->seen, span_of(path), scan));
    return true;
}

static void report(struct scan *scan, const char *list, const char *path)
{
    if (scan->reply->len < LISTED_BYTES_MAX)
        nv_add_text(scan->reply, list, path);
    else
        scan->is_incomplete = true;
}

static void add_found(void *value, void *context)
{
    struct cover_rule rule = *(const struct cover_rule *)value;
    struct scan *scan = context;

    rule.effects &= INSPECTOR_EFFECTS;
    if (rule.effects && cover_rules_add(scan->rules, rule))
        cover_rules_add(&scan->found, rule);
}

/* With NULL, studies the outer settings. */
static struct result study(struct scan *scan, const char *folder, struct error *err)
{
    CLEANUP(cover_rules_free) struct cover_rules rules = {0};

    scan->cost += REPOSITORY_COST;
    TRY(folder ? study_repository(scan->inspector, folder, &rules, err)
               : study_outer_settings(scan->inspector, &rules, err));
    table_each(&rules.paths, add_found, scan);
    for (struct cover_rule *pattern = rules.patterns; pattern; pattern = pattern->next)
        add_found(pattern, scan);
    return RESULT_OK;
}

static bool is_skipped(const char *path, const struct treatment *treatment,
                       const struct scanned_folder *parent, const struct scan *scan)
{
    struct span name = span_of(basename(path));
    bool leads_to_rule = cover_rules_find(scan->rules, span_of(path));

    if (treatment->is_hidden || leads_to_rule || !parent)
        return false;
    return treatment->is_exposed || texts_contain(skipped_names, name) ||
           texts_contain(skipped_paths, span_of(path)) ||
           (parent->treatment.is_in_git_folder && texts_contain(skipped_in_git, name));
}

static void queue_folder(struct scan *scan, const char *path, struct treatment treatment,
                         bool may_be_tracked)
{
    struct scanned_folder *folder = arena_alloc(&scan->arena, sizeof *folder);

    if (!folder)
        return;
    *folder = (struct scanned_folder){.path = arena_printf(&scan->arena, "%s", path),
                                      .treatment = treatment,
                                      .may_be_tracked = may_be_tracked};
    *scan->queue_end = folder;
    scan->queue_end = &folder->next;
}

/* The target of a link that is called .env holds what that name says. */
static void follow_link(struct scan *scan, const char *path, enum content_kind content)
{
    const char *target = resolve_links(&scan->arena, "", span_of(path), NULL);

    if (!target)
        return;
    if (!is_within_any(target, scan->inspector->roots))
        report(scan, "outward_link", path);
    else if (!S_ISDIR(type_at(target)) ||
             (is_credentials_folder(span_of(basename(path))) && !path_within(path, target)))
        add_found(
            &(struct cover_rule){.path = target, .effects = EFFECT_INSPECT, .content = content},
            scan);
}

static enum file_verdict judge(struct scan *scan, const char *path,
                               const struct treatment *treatment)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(buffer_free) struct buffer redacted = {0};
    struct inspected_file file = {.path = path,
                                  .content = treatment->content,
                                  .is_secret_source = treatment->is_secret_source};
    bool is_redactable = file.content != CONTENT_MAYBE_KEY && file.content != CONTENT_CREDENTIALS;

    /* What we cannot read, the sandbox cannot read either. */
    if (!treatment->content || !read_start(path, INSPECTED_SIZE_MAX, &bytes)) {
        scan->arena.failed |= bytes.failed;
        return FILE_AS_IS;
    }
    scan->cost += JUDGING_COST +
                  bytes.len / (is_redactable ? REDACTED_BYTES_PER_COST : SEARCHED_BYTES_PER_COST);
    file.bytes = buffer_span(&bytes);
    return judge_file(scan->inspector, &file, &redacted);
}

static void note_links(struct scan *scan, const char *path)
{
    struct stat status;

    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1)
        report(scan, "linked", path);
}

/* Lists what is hidden. Returns whether git tracks it. */
static bool note_hidden(struct scan *scan, const char *path, mode_t type,
                        const struct scanned_folder *parent)
{
    bool is_topmost = !parent || !parent->treatment.is_hidden;
    bool is_tracked =
        (is_topmost || parent->may_be_tracked) && commit_has_path(&scan->inspector->commits, path);

    if (is_topmost)
        report(scan, "hidden", path);
    if (is_tracked && !S_ISDIR(type))
        report(scan, "blocked", path);
    return is_tracked;
}

static bool lacks_extension(const char *name)
{
    return !strchr(name + (*name == '.'), '.');
}

/* As `ssh-keygen -f deploy` makes one. */
static bool is_unnamed_key(struct scan *scan, const char *path)
{
    CLEANUP(buffer_free) struct buffer start = {0};
    struct stat status;

    if (!lacks_extension(basename(path)))
        return false;
    if ((scan->sniff_cost += COST_PER_SNIFF) > scan->inspector->scan_limit) {
        scan->is_incomplete = true;
        return false;
    }
    return lstat(path, &status) == 0 && status.st_size >= KEY_FILE_SIZE_MIN &&
           status.st_size <= KEY_FILE_SIZE_MAX && read_start(path, KEY_START_LEN, &start) &&
           starts_like_key(buffer_span(&start));
}

/* `parent` is NULL for a path that was not reached through its folder. */
static void visit(struct scan *scan, const char *path, mode_t type,
                  const struct scanned_folder *parent)
{
    struct treatment treatment = treatment_of(scan->rules, path, type, &scan->probe);

    if (S_ISREG(type) && !treatment.content && !treatment.is_hidden && !treatment.is_exposed &&
        !treatment.is_in_git_folder && is_unnamed_key(scan, path))
        treatment.content = CONTENT_MAYBE_KEY;

    bool is_special = treatment.is_shadowed || treatment.content || treatment.is_local_dotenv;

    if (!type || (!S_ISDIR(type) && !is_special))
        return;
    if (S_ISLNK(type) && treatment.content && !treatment.is_hidden)
        follow_link(scan, path, treatment.content);
    if ((S_ISDIR(type) && is_skipped(path, &treatment, parent, scan)) || !first_visit(scan, path))
        return;

    enum file_verdict verdict = treatment.is_hidden ? FILE_HIDDEN
                                : S_ISREG(type)     ? judge(scan, path, &treatment)
                                                    : FILE_AS_IS;
    bool is_tracked = verdict == FILE_HIDDEN && note_hidden(scan, path, type, parent);

    if (verdict == FILE_REDACTED)
        report(scan, "redacted", path);
    if (verdict == FILE_REDACTED && commit_has_path(&scan->inspector->commits, path))
        report(scan, "tracked", path);
    if (verdict == FILE_AS_IS && treatment.is_shadowed &&
        !(parent && parent->treatment.is_shadowed))
        report(scan, "shadowed", path);
    if (S_ISREG(type) && (verdict != FILE_AS_IS || treatment.is_shadowed))
        note_links(scan, path);
    if (S_ISDIR(type))
        queue_folder(scan, path, treatment, is_tracked);
}

/* Whether only their own names can make the files in the folder special. This spares nearly all
 * files the full treatment_of(). Those with a rule of their own are visited at the end. */
static bool has_only_plain_files(const struct scanned_folder *folder)
{
    const struct treatment *treatment = &folder->treatment;

    return !treatment->is_shadowed && !treatment->content && !treatment->is_in_git_folder;
}

/* The patterns that could cover something in the folder. */
static const char **live_patterns(const struct scan *scan, const char *folder, struct arena *arena)
{
    const char **patterns = NULL;

    for (const struct cover_rule *rule = scan->rules->patterns; rule; rule = rule->next)
        if (rule->effects != EFFECT_EXPOSE && path_pattern_match(rule->path, folder).progress)
            texts_add(arena, &patterns, rule->path);
    return patterns;
}

static bool matches_any(const char *const *patterns, const char *path)
{
    TEXTS_FOREACH (pattern, patterns)
        if (path_pattern_match(pattern, path).matches)
            return true;
    return false;
}

static struct result scan_folder(struct scan *scan, const struct scanned_folder *folder,
                                 struct error *err)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    CLEANUP(buffer_free) struct buffer path = {0};
    const char *prefix = strcmp(folder->path, "/") == 0 ? "" : folder->path;
    struct span folder_name = span_of(basename(folder->path));
    const char **patterns = live_patterns(scan, folder->path, &scratch);
    bool is_plain = has_only_plain_files(folder);

    scan->cost += FOLDER_COST;
    if (!folder->treatment.is_hidden && (type_at(arena_printf(&scratch, "%s/.git", prefix)) ||
                                         is_git_folder(span_of(prefix), &scan->probe)))
        TRY(study(scan, prefix, err));

    DIR *entries = opendir(folder->path);

    if (!entries)
        return RESULT_OK;
    buffer_printf(&path, "%s/", prefix);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        struct span name = span_of(entry->d_name);

        if (span_is(name, ".") || span_is(name, ".."))
            continue;
        /* A folder that was begun is finished, unless it alone is beyond reason. */
        if (++scan->cost > scan->inspector->scan_limit + FOLDER_OVERRUN_MAX) {
            scan->is_incomplete = true;
            break;
        }
        path.len = path.failed ? 0 : strlen(prefix) + 1;
        buffer_add(&path, name);
        if (path.len >= PATH_MAX ||
            (is_plain && entry->d_type == DT_REG && !usual_content(folder_name, name) &&
             !is_side_file(name) && !matches_any(patterns, buffer_text(&path)) &&
             !is_unnamed_key(scan, buffer_text(&path))))
            continue;
        visit(scan, buffer_text(&path),
              entry->d_type == DT_UNKNOWN ? type_at(buffer_text(&path)) : DTTOIF(entry->d_type),
              folder);
    }
    closedir(entries);
    return path.failed || scratch.failed ? error_no_memory(err) : RESULT_OK;
}

static struct result scan_queue(struct scan *scan, struct error *err)
{
    for (; scan->queue; scan->queue = scan->queue->next) {
        if (scan->cost > scan->inspector->scan_limit) {
            scan->is_incomplete = true;
            break;
        }
        TRY(scan_folder(scan, scan->queue, err));
    }
    scan->queue = NULL;
    scan->queue_end = &scan->queue;
    return RESULT_OK;
}

struct ruled_paths {
    struct arena *arena;
    const char **paths;
};

static void list_ruled_path(void *value, void *context)
{
    const struct cover_rule *rule = value;
    struct ruled_paths *list = context;

    if (rule->effects & ~(unsigned)(EFFECT_LEADS_TO_RULE | EFFECT_CALLED_BY_HOOK | EFFECT_EXPOSE))
        texts_add(list->arena, &list->paths, rule->path);
}

/* A rule may have been found only after its path was passed, or be for a path that was skipped. */
static struct result scan_ruled_paths(struct scan *scan, struct error *err)
{
    struct ruled_paths ruled = {.arena = &scan->arena};

    table_each(&scan->rules->paths, list_ruled_path, &ruled);
    TEXTS_FOREACH (path, ruled.paths) {
        struct scanned_folder parent = {
            .treatment =
                treatment_of(scan->rules, folder_of(&scan->arena, path), S_IFDIR, &scan->probe)};

        if (is_within_any(path, scan->inspector->roots))
            visit(scan, path, type_at(path), &parent);
    }
    return scan_queue(scan, err);
}

struct result scan_roots(struct inspector *inspector, struct cover_rules *rules,
                         struct buffer *reply, struct error *err)
{
    CLEANUP(scan_free)
    struct scan scan = {.inspector = inspector,
                        .rules = rules,
                        .probe = {.has = probe_once, .context = &scan},
                        .queue_end = &scan.queue,
                        .reply = reply};

    TRY(study(&scan, NULL, err));
    TEXTS_FOREACH (root, inspector->roots)
        visit(&scan, root, type_at(root), NULL);
    TRY(scan_queue(&scan, err));
    TRY(scan_ruled_paths(&scan, err));
    cover_rules_encode(reply, &scan.found);
    nv_add_number(reply, "is_incomplete", scan.is_incomplete);
    nv_add_number(reply, "lacks_libgit2", inspector->commits.lacks_libgit2);
    return scan.arena.failed || rules->arena.failed ? error_no_memory(err) : RESULT_OK;
}
