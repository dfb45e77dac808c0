/* Reads the logs that a query names, filters their records, and follows them as they grow. */
#include "audit/reading/query.h"

#include <stdio.h>
#include <sys/stat.h>

#include "audit/line_format.h"
#include "audit/lines.h"
#include "audit/reading/moment.h"
#include "audit/store.h"
#include "base/file.h"
#include "base/name.h"

#define TIME_FIELD SPAN("\"time\":\"")
#define TIME_SIZE sizeof "2000-01-01T00:00:00"

enum {
    FOLLOW_INTERVAL_US = 100000,
    RESCAN_EVERY_TURNS = 10,
    HEAD_SIZE = 80,
    DAY_S = 86400,
    SKIPS_SHOWN_MAX = 3,
};

/* One log, as far as it has been read. */
struct log_reader {
    struct log_lines lines;
    const char *run;
    json_t *start;
    bool has_records;
    bool looks_like_log; /* some line starts as a record does */
    uint64_t skipped;
    bool is_closed; /* its latest record is a final seal */
    struct stat last_status;
};

struct log_search {
    struct arena arena;
    const struct log_query *query;
    entry_visitor *visit;
    void *context;
    char since[TIME_SIZE]; /* in the log's own form, which sorts as text; or empty */
    char before[TIME_SIZE];
    const char **hosts; /* canonical; a wildcard without its star */
    /* A line is parsed only if it holds one text of each of these lists. */
    const char **needles[5];
    struct table readers;
    struct buffer order; /* pointers to the readers, in the order of their logs */
};

static void reader_free(void *value)
{
    struct log_reader *reader = value;

    log_lines_close(&reader->lines);
    json_decref(reader->start);
}

static void search_free(struct log_search *search)
{
    table_clear(&search->readers, reader_free);
    buffer_free(&search->order);
    arena_free(&search->arena);
}

static struct result set_period(struct log_search *search, const char *since, const char *until,
                                struct error *err)
{
    struct moment first = {0};
    struct moment last;

    if (since) {
        TRY(moment_parse(since, time(NULL), &first, err));
        strftime(search->since, TIME_SIZE, "%FT%T", gmtime_r(&first.first, &(struct tm){0}));
    }
    if (!until)
        return RESULT_OK;
    TRY(moment_parse(until, time(NULL), &last, err));
    /* At noon, '--since 09:00 --until 17:00' would end yesterday. It means today's 17:00. */
    if (last.end <= first.first && last.is_daily)
        TRY(moment_parse(until, first.first + DAY_S - 1, &last, err));
    if (last.end <= first.first)
        return error_usage(err, "--until is before --since; swap them");
    strftime(search->before, TIME_SIZE, "%FT%T", gmtime_r(&last.end, &(struct tm){0}));
    return RESULT_OK;
}

static struct result check_choices(const char *const *words, const char *option, const char *known,
                                   struct arena *arena, struct error *err)
{
    TEXTS_FOREACH (word, words)
        if (strchr(word, ' ') ||
            !strstr(arena_printf(arena, " %s ", known), arena_printf(arena, " %s ", word)))
            return error_usage(err, "--%s takes one of: %s", option, known);
    return RESULT_OK;
}

static struct result add_host(struct log_search *search, const char *text, struct error *err)
{
    bool is_wildcard = span_starts_with(span_of(text), SPAN("*."));
    struct address address;
    char name[NAME_SIZE];

    if (address_parse(span_of(text), &address))
        span_to_string(span_of(address_text(address).text), name, sizeof name);
    else if (result_failed(name_canonical(span_after(span_of(text), is_wildcard ? 2 : 0), name)))
        return error_usage(err, "--host takes a name, *.DOMAIN or an address");
    texts_add(&search->arena, &search->hosts,
              arena_printf(&search->arena, "%s%s", is_wildcard ? "." : "", name));
    return RESULT_OK;
}

/* The texts as they appear in a line of JSON. NULL if JSON would escape a byte of one. */
static const char **as_json_needles(const char *const *texts, struct arena *arena)
{
    const char **needles = NULL;

    TEXTS_FOREACH (text, texts) {
        for (const char *at = text; *at; at++)
            if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
                return NULL;
        texts_add(arena, &needles, arena_printf(arena, "%s%s\"", text[0] == '.' ? "" : "\"", text));
    }
    return needles;
}

static struct result prepare(struct log_search *search, struct error *err)
{
    const struct log_query *query = search->query;
    struct arena *arena = &search->arena;

    if (query->at && (query->since || query->until))
        return error_usage(err, "give --at, or --since and --until");
    TRY(set_period(search, query->at ? query->at : query->since,
                   query->at ? query->at : query->until, err));
    TRY(check_choices(query->verdicts, "verdict", "allow deny observe", arena, err));
    TRY(check_choices(
        query->events, "event",
        "start stop dns connect close http packet secret llm exec file policy finding seal", arena,
        err));
    TEXTS_FOREACH (label, query->labels)
        if (!strchr(label, '='))
            return error_usage(err, "write the label '%s' as KEY=VALUE", label);
    TEXTS_FOREACH (host, query->hosts)
        TRY(add_host(search, host, err));

