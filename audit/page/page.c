#include "audit/page/page.h"

#include <openssl/sha.h>

#include "audit/store.h"
#include "base/base64.h"
#include "base/text.h"

enum {
    RECORDS_MAX = 300000,
    SIZE_MAX_MIB = 256,
};

extern const struct span page_html;
extern const struct span page_style;
extern const struct span page_script;

struct page {
    struct buffer *out;
    struct span rest; /* of the template */
    size_t records;
};

static void go_to(struct page *page, struct span marker)
{
    const char *found = span_find(page->rest, marker);
    size_t len = found ? (size_t)(found - page->rest.data) : page->rest.len;

    buffer_add(page->out, span_first(page->rest, len));
    page->rest = span_after(page->rest, len + marker.len);
}

static void add_source(struct buffer *out, const char *kind, struct span text)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    SHA256((const uint8_t *)text.data, text.len, digest);
    buffer_printf(out, "; %s-src 'sha256-", kind);
    base64_encode(out, span_bytes(digest, sizeof digest));
    buffer_add(out, SPAN("'"));
}

/* Without a '<', no text can end the element that it is in. */
static void add_json(struct buffer *out, const json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII);

    out->failed |= !text;
    replace_all(out, span_of(text), SPAN("<"), SPAN("\\u003c"));
    buffer_add(out, SPAN("\n"));
}

static struct result add_record(const struct entry *entry, void *context, struct error *err)
{
    struct page *page = context;

    if (++page->records > RECORDS_MAX || page->out->len > (size_t)SIZE_MAX_MIB << 20)
        return error_usage(err,
                           "a page holds at most %d records or %d MiB; choose fewer, with --since, "
                           "--sandbox or another filter",
                           RECORDS_MAX, SIZE_MAX_MIB);
    json_object_del(entry->record, "prev");
    add_json(page->out, entry->record);
    return RESULT_OK;
}

/* A report is passed around, and the folders of this host are no part of it. */
static void add_check(const char *log, const struct verdict_on_log *verdict, void *checks)
{
    size_t folder_len = strrchr(log, '/') ? (size_t)(strrchr(log, '/') - log) + 1 : 0;
    CLEANUP(buffer_free) struct buffer name = {0};
    CLEANUP(buffer_free) struct buffer words = {0};

    text_as_ascii(&name, span_of(log + folder_len));
    text_as_ascii(&words, span_after(span_of(verdict->words.text), folder_len));
    json_array_append_new(checks,
                          json_pack("{s:s, s:s, s:s}", "log", buffer_text(&name), "status",
                                    log_state_text(verdict->state), "text", buffer_text(&words)));
}

static struct result add_checks(const struct log_query *query, const struct trusted_keys *keys,
                                struct buffer *out, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    json_auto_t *checks = json_array();
    struct log_sources sources;

    TRY(logs_find(query->names, query->all, &arena, &sources, err));
    TRY(logs_verify(&sources, keys, add_check, checks, err));
    add_json(out, checks);
    return RESULT_OK;
}

struct result page_write(const struct log_query *query, const struct trusted_keys *keys,
                         struct buffer *out, struct error *err)
{
    struct page page = {out, page_html};

    go_to(&page, SPAN("@POLICY@"));
    buffer_add(out, SPAN("default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:"));
    add_source(out, "style", page_style);
    add_source(out, "script", page_script);
    go_to(&page, SPAN("@STYLE@"));
    buffer_add(out, page_style);
    go_to(&page, SPAN("@RECORDS@"));
    TRY(logs_read(query, add_record, &page, err));
    go_to(&page, SPAN("@CHECKS@"));
    TRY(add_checks(query, keys, out, err));
    go_to(&page, SPAN("@SCRIPT@"));
    buffer_add(out, page_script);
    buffer_add(out, page.rest);
    return out->failed ? error_no_memory(err) : RESULT_OK;
}
