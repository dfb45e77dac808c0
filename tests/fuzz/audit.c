/* Any bytes as a log, for the verifier and every reader. Nothing passes as sealed but the log that
 * was; text stays text in lines, cells and the page; and what `suggest` prints is YAML.
 *
 * The log is made line by line. "=" and a byte stand for that line of a real log; an offset and
 * more bytes overwrite a part of it. A line that ends in "#" gets the `prev` that a forger would
 * give it.
 */
#include <openssl/sha.h>

#include "audit/advice/advice.h"
#include "audit/export/formats.h"
#include "audit/page/page.h"
#include "audit/reading/describe.h"
#include "audit/reading/show.h"
#include "audit/run_records.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/files/document.h"
#include "tests/fuzz/rig/home.h"
#include "tests/fuzz/rig/log.h"

#define PREV_FIELD ",\"prev\":\""

static struct host_config config;
static struct sandbox sandbox;
static struct seal_key key;
static const struct trusted_keys keys = {.items = &key, .count = 1};
static struct path file;
static const char *names[] = {file.text, NULL};
static struct buffer real_log;
static size_t first_run_len;

static void write_run(const char *run, struct event_base *loop)
{
    CLEANUP(rig_log_close) struct rig_log log = {0};
    CLEANUP(buffer_free) struct buffer fields = {0};
    struct error err;

    rig_log_open(&log, &(struct log_file_setup){
                           .file = file.text, .run = run, .config = &config.audit, .loop = loop});
    record_start(&fields, (struct run_owner){0}, sandbox.policy, (const char *[]){"agent", NULL});
    audit_add_formatted(log.writer, EVENT_START, buffer_span(&fields));
    audit_add(log.writer, &(struct audit_event){.kind = EVENT_CONNECT,
                                                .conn = 1,
                                                .has_verdict = true,
                                                .verdict = VERDICT_ALLOW,
                                                .host = "api.example.com",
                                                .port = 443,
                                                .proto = "tcp"});
    fields.len = 0;
    record_stop(&fields, 0, NULL);
    require_ok(audit_finish(log.writer, buffer_span(&fields), &err));
    first_run_len = real_log.len;
    real_log.len = 0;
    require_ok(file_read(file.text, 1 << 20, &real_log, &err));
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    struct event_base *loop = event_base_new();
    struct error err;

    (void)argc, (void)argv;
    home_make();
    home_load_config("{}", &config);
    file = home_path("log");
    require_ok(sandbox_load(
        &(struct sandbox_request){.allow = (const char *[]){"https://*.example.com/v1/*", NULL},
                                  .has_no_file = true},
        &config, &sandbox, &err));
    write_run("first", loop);
    write_run("second", loop);
    require_ok(seal_key_of_host(NULL, SEAL_KEY_MUST_EXIST, &key, &err));
    event_base_free(loop);
    return 0;
}

static void add_real_line(struct buffer *line, struct cursor in)
{
    struct span rest = buffer_span(&real_log);

    for (unsigned number = cursor_u8(&in) % 8; number; number--)
        span_split(&rest, '\n');
    buffer_add(line, span_split(&rest, '\n'));

    size_t offset = 2 * (size_t)cursor_u8(&in);

    for (size_t i = 0; i < in.rest.len && offset + i < line->len; i++)
        line->data[offset + i] = in.rest.data[i];
}

static void make_log(struct span input, struct buffer *log)
{
    uint8_t previous[SHA256_DIGEST_LENGTH] = {0};

    while (input.len) {
        CLEANUP(buffer_free) struct buffer line = {0};
        bool is_whole = span_find(input, SPAN("\n"));
        struct span text = span_split(&input, '\n');
        bool is_forged = span_ends_with(text, SPAN("#"));

        text.len -= is_forged;
        if (span_starts_with(text, SPAN("=")))
            add_real_line(&line, cursor_over(span_after(text, 1)));
        else
            buffer_add(&line, text);
        if (is_forged) {
            const char *old = span_find(buffer_span(&line), SPAN(PREV_FIELD));

            line.len = old ? (size_t)(old - line.data) : line.len;
            buffer_add(&line, SPAN(PREV_FIELD));
            text_as_hex(&line, span_bytes(previous, sizeof previous));
            buffer_add(&line, SPAN("\"}"));
        }
        SHA256((const uint8_t *)line.data, line.len, previous);
        buffer_add(log, buffer_span(&line));
        buffer_add(log, is_whole ? SPAN("\n") : SPAN(""));
    }
}

