/* Fills the timeline's HTML template with its style, its script, the records and the result of
 * verifying them. */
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

struct page_writer {
    struct buffer *out;
    struct span rest; /* of the template */
    size_t records;
};

static void copy_template_until(struct page_writer *page, struct span marker)
{
    const char *found = span_find(page->rest, marker);
    size_t len = found ? (size_t)(found - page->rest.data) : page->rest.len;

    buffer_add(page->out, span_first(page->rest, len));
    page->rest = span_after(page->rest, len + marker.len);
}

static void add_csp_hash(struct buffer *out, const char *kind, struct span text)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    SHA256((const uint8_t *)text.data, text.len, digest);
    buffer_printf(out, "; %s-src 'sha256-", kind);
    base64_encode(out, span_bytes(digest, sizeof digest));
    buffer_add(out, SPAN("'"));
}

/* Every '<' is escaped, so no text can close the element that holds it. */
static void add_json(struct buffer *out, const json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII);

    out->failed |= !text;
    replace_all(out, span_of(text), SPAN("<"), SPAN("\\u003c"));
    buffer_add(out, SPAN("\n"));
}

static struct result add_record(const struct entry *entry, void *context, struct error *err)
{
    struct page_writer *page = context;

    if (++page->records > RECORDS_MAX || page->out->len > (size_t)SIZE_MAX_MIB << 20)
        return error_usage(err,
                           "a page holds at most %d records or %d MiB; choose fewer, with --since, "
                           "--sandbox or another filter",
                           RECORDS_MAX, SIZE_MAX_MIB);
    json_object_del(entry->record, "prev");
    add_json(page->out, entry->record);
    return RESULT_OK;
}

/* The page may be shared, so the names of this host's folders are left out. */
static void add_verdict(const char *log, const struct log_verdict *verdict, void *checks)
{
    size_t folder_len = strrchr(log, '/') ? (size_t)(strrchr(log, '/') - log) + 1 : 0;
    CLEANUP(buffer_free) struct buffer name = {0};
    CLEANUP(buffer_free) struct buffer message = {0};

    text_as_ascii(&name, span_of(log + folder_len));
    text_as_ascii(&message, span_after(span_of(verdict->message.text), folder_len));
    json_array_append_new(checks,
                          json_pack("{s:s, s:s, s:s}", "log", buffer_text(&name), "status",
                                    log_state_text(verdict->state), "text", buffer_text(&message)));
}

static struct result add_verdicts(const struct log_query *query, const struct trusted_keys *keys,
                                  struct buffer *out, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    json_auto_t *checks = json_array();
    struct log_sources sources;

    TRY(logs_find(query->names, query->all, &arena, &sources, err));
    TRY(logs_verify(&sources, keys, add_verdict, checks, err));
    add_json(out, checks);
    return RESULT_OK;
}

struct result page_write(const struct log_query *query, const struct trusted_keys *keys,
                         struct buffer *out, struct error *err)
{
    struct page_writer page = {.out = out, .rest = page_html};

    copy_template_until(&page, SPAN("@POLICY@"));
    buffer_add(out, SPAN("default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:"));
    add_csp_hash(out, "style", page_style);
    add_csp_hash(out, "script", page_script);
    copy_template_until(&page, SPAN("@STYLE@"));
    buffer_add(out, page_style);
    copy_template_until(&page, SPAN("@RECORDS@"));
    TRY(logs_read(query, add_record, &page, err));
    copy_template_until(&page, SPAN("@CHECKS@"));
    TRY(add_verdicts(query, keys, out, err));
    copy_template_until(&page, SPAN("@SCRIPT@"));
    buffer_add(out, page_script);
    buffer_add(out, page.rest);
    return out->failed ? error_no_memory(err) : RESULT_OK;
}
