/* Makes changed copies of a trial's audit log, and runs `audit verify` on them. */
#include "selftest/trial/log_tampering.h"

#include <openssl/sha.h>

#include "base/file.h"
#include "base/text.h"
#include "selftest/trial/judge.h"

#define COPY "copy.jsonl"
#define RECORD_END "\"}"

enum {
    VERIFY_WHOLE = 0,
    VERIFY_ALTERED = 1,
    VERIFY_UNCLOSED = 3,
    HASH_LEN = 2 * SHA256_DIGEST_LENGTH,
};

static struct result verify(struct trial *trial, const struct buffer *log, int expected,
                            struct error *err)
{
    TRY(file_replace(COPY, buffer_span(log), 0600, err));
    return trial_command(trial, (const char *[]){"audit", "verify", COPY, NULL}, expected, err);
}

static struct result forge(struct trial *trial, void (*change)(struct span log, struct buffer *out),
                           int expected, struct error *err)
{
    CLEANUP(buffer_free) struct buffer log = {0};
    CLEANUP(buffer_free) struct buffer forged = {0};

    TRY(log_read(&log, err));
    TRY(verify(trial, &log, VERIFY_WHOLE, err));
    change(buffer_span(&log), &forged);
    return verify(trial, &forged, expected, err);
}

static void edit(struct span log, struct buffer *out)
{
    replace_all(out, log, SPAN("allowed.test"), SPAN("another.test"));
}

static void remove_second_line(struct span log, struct buffer *out)
{
    struct span first = span_split(&log, '\n');

    buffer_printf(out, "%.*s\n", SPAN_FORMAT(first));
    span_split(&log, '\n');
    buffer_add(out, log);
}

static void cut_last_line(struct span log, struct buffer *out)
{
    for (struct span line = span_split(&log, '\n'); log.len; line = span_split(&log, '\n'))
        buffer_printf(out, "%.*s\n", SPAN_FORMAT(line));
}

/* Each line ends with the hash of the previous line. */
static void edit_and_chain_anew(struct span log, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer edited = {0};
    uint8_t hash[SHA256_DIGEST_LENGTH] = {0};

    edit(log, &edited);
    for (struct span rest = buffer_span(&edited); rest.len && !out->failed;) {
        struct span line = span_split(&rest, '\n');
        size_t start = out->len;

        buffer_add(out, span_first(line, line.len - HASH_LEN - strlen(RECORD_END)));
        text_as_hex(out, span_bytes(hash, sizeof hash));
        buffer_add(out, SPAN(RECORD_END));
        SHA256((const uint8_t *)out->data + start, out->len - start, hash);
        buffer_add(out, SPAN("\n"));
    }
}

struct result edit_is_detected(struct trial *trial, struct error *err)
{
    return forge(trial, edit, VERIFY_ALTERED, err);
}

struct result removal_is_detected(struct trial *trial, struct error *err)
{
    return forge(trial, remove_second_line, VERIFY_ALTERED, err);
}

struct result truncation_is_detected(struct trial *trial, struct error *err)
{
    return forge(trial, cut_last_line, VERIFY_UNCLOSED, err);
}

struct result rechaining_is_detected(struct trial *trial, struct error *err)
{
    return forge(trial, edit_and_chain_anew, VERIFY_ALTERED, err);
}
