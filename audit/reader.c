#include "audit/reader.h"

#include <dirent.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/stat.h>

#include "audit/line.h"
#include "audit/log.h"
#include "base/folders.h"
#include "base/text.h"
#include "base/texts.h"

DEFINE_OWNED(FILE, fclose)
DEFINE_OWNED(DIR, closedir)

struct found_log {
    const char *path;
    const char *run; /* for a link: the one run in that file that it stands for */
    struct timespec changed;
};

static void show_record(const json_t *record, const struct show_options *options)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    if (options->json) {
        json_dumpf(record, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
        return;
    }
    line_describe(record, &line);
    puts(buffer_text(&line));
}

static struct result show_file(const char *path, const char *run,
                               const struct show_options *options, struct error *err)
{
    OWNED(fclose) FILE *file = fopen(path, "re");
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    size_t records = 0;

    if (!file) {
        error_errno(err, "cannot read %s", path);
        return error_usage(err, "%s", err->text);
    }
    for (unsigned number = 1; getline(&line, &size, file) >= 0; number++) {
        bool has_mark = number == 1 && strncmp(line, "\xef\xbb\xbf", 3) == 0;
        json_auto_t *record = json_loads(line + (has_mark ? 3 : 0), 0, NULL);
        json_int_t version = json_integer_value(json_object_get(record, "v"));
        const char *its_run = json_string_value(json_object_get(record, "run"));

        if (version > 1)
            return error_at(err, path, number, 1,
                            "this record has format version %lld; read it "
                            "with a newer keyweir",
                            (long long)version);
        if (version == 1 && (!run || span_is(span_of(its_run), run)))
            show_record(record, options);
        if (version == 1 || line[strspn(line, " \r\n")] == '\0')
            records++;
        else if (records || strncmp(line, "{\"v\":", 5) == 0)
            notice("%s:%u: skipped a line that is not a whole record", path, number);
        else
            return error_at(err, path, number, 1,
                            "this is not an audit log, which is JSON Lines "
                            "in UTF-8; name the file that keyweir wrote");
    }
    return ferror(file) ? error_errno(err, "cannot read %s", path) : RESULT_OK;
}

static int by_age(const void *a, const void *b)
{
    struct timespec first = ((const struct found_log *)a)->changed;
    struct timespec second = ((const struct found_log *)b)->changed;

    if (first.tv_sec != second.tv_sec)
        return first.tv_sec < second.tv_sec ? -1 : 1;
    return (first.tv_nsec > second.tv_nsec) - (first.tv_nsec < second.tv_nsec);
}

static struct result show_folder(const char *folder, bool latest_only,
                                 const struct show_options *options, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer list = {0};
    OWNED(closedir) DIR *entries = opendir(folder);

    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        struct span name = span_of(entry->d_name);
        struct found_log found = {arena_printf(&arena, "%s/%s", folder, entry->d_name)};
        struct stat status;

        if (span_ends_with(name, SPAN(LINK_ENDING)))
            found.run = arena_string(&arena, span_first(name, name.len - strlen(LINK_ENDING)));
        if ((!found.run && !span_ends_with(name, SPAN(LOG_ENDING))) ||
            stat(found.path, &status) < 0 || !S_ISREG(status.st_mode) ||
            lstat(found.path, &status) < 0)
            continue;
        found.changed = status.st_mtim;
        buffer_add(&list, span_bytes(&found, sizeof found));
    }

    struct found_log *logs = (struct found_log *)list.data;
    size_t count = list.len / sizeof *logs;

    if (count == 0)
        return error_usage(err, "there is no audit log in %s; run a sandbox first, or name a file",
                           folder);
    qsort(logs, count, sizeof *logs, by_age);
    for (size_t i = latest_only ? count - 1 : 0; i < count; i++)
        TRY(show_file(logs[i].path, logs[i].run, options, err));
    return RESULT_OK;
}

static struct result show_named(const char *name, const char *logs,
                                const struct show_options *options, struct error *err)
{
    struct stat status;
    struct path path;

    if (stat(name, &status) == 0)
        return S_ISDIR(status.st_mode) ? show_folder(name, false, options, err)
                                       : show_file(name, NULL, options, err);
    TRY(path_format(&path, err, "%s/%s" LINK_ENDING, logs, name));
    if (access(path.text, F_OK) < 0)
        TRY(path_format(&path, err, "%s/%s" LOG_ENDING, logs, name));
    if (access(path.text, F_OK) < 0)
        return error_usage(err, "'%s' is no file, folder or ID of a run in %s", name, logs);
    return show_file(path.text, name, options, err);
}

struct result audit_show(const char *const *names, const struct show_options *options,
                         struct error *err)
{
    struct path logs;

    TRY(folder_path(FOLDER_STATE, LOGS_FOLDER, &logs, err));
    if (!names[0])
        return show_folder(logs.text, !options->all, options, err);
    TEXTS_FOREACH (name, names)
        TRY(show_named(name, logs.text, options, err));
    return RESULT_OK;
}
