/* Finds logs in the state folders, and the parts of a rotated log. */
#include "audit/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "audit/sink_progress.h"
#include "base/folders.h"

DEFINE_OWNED(DIR, closedir)

struct found_log {
    struct log_source source;
    struct timespec changed;
};

struct result log_part_path(const char *log, unsigned part, struct path *path, struct error *err)
{
    return path_format(path, err, "%s" PART_ENDING "%u", log, part);
}

bool log_has_part(const char *log, unsigned part)
{
    struct path path;
    struct error ignored;

    return !result_failed(log_part_path(log, part, &path, &ignored)) &&
           access(path.text, F_OK) == 0;
}

/* The number in a part's file name, or 0 if `name` is not that of a part. Sets `log` to the name
 * of the whole log. */
static unsigned part_number(const char *name, struct span *log)
{
    const char *dot = strrchr(name, '.');
    uint64_t number = 0;

    if (!span_starts_with(span_of(dot), SPAN(PART_ENDING)) ||
        !span_to_number(span_of(dot + strlen(PART_ENDING)), INT32_MAX, &number))
        return 0;
    *log = span_bytes(name, (size_t)(dot - name));
    return (unsigned)number;
}

unsigned log_part_after(const char *log, unsigned part)
{
    const char *slash = strrchr(log, '/');
    struct path folder;
    struct error ignored;
    unsigned lowest = 0;

    if (log_has_part(log, part + 1))
        return part + 1;
    if (result_failed(
            path_format(&folder, &ignored, "%.*s.", slash ? (int)(slash - log) + 1 : 0, log)))
        return 0;

    OWNED(closedir) DIR *entries = opendir(folder.text);

    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        struct span owner;
        unsigned number = part_number(entry->d_name, &owner);

        if (number > part && (!lowest || number < lowest) &&
            span_is(owner, slash ? slash + 1 : log))
            lowest = number;
    }
    return lowest;
}

unsigned log_current_part(const char *log)
{
    unsigned last = 0;

    for (unsigned next; (next = log_part_after(log, last));)
        last = next;
    return last + 1;
}

static int by_age(const void *a, const void *b)
{
    struct timespec first = ((const struct found_log *)a)->changed;
    struct timespec second = ((const struct found_log *)b)->changed;

    if (first.tv_sec != second.tv_sec)
        return first.tv_sec < second.tv_sec ? -1 : 1;
    return (first.tv_nsec > second.tv_nsec) - (first.tv_nsec < second.tv_nsec);
}

static const char *without_ending(const char *name, const char *ending, struct arena *arena)
{
    return span_ends_with(span_of(name), span_of(ending))
               ? arena_printf(arena, "%.*s", (int)(strlen(name) - strlen(ending)), name)
               : NULL;
}

static void list_logs(const char *folder, struct arena *arena, struct buffer *list)
{
    TEXTS_FOREACH (name, folder_list(arena, folder)) {
        struct found_log found = {.source = {.path = arena_printf(arena, "%s/%s", folder, name),
                                             .run = without_ending(name, LINK_ENDING, arena)}};
        struct stat status;

        if ((!found.source.run && !span_ends_with(span_of(name), SPAN(LOG_ENDING))) ||
            stat(found.source.path, &status) < 0 || !S_ISREG(status.st_mode) ||
            lstat(found.source.path, &status) < 0)
            continue;
        found.changed = status.st_mtim;
        buffer_add(list, span_bytes(&found, sizeof found));
    }
}

const char **state_folders(struct arena *arena, const char *ending)
{
    const char **folders = NULL;
    struct error ignored;
    struct path state;

    if (result_failed(folder_path(FOLDER_STATE, "", &state, &ignored)))
        return NULL;
    texts_add(arena, &folders, arena_printf(arena, "%s%s", state.text, ending));
    TEXTS_FOREACH (tenant,
                   folder_list(arena, arena_printf(arena, "%s/" TENANTS_FOLDER, state.text)))
        texts_add(arena, &folders,
                  arena_printf(arena, "%s/" TENANTS_FOLDER "/%s%s", state.text, tenant, ending));
    return folders;
}

static const char **log_folders(struct arena *arena)
{
    return state_folders(arena, "/" LOGS_FOLDER);
}

enum which_logs {
    LATEST_LOG,
    ALL_LOGS,
};

static struct result add_folders(const char *const *folders, enum which_logs which,
                                 struct arena *arena, struct buffer *sources, struct error *err)
{
    CLEANUP(buffer_free) struct buffer list = {0};

    TEXTS_FOREACH (folder, folders)
        list_logs(folder, arena, &list);

    struct found_log *logs = (struct found_log *)list.data;
    size_t count = list.len / sizeof *logs;