    const char **lists[COUNT_OF(search->needles)] = {search->hosts, query->secrets, query->verdicts,
                                                     query->events, query->sandboxes};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        search->needles[i] = as_json_needles(lists[i], arena);
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

static bool is_in_period(const struct log_search *search, struct span time)
{
    time = span_first(time, TIME_SIZE - 1);
    return span_compare(time, span_of(search->since)) >= 0 &&
           (!*search->before || span_compare(time, span_of(search->before)) < 0);
}

static bool has_labels(const struct log_search *search, const json_t *start)
{
    TEXTS_FOREACH (label, search->query->labels) {
        size_t len = strcspn(label, "=");
        const char *value =
            json_string_value(json_object_getn(json_object_get(start, "labels"), label, len));

        if (!value || strcmp(value, label + len + 1) != 0)
            return false;
    }
    return true;
}

static bool contains_one_of(struct span line, const char *const *needles)
{
    TEXTS_FOREACH (needle, needles)
        if (span_find(line, span_of(needle)))
            return true;
    return !needles;
}

/* Parsing is most of the cost, and most lines can be ruled out by their bytes. */
static bool cannot_match(const struct log_search *search, const struct log_reader *reader,
                         struct span line)
{
    const char *time = span_find(span_first(line, HEAD_SIZE), TIME_FIELD);
    bool may_match = has_labels(search, reader->start);

    if (!span_starts_with(line, SPAN(RECORD_START)) || !span_ends_with(line, SPAN("\"}")) ||
        !time || search->query->follow)
        return false;
    may_match &=
        is_in_period(search, span_after(line, (size_t)(time - line.data) + TIME_FIELD.len));
    for (size_t i = 0; may_match && i < COUNT_OF(search->needles); i++)
        may_match = contains_one_of(line, search->needles[i]);
    if (may_match && reader->run)
        may_match = span_find(line, span_of(reader->run));
    return !may_match && !span_starts_with(line, SPAN(FIRST_RECORD_START));
}

/* The field, or one item of it, is in `wanted`. A NULL list matches every record. */
static bool field_is_one_of(const char *const *wanted, const struct entry *entry, const char *key)
{
    const json_t *value = json_object_get(entry->record, key);

    for (size_t i = 0; i < json_array_size(value); i++)
        if (texts_contain(wanted, span_of(json_string_value(json_array_get(value, i)))))
            return true;
    return !wanted ||
           (json_is_string(value) && texts_contain(wanted, span_of(json_string_value(value))));
}

static bool has_host(const struct log_search *search, const struct entry *entry)
{
    TEXTS_FOREACH (host, search->hosts)
        if (host[0] == '.' && span_ends_with(span_of(entry_text(entry, "host")), span_of(host)))
            return true;
    return field_is_one_of(search->hosts, entry, "host") ||
           field_is_one_of(search->hosts, entry, "ip") ||
           field_is_one_of(search->hosts, entry, "answers");
}

static bool matches(const struct log_search *search, const struct entry *entry)
{
    const struct log_query *query = search->query;

    return is_in_period(search, span_of(entry_text(entry, "time"))) &&
           has_labels(search, entry->start) && has_host(search, entry) &&
           (field_is_one_of(query->sandboxes, entry, "sandbox") ||
            field_is_one_of(query->sandboxes, entry, "run")) &&
           field_is_one_of(query->secrets, entry, "secrets") &&
           field_is_one_of(query->verdicts, entry, "verdict") &&
           field_is_one_of(query->events, entry, "event");
}

static struct result skip_line(struct log_reader *reader, struct span line, json_int_t version,
                               struct error *err)
{
    struct path file = log_file_at(reader->lines.log, reader->lines.position);
    unsigned number = (unsigned)reader->lines.position.lines_before;
    struct span rest = line;

    if (version > 1)
        return error_at(err, file.text, number, 1,
                        "this record has format version %lld; read it with a newer keyweir",
                        version);
    if (span_trim(span_split(&rest, '\r')).len == 0)
        return RESULT_OK;
    reader->looks_like_log |= span_starts_with(line, span_first(SPAN(RECORD_START), line.len));
    if (reader->skipped++ < SKIPS_SHOWN_MAX)
        notice("%s:%u: skipped a line that is not a whole record", file.text, number);
    return RESULT_OK;
}

static struct result handle_line(struct log_search *search, struct log_reader *reader,
                                 struct span line, struct error *err)
{
    if (reader->has_records && cannot_match(search, reader, line))
        return RESULT_OK;
    line = span_without_bom(line);

    json_auto_t *record = json_loadb(line.data, line.len, 0, NULL);
    struct entry entry = {.record = record, .start = reader->start, .line = line};

