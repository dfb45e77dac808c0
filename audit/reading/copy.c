/* Extracts the records from a copy of a log, drops the repeats, and groups the rest by run. */
#include "audit/reading/copy.h"

#include <jansson.h>
#include <openssl/sha.h>

#include "audit/line_format.h"
#include "base/table.h"
#include "base/text.h"
#include "base/texts.h"

enum {
    COPY_SIZE_MAX_MIB = 2048
};

struct copied_run {
    json_t *start;
    struct copied_record *first;
    struct copied_record **end;
    struct copied_run *next;
};

struct copy_sorter {
    struct log_copy *copy;
    struct log_lines lines;
    struct copied_run *runs;
    struct copied_run **runs_end;
    struct table by_hash; /* the run of each record so far, by the record's hash in hex */
    struct table by_id;   /* the latest run with each ID */
    uint64_t record_count;
    uint64_t prefixed_count; /* a tool that adds a prefix adds it to every record */
    uint64_t size;
    bool has_ocsf;
};

static void sorter_free(struct copy_sorter *sorter)
{
    for (struct copied_run *run = sorter->runs; run; run = run->next)
        json_decref(run->start);
    log_lines_close(&sorter->lines);
    table_forget(&sorter->by_hash);
    table_forget(&sorter->by_id);
}

static struct span text_in(const json_t *record, const char *key)
{
    return span_of(json_string_value(json_object_get(record, key)));
}

static bool is_record(const json_t *value)
{
    return json_is_integer(json_object_get(value, "v")) && json_object_get(value, "seq");
}

/* The hash chain tells apart two runs with the same ID. Where the chain is broken, the ID finds
 * the run, so that the fault is reported there. */
static struct copied_run *run_of(const struct copy_sorter *sorter, const json_t *record)
{
    struct copied_run *run = table_get(&sorter->by_hash, text_in(record, "prev"));

    if (span_is(text_in(record, "event"), "start"))
        return NULL;
    return run ? run : table_get(&sorter->by_id, text_in(record, "run"));
}

/* The shipper adds these fields after `prev`, from the run's first record. No seal covers them
 * there. A field that differs from the first record is kept, so that verification shows it as a
 * change. */
static bool remove_context(json_t *record, const json_t *start)
{
    static const char *const keys[] = {"node", "user", "tenant", "labels", NULL};
    const char **added = (const char * [COUNT_OF(keys)]){0};
    size_t count = 0;

    for (void *at = json_object_iter_next(record, json_object_iter_at(record, "prev")); at;
         at = json_object_iter_next(record, at))
        TEXTS_FOREACH (key, keys)
            if (strcmp(json_object_iter_key(at), key) == 0 &&
                (!start || json_equal(json_object_iter_value(at), json_object_get(start, key))))
                added[count++] = key;
    TEXTS_FOREACH (key, added)
        json_object_del(record, key);
    return count;
}

static struct copied_run *add_run(struct copy_sorter *sorter, json_t *record)
{
    struct copied_run *run = arena_alloc(&sorter->copy->arena, sizeof *run);

    if (!run)
        return NULL;
    run->end = &run->first;
    run->start = span_is(text_in(record, "event"), "start") ? json_incref(record) : NULL;
    *sorter->runs_end = run;
    sorter->runs_end = &run->next;
    return result_failed(table_put(&sorter->by_id, text_in(record, "run"), run)) ? NULL : run;
}

static struct result take_record(struct copy_sorter *sorter, json_t *record, struct span text)
{
    CLEANUP(buffer_free) struct buffer hash = {0};
    struct log_copy *copy = sorter->copy;
    struct copied_run *run = run_of(sorter, record);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    AUTO_FREE char *rewritten = NULL;
    bool had_context = run && remove_context(record, run->start);

    sorter->record_count++;
    copy->is_copy |= had_context;
    if (had_context || !span_starts_with(text, SPAN(RECORD_START)))
        text = span_of(rewritten = json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII));
    if (!text.data || !SHA256((const uint8_t *)text.data, text.len, digest))
        return RESULT_FAILED;
    text_as_hex(&hash, span_bytes(digest, sizeof digest));
    if (table_get(&sorter->by_hash, buffer_span(&hash))) {
        copy->repeats++;
        return RESULT_OK;
    }

    struct copied_record *kept = arena_alloc(&copy->arena, sizeof *kept);

    if (!kept || hash.failed || (!run && !(run = add_run(sorter, record))))
        return RESULT_FAILED;
    *kept = (struct copied_record){.text = arena_copy(&copy->arena, text),
                                   .position = sorter->lines.position};
    *run->end = kept;
    run->end = &kept->next;
    sorter->size += text.len;
    return table_put(&sorter->by_hash, buffer_span(&hash), run);
}

