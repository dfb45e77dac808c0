#include "vm-launcher/files/tree/recorder.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/texts.h"
#include "policy/covers/usual_names.h"
#include "vm-launcher/files/tree/report_queue.h"

#define HASHED_SIZE_MAX (4ULL << 30)

enum {
    TALLIES_MAX = 32,
    TALLY_EVERY_MS = 5000,
    MS_PER_S = 1000,
};

enum allowance_kind {
    ALLOWANCE_ORDINARY,
    ALLOWANCE_BULK,
    ALLOWANCE_RUN_BY_TOOLS,
    ALLOWANCE_READS,
    ALLOWANCE_COUNT
};

/* How many changes get a record of their own. */
static const struct {
    unsigned at_once;
    unsigned each_second;
} allowances[ALLOWANCE_COUNT] = {
    [ALLOWANCE_ORDINARY] = {.at_once = 1000, .each_second = 10},
    [ALLOWANCE_BULK] = {.at_once = 50, .each_second = 1},
    [ALLOWANCE_RUN_BY_TOOLS] = {.at_once = 200, .each_second = 1},
    [ALLOWANCE_READS] = {.at_once = 200, .each_second = 1},
};

struct recorder {
    struct report_queue queue;
    uint64_t spent_until_ms[ALLOWANCE_COUNT];
    struct share_report *tallies[TALLIES_MAX];
    size_t tally_count;
    uint64_t tallies_due_ms;
};

struct recorder *recorder_new(int socket)
{
    struct recorder *recorder = calloc(1, sizeof *recorder);

    if (recorder)
        report_queue_open(&recorder->queue, socket);
    return recorder;
}

static void send_tallies(struct file_tree *tree)
{
    struct recorder *recorder = tree->recorder;

    for (size_t i = 0; i < recorder->tally_count; i++) {
        report_queue_add(&tree->recorder->queue, recorder->tallies[i], -1);
        free(recorder->tallies[i]);
    }
    recorder->tally_count = 0;
}

/* Makes the tally's path the folder that both lie in. */
static void widen(char *folder, const char *path)
{
    size_t len = 0;

    for (size_t i = 0; folder[i] == path[i] || (!folder[i] && path[i] == '/'); i++) {
        if (path[i] == '/')
            len = i;
        if (!folder[i])
            break;
    }
    folder[len] = folder[len + 1] = '\0';
}

/* Changes are counted together if they are of one kind, and lie in the same top or bulk folder. */
static void tally(struct file_tree *tree, const struct share_report *change, size_t group_len)
{
    struct recorder *recorder = tree->recorder;
    struct share_report *found = NULL;

    for (size_t i = 0; i < recorder->tally_count; i++) {
        struct share_report *other = recorder->tallies[i];
        bool is_same_group = strncmp(other->paths, change->paths, group_len) == 0 &&
                             strchr("/", other->paths[group_len]);

        if (other->kind == change->kind && other->volume == change->volume &&
            other->flags == (change->flags | REPORT_HAS_SIZE) &&
            (is_same_group || (!found && recorder->tally_count >= TALLIES_MAX / 2)))
            found = other;
    }
    if (!found) {
        if (recorder->tally_count == TALLIES_MAX)
            send_tallies(tree);
        if (!(found = malloc(sizeof *found)))
            report_give_up("out of memory");
        memcpy(found, change, report_len(change));
        found->flags |= REPORT_HAS_SIZE;
        found->size = 0;
        if (recorder->tally_count == 0)
            recorder->tallies_due_ms = clock_ms() + TALLY_EVERY_MS;
        recorder->tallies[recorder->tally_count++] = found;
    }
    widen(found->paths, change->paths);
    found->files++;
    found->size += change->size;
}

/* The length of the path up to the end of a folder that programs fill, or 0. */
static size_t bulk_folder_len(const char *path)
{
    static const char *const names[] = {"node_modules", ".git",        ".venv",  "site-packages",
                                        "__pycache__",  ".pnpm-store", ".yarn",  ".cache",
                                        ".next",        ".gradle",     "target", NULL};

    for (struct span rest = span_of(path); rest.len;) {
        struct span name = span_split(&rest, '/');

        if (rest.len && texts_contain(names, name))
            return (size_t)(name.data - path) + name.len;
    }
    return 0;
}

static bool may_record(struct recorder *recorder, enum allowance_kind kind)
{
    uint64_t now = clock_ms();
    uint64_t cost_ms = MS_PER_S / allowances[kind].each_second;
    uint64_t *spent_until = &recorder->spent_until_ms[kind];

    *spent_until = *spent_until > now ? *spent_until : now;
    if (*spent_until + cost_ms > now + allowances[kind].at_once * cost_ms)
        return false;
    *spent_until += cost_ms;
    return true;
}

static const char *within_volume(const char *path)
{
    return path ? strchrnul(path, '/') : "";
}

struct host_path {
    char text[2 * PATH_MAX];
};

static struct host_path host_path_of(const struct file_tree *tree, size_t volume, const char *path)
{
    struct host_path host;

    snprintf(host.text, sizeof host.text, "%s%s", tree->setup.plan->volumes[volume].source,
             within_volume(path));
    return host;
}

bool is_run_at(const struct file_tree *tree, size_t volume, const char *path)
{
    struct host_path host = host_path_of(tree, volume, path);
    const struct cover_rule *rule = cover_rules_find(&tree->setup.plan->rules, span_of(host.text));

    return (rule && rule->effects & EFFECT_CALLED_BY_HOOK) || is_run_by_tools(host.text);
}