    if (entry_number(&entry, "v") != 1)
        return skip_line(reader, line, entry_number(&entry, "v"), err);
    reader->has_records = true;
    if (entry_has(&entry, "event", "start")) {
        json_decref(reader->start);
        entry.start = reader->start = json_incref(record);
    }
    if (!json_equal(json_object_get(entry.start, "run"), json_object_get(record, "run")))
        entry.start = NULL;
    if (reader->run && !entry_has(&entry, "run", reader->run))
        return RESULT_OK;
    reader->is_closed = entry_is_true(&entry, "final");
    return matches(search, &entry) ? search->visit(&entry, search->context, err) : RESULT_OK;
}

static struct result read_new_lines(struct log_search *search, struct log_reader *reader,
                                    struct error *err)
{
    struct stat now = {0};
    struct span line;

    if (search->query->follow &&
        (stat(reader->lines.log, &now) < 0 ||
         (S_ISREG(now.st_mode) && now.st_ino == reader->last_status.st_ino &&
          now.st_size == reader->last_status.st_size)))
        return RESULT_OK;
    reader->last_status = now;
    do {
        TRY(log_lines_next(&reader->lines, &line, err));
        if (line.data)
            TRY(handle_line(search, reader, line, err));
    } while (line.data);
    if (!search->query->follow && (line = log_lines_rest(&reader->lines)).len) {
        reader->lines.position.lines_before++;
        TRY(handle_line(search, reader, line, err));
    }
    log_lines_close(&reader->lines);
    if (reader->skipped && !reader->has_records && !reader->looks_like_log &&
        search->readers.count == 1)
        return error_usage(err,
                           "%s is not an audit log, which is JSON Lines in UTF-8; name the file "
                           "that keyweir wrote",
                           reader->lines.log);
    if (reader->skipped > SKIPS_SHOWN_MAX && !search->query->follow)
        notice("%s: skipped %llu such lines in all", reader->lines.log,
               (unsigned long long)reader->skipped);
    return RESULT_OK;
}

/* No process is writing the log. A writer holds a lock on its log. Testing that lock could make
 * a new run fail to get it, so this reads /proc/locks. */
static bool is_abandoned(const struct log_reader *reader)
{
    CLEANUP(buffer_free) struct buffer locks = {0};
    struct error ignored;
    struct stat now;
    char inode[32];

    if (result_failed(file_read("/proc/locks", SIZE_MAX - 1, &locks, &ignored)) ||
        stat(reader->lines.log, &now) < 0)
        return false;
    snprintf(inode, sizeof inode, ":%llu ", (unsigned long long)now.st_ino);
    if (strstr(buffer_text(&locks), inode) || now.st_size == 0 ||
        now.st_ino != reader->last_status.st_ino || now.st_size != reader->last_status.st_size)
        return false;
    notice("%s: its run was not closed, and nothing here is writing it", reader->lines.log);
    return true;
}

static struct result add_new_logs(struct log_search *search, struct error *err)
{
    CLEANUP(arena_free) struct arena scratch = {0};
    struct log_sources sources;

    TRY(logs_find(search->query->names, search->query->all, &scratch, &sources, err));
    for (size_t i = 0; i < sources.count; i++) {
        const struct log_source *source = &sources.items[i];

        if (table_get(&search->readers, span_of(source->path)))
            continue;

        struct log_reader *reader = arena_alloc(&search->arena, sizeof *reader);

        if (!reader || result_failed(table_put(&search->readers, span_of(source->path), reader)))
            return error_no_memory(err);
        reader->lines.log = arena_printf(&search->arena, "%s", source->path);
        reader->run = source->run ? arena_printf(&search->arena, "%s", source->run) : NULL;
        buffer_add(&search->order, span_bytes(&reader, sizeof reader));
    }
    return search->order.failed ? error_no_memory(err) : RESULT_OK;
}

struct result logs_read(const struct log_query *query, entry_visitor *visit, void *context,
                        struct error *err)
{
    CLEANUP(search_free)
    struct log_search search = {.query = query, .visit = visit, .context = context};

    TRY(prepare(&search, err));
    for (unsigned turn = 0;; turn++) {
        bool are_closed = !query->all;

        if (turn == 0 || (query->all && turn % RESCAN_EVERY_TURNS == 0))
            TRY(add_new_logs(&search, err));
        for (size_t i = 0; i < search.readers.count; i++) {
            struct log_reader *reader = ((struct log_reader **)search.order.data)[i];

            TRY(read_new_lines(&search, reader, err));
            if (!query->all && !reader->is_closed &&
                turn % RESCAN_EVERY_TURNS == RESCAN_EVERY_TURNS - 1)
                reader->is_closed = is_abandoned(reader);
            are_closed &= reader->is_closed;
        }
        if (!query->follow || are_closed || fflush(stdout) != 0)
            return RESULT_OK;
        usleep(FOLLOW_INTERVAL_US);
    }
}