    if (count == 0)
        return error_usage(err, "there is no audit log in %s; run a sandbox first, or name a file",
                           folders ? folders[0] : "the state folder");
    qsort(logs, count, sizeof *logs, by_age);
    for (size_t i = which == LATEST_LOG ? count - 1 : 0; i < count; i++)
        buffer_add(sources, span_bytes(&logs[i].source, sizeof logs[i].source));
    return RESULT_OK;
}

static struct result add_named(const char *name, struct arena *arena, struct buffer *sources,
                               struct error *err)
{
    static const char *const endings[] = {LINK_ENDING, LOG_ENDING, NULL};
    struct log_source source = {.path = name};
    size_t before = sources->len;
    struct stat status;
    struct span whole;

    if (part_number(name, &whole) &&
        access(arena_printf(arena, "%.*s", SPAN_FORMAT(whole)), F_OK) == 0)
        source.path = arena_printf(arena, "%.*s", SPAN_FORMAT(whole));
    for (size_t i = 0; i < before / sizeof source; i++)
        if (strcmp(((struct log_source *)sources->data)[i].path, source.path) == 0)
            return RESULT_OK;
    if (stat(name, &status) == 0) {
        if (S_ISDIR(status.st_mode))
            return add_folders((const char *[]){name, NULL}, ALL_LOGS, arena, sources, err);
        buffer_add(sources, span_bytes(&source, sizeof source));
        return RESULT_OK;
    }
    TEXTS_FOREACH (folder, log_folders(arena))
        TEXTS_FOREACH (ending, endings) {
            source = (struct log_source){
                .path = arena_printf(arena, "%s/%s%s", folder, name, ending), .run = name};
            if (access(source.path, F_OK) == 0) {
                buffer_add(sources, span_bytes(&source, sizeof source));
                break;
            }
        }
    return sources->len > before ? RESULT_OK
                                 : error_usage(err, "'%s' is no file, folder or ID of a run", name);
}

struct result logs_find(const char *const *names, bool all, struct arena *arena,
                        struct log_sources *sources, struct error *err)
{
    CLEANUP(buffer_free) struct buffer list = {0};

    if (texts_count(names) == 0)
        TRY(add_folders(log_folders(arena), all ? ALL_LOGS : LATEST_LOG, arena, &list, err));
    TEXTS_FOREACH (name, names)
        TRY(add_named(name, arena, &list, err));
    *sources = (struct log_sources){.items = arena_alloc(arena, list.len + 1),
                                    .count = list.len / sizeof *sources->items};
    if (list.failed || !list.data || !sources->items)
        return error_no_memory(err);
    memcpy(sources->items, list.data, list.len);
    return RESULT_OK;
}

const char *log_expected_run(const struct log_source *source, struct arena *arena)
{
    TEXTS_FOREACH (folder, source->run ? NULL : log_folders(arena))
        if (path_within(source->path, folder))
            return without_ending(path_within(source->path, folder) + 1, LOG_ENDING, arena);
    return source->run;
}

const char *log_file_of(const struct log_source *source, struct arena *arena)
{
    AUTO_FREE char *real = span_ends_with(span_of(source->path), SPAN(LINK_ENDING))
                               ? realpath(source->path, NULL)
                               : NULL;

    return real ? arena_printf(arena, "%s", real) : source->path;
}

const char **logs_files(const struct log_sources *sources, struct arena *arena)
{
    const char **files = NULL;

    for (size_t i = 0; i < sources->count; i++) {
        const char *file = log_file_of(&sources->items[i], arena);

        if (file == sources->items[i].path || !texts_contain(files, span_of(file)))
            texts_add(arena, &files, file);
    }
    return files;
}

static void expire_log(const char *log, const struct audit_config *config, struct arena *arena)
{
    AUTO_CLOSE int fd = open(log, O_RDONLY | O_CLOEXEC);

    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return;
    TEXTS_FOREACH (sink, config->sinks)
        if (!progress_is_complete(log, sink))
            return;
    TEXTS_FOREACH (sink, config->sinks)
        progress_forget(log, sink);
    for (unsigned part = log_current_part(log); --part;)
        unlink(arena_printf(arena, "%s" PART_ENDING "%u", log, part));
    unlink(arena_printf(arena, "%s" OUTPUT_ENDING, without_ending(log, LOG_ENDING, arena)));
    unlink(arena_printf(arena, "%.*s/../" ORIGINS_FOLDER "%s", (int)(strrchr(log, '/') - log), log,
                        without_ending(strrchr(log, '/'), LOG_ENDING, arena)));
    unlink(log);
}

void logs_expire(const struct audit_config *config)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer list = {0};

    TEXTS_FOREACH (folder, config->retain_s ? log_folders(&arena) : NULL)
        list_logs(folder, &arena, &list);
    for (size_t i = 0; i < list.len / sizeof(struct found_log); i++) {
        const struct found_log *found = (struct found_log *)list.data + i;

        if (!found->source.run && found->changed.tv_sec < time(NULL) - config->retain_s)
            expire_log(found->source.path, config, &arena);
    }
}