static struct result search_text(struct copy_sorter *sorter, struct span text);

/* An envelope is JSON that has the record as a string in it, such as OTLP's, journald's or a
 * container runtime's. */
/* NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth */
static struct result search_envelope(struct copy_sorter *sorter, json_t *value)
{
    struct span text = span_of(json_string_value(value));
    const char *key;
    json_t *member;

    sorter->has_ocsf |= json_object_get(value, "class_uid") != NULL;
    json_object_foreach (value, key, member) {
        TRY(search_envelope(sorter, member));
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        TRY(search_envelope(sorter, json_array_get(value, i)));
    if (!span_find(text, SPAN(RECORD_START)))
        return RESULT_OK;
    sorter->copy->is_copy = true;
    return search_text(sorter, text);
}

/* One line may hold many records, because syslog's stream has no newlines. */
/* NOLINTNEXTLINE(misc-no-recursion): each level's text is quoted within the last one's */
static struct result search_text(struct copy_sorter *sorter, struct span text)
{
    for (const char *at = span_find(text, SPAN("{")); at;) {
        bool has_prefix =
            span_trim(span_first(text, (size_t)(at - text.data))).len && at[-1] == ' ';
        json_error_t end;

        text = span_after(text, (size_t)(at - text.data));

        json_auto_t *value = json_loadb(text.data, text.len, JSON_DISABLE_EOF_CHECK, &end);
        size_t len = value ? (size_t)end.position : 1;

        if (!value && json_error_code(&end) == json_error_out_of_memory)
            return RESULT_FAILED;
        sorter->prefixed_count += has_prefix && is_record(value);
        TRY(is_record(value) ? take_record(sorter, value, span_first(text, len))
                             : search_envelope(sorter, value));
        text = span_after(text, len);
        at = span_find(text, value ? SPAN("{") : SPAN(RECORD_START));
    }
    return RESULT_OK;
}

static struct result take_line(struct copy_sorter *sorter, struct span line)
{
    uint64_t before = sorter->record_count;

    TRY(search_text(sorter, line));
    if (sorter->record_count == before) {
        sorter->copy->other_lines++;
        /* A container runtime mixes keyweir's messages with the records. */
        sorter->copy->is_copy |=
            span_find(line, SPAN("keyweir: ")) && !span_starts_with(line, SPAN("{"));
    }
    return result_from(!sorter->copy->arena.failed);
}

struct result log_copy_read(const char *file, const char *name, struct log_copy *copy,
                            struct error *err)
{
    CLEANUP(sorter_free)
    struct copy_sorter sorter = {.copy = copy, .lines = {.log = file}, .runs_end = &sorter.runs};
    struct copied_record **end = &copy->first;

    for (bool has_ended = false; !has_ended;) {
        struct span line;

        TRY(log_lines_next(&sorter.lines, &line, err));
        if ((has_ended = !line.data)) {
            line = log_lines_rest(&sorter.lines);
            sorter.lines.position.lines_before++;
        }
        if (line.len && result_failed(take_line(&sorter, line)))
            return error_no_memory(err);
        if (sorter.size <= (uint64_t)COPY_SIZE_MAX_MIB << 20)
            continue;
        if (!copy->is_copy && sorter.prefixed_count < sorter.record_count)
            return RESULT_OK;
        return error_usage(
            err, "%s is a copy with over %d MiB of records; verify some of its runs at a time",
            name, COPY_SIZE_MAX_MIB);
    }
    if (!sorter.record_count && sorter.has_ocsf)
        return error_usage(err,
                           "%s is in OCSF, which seals do not cover; verify the log itself, or the "
                           "copy of a sink without '?format=ocsf'",
                           name);
    for (struct copied_run *run = sorter.runs; run; run = run->next) {
        *end = run->first;
        end = run->end;
    }
    copy->is_copy = copy->first && (copy->is_copy || sorter.prefixed_count == sorter.record_count);
    return RESULT_OK;
}

void log_copy_free(struct log_copy *copy)
{
    arena_free(&copy->arena);
}