/* What lies in a package is not named, so a folder that leaves one may bring anything along. */
static bool may_bring_tools_files(const struct file_tree *tree,
                                  const struct recorded_change *change)
{
    struct host_path host = host_path_of(tree, change->volume, change->path);

    return may_hold_tools_files(host.text) ||
           (change->old_path && lies_in_package(change->old_path) && !lies_in_package(host.text));
}

static bool changes_what_tools_run(const struct file_tree *tree,
                                   const struct recorded_change *change)
{
    if (change->is_shadowed || change->action == REPORT_READ || change->action == REPORT_DELETE)
        return false;
    return !change->path || is_run_at(tree, change->volume, change->path) ||
           (change->may_hold_files && may_bring_tools_files(tree, change));
}

/* Returns false if the change is only counted. */
static bool begin_report(struct file_tree *tree, const struct recorded_change *change,
                         const struct statx *status, struct share_report *report)
{
    bool is_run = changes_what_tools_run(tree, change);
    bool has_size = status && !S_ISDIR(status->stx_mode);

    memset(report, 0, SHARE_REPORT_HEAD_SIZE);
    report->kind = change->action;
    report->volume = change->volume;
    report->size = has_size ? status->stx_size : 0;
    report->flags = (has_size ? REPORT_HAS_SIZE : 0) |
                    (change->is_shadowed ? REPORT_IS_SHADOWED : 0) |
                    (is_run ? REPORT_IS_RUN_BY_TOOLS : 0);
    stpcpy(stpcpy(report->paths, within_volume(change->path)) + 1, within_volume(change->old_path));

    size_t bulk_len = bulk_folder_len(report->paths);
    enum allowance_kind kind = change->action == REPORT_READ ? ALLOWANCE_READS
                               : is_run                      ? ALLOWANCE_RUN_BY_TOOLS
                               : bulk_len                    ? ALLOWANCE_BULK
                                                             : ALLOWANCE_ORDINARY;
    const char *top_end = *report->paths ? strchr(report->paths + 1, '/') : NULL;

    if (may_record(tree->recorder, kind))
        return true;
    tally(tree, report, bulk_len ? bulk_len : top_end ? (size_t)(top_end - report->paths) : 0);
    return false;
}

void record_change(struct file_tree *tree, const struct recorded_change *change, int fd)
{
    struct share_report report;
    struct statx status;
    bool has_file = fd >= 0 && status_at(fd, "", &status) == 0;

    if (begin_report(tree, change, has_file ? &status : NULL, &report))
        report_queue_add(&tree->recorder->queue, &report,
                         has_file && report.size <= HASHED_SIZE_MAX ? fd : -1);
}

/* `fd` is the place's file or link, or -1. */
static void submit_with_hash(struct file_tree *tree, struct share_report *report, mode_t type,
                             int fd)
{
    char target[PATH_MAX];
    ssize_t len = S_ISLNK(type) ? readlinkat(fd, "", target, sizeof target) : -1;
    AUTO_CLOSE int content =
        S_ISREG(type) && fd >= 0 && report->size <= HASHED_SIZE_MAX ? reopen(fd, O_RDONLY) : -1;

    if (len >= 0) {
        report->hash = sha256_of(span_bytes(target, (size_t)len));
        report->flags |= REPORT_HAS_HASH;
    }
    report_queue_add(&tree->recorder->queue, report, content < 0 ? -1 : content);
}

void record_place(struct file_tree *tree, enum share_report_kind action, const struct place *place,
                  const char *old_path)
{
    mode_t type = place_type(place);
    const struct recorded_change change = {.action = action,
                                           .volume = place->volume,
                                           .path = place->path,
                                           .old_path = old_path,
                                           .is_shadowed =
                                               type && place_is_shadowed(tree, place, type),
                                           .may_hold_files = S_ISDIR(type) || S_ISLNK(type)};
    struct share_report report;

    if (!begin_report(tree, &change, type ? &place->status : NULL, &report))
        return;

    AUTO_CLOSE int fd = place_open(tree, place, O_PATH);

    submit_with_hash(tree, &report, type, fd);
}

void doomed_file_open(struct file_tree *tree, const struct place *place, struct doomed_file *doomed)
{
    *doomed = (struct doomed_file){.place = place,
                                   .is_shadowed = place_is_shadowed(tree, place, place_type(place)),
                                   .fd = place_open(tree, place, O_PATH)};
}

void record_removal(struct file_tree *tree, const struct doomed_file *doomed)
{
    const struct place *place = doomed->place;
    const struct recorded_change change = {.action = REPORT_DELETE,
                                           .volume = place->volume,
                                           .path = place->path,
                                           .is_shadowed = doomed->is_shadowed};
    struct share_report report;

    if (begin_report(tree, &change, &place->status, &report))
        submit_with_hash(tree, &report, place_type(place), doomed->fd);
}

void doomed_file_close(struct doomed_file *doomed)
{
    fd_close(&doomed->fd);
}

void report_event(struct file_tree *tree, enum share_report_kind kind)
{
    report_queue_add(&tree->recorder->queue, &(struct share_report){.kind = kind}, -1);
}

int recorder_work(struct file_tree *tree, uint64_t busy_ms)
{
    struct recorder *recorder = tree->recorder;
    uint64_t now = clock_ms();

    if (recorder->tally_count && now >= recorder->tallies_due_ms)
        send_tallies(tree);

    int timeout_ms = report_queue_work(&recorder->queue, busy_ms);

    return timeout_ms < 0 && recorder->tally_count ? (int)(recorder->tallies_due_ms - now)
                                                   : timeout_ms;
}

void recorder_free(struct file_tree *tree)
{
    if (!tree->recorder)
        return;
    send_tallies(tree);
    report_queue_flush(&tree->recorder->queue);
    free(MOVE(tree->recorder));
}