static bool has_final_signature(struct span log)
{
    for (struct span rest = buffer_span(&real_log); rest.len;) {
        struct span line = span_split(&rest, '\n');
        const char *field = span_find(line, SPAN(SEAL_SIGNATURE_FIELD));

        if (field && span_find(line, SPAN("\"final\":true")) &&
            span_find(log,
                      span_bytes(field + strlen(SEAL_SIGNATURE_FIELD), 2 * SEAL_SIGNATURE_SIZE)))
            return true;
    }
    return false;
}

static void check_verdict(const char *name, const struct log_verdict *verdict, void *log)
{
    size_t len = ((struct buffer *)log)->len + !span_ends_with(buffer_span(log), SPAN("\n"));
    bool is_untouched = span_starts_with(buffer_span(&real_log), buffer_span(log));

    (void)name;
    /* A copy may have any text around its records, but it counts as sealed only with the real seal
     * of a run's end. */
    if (verdict->is_copy) {
        require(!is_untouched);
        require(verdict->state != LOG_SEALED || has_final_signature(buffer_span(log)));
        return;
    }
    require((verdict->state == LOG_SEALED) ==
            (is_untouched && (len == real_log.len || len == first_run_len)));
    require(verdict->state != LOG_ALTERED || !is_untouched);
}

static void check_row(struct span row)
{
    bool is_quoted = false;
    bool starts_cell = true;

    require(span_ends_with(row, SPAN("\r\n")));
    for (size_t i = 0; i < row.len - 2; i++) {
        char byte = row.data[i];

        require(!starts_cell || !byte || !strchr("=+-@\t\r", byte));
        require(is_quoted || (byte != '\n' && byte != '\r'));
        is_quoted ^= byte == '"';
        starts_cell = byte == ',' ? !is_quoted : starts_cell && byte == '"';
    }
    require(!is_quoted);
}

static struct result check_entry(const struct entry *entry, void *context, struct error *err)
{
    CLEANUP(buffer_free) struct buffer words = {0};
    CLEANUP(buffer_free) struct buffer row = {0};
    json_auto_t *event = ocsf_event(entry);
    json_auto_t *full = entry_with_context(entry);

    (void)context, (void)err;
    entry_describe(entry, &words);
    for (size_t i = 0; i < words.len; i++)
        require(words.data[i] >= ' ' && words.data[i] <= '~');
    csv_add_row(&row, entry);
    check_row(buffer_span(&row));
    require(event && full);
    return RESULT_OK;
}

static void check_page(const struct log_query *query)
{
    static size_t usual_count;
    CLEANUP(buffer_free) struct buffer page = {0};
    size_t count = 0;
    struct error err;

    if (result_failed(page_write(query, &keys, &page, &err)))
        return;
    for (struct span rest = buffer_span(&page); rest.len; span_split(&rest, '<'))
        count++;
    require(!usual_count || count == usual_count);
    usual_count = count;
}

static void check_advice(const struct log_query *query, bool as_json)
{
    CLEANUP(buffer_free) struct buffer out = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    const struct node *root;
    struct error err;

    if (!result_failed(audit_suggest(query, &config, &out, &err)))
        require_ok(document_parse("suggested", buffer_span(&out), &arena, &root, &err));
    out.len = 0;
    if (result_failed(audit_replay(query, &sandbox, &config, as_json, &out, &err)))
        return;
    require(!span_find(buffer_span(&out), SPAN("\x1b")));
}

static void require_told(struct result result, const struct error *err)
{
    require(!result_failed(result) || err->code == ERROR_USAGE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_free) struct buffer log = {0};
    const struct log_query all = {.names = names};
    const struct log_query some = {.names = names,
                                   .since = "2001-01-01",
                                   .hosts = (const char *[]){"*.example.com", NULL},
                                   .labels = (const char *[]){"team=a", NULL}};
    struct error err;

    make_log(span_bytes(data, size), &log);
    home_write("log", buffer_span(&log));
    require_ok(logs_verify(
        &(struct log_sources){.items = &(struct log_source){.path = file.text}, .count = 1}, &keys,
        check_verdict, &log, &err));
    require_told(logs_read(&all, check_entry, NULL, &err), &err);
    /* Each of these checks is as slow as all the earlier ones together, so an input gets only
     * one. */
    if (size % 5 == 0)
        require_told(audit_show(&some, size % 2, &err), &err);
    else if (size % 5 == 1)
        require_told(audit_show_overview(&all, size % 2, &err), &err);
    else if (size % 5 == 2)
        check_page(&all);
    else
        check_advice(&all, size % 2);
    return 0;
}
