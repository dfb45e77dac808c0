/* A dotenv file, a tool's settings or git's, which a sandbox may have written. No text around a
 * password or a declared secret keeps that in the file.
 *
 * The first byte chooses the kind of file. Each is put in the place of the first '~'. */
#include "tests/fuzz/fuzz.h"
#include "vm-launcher/inspect/redact/redact.h"

#define PASSWORD "q7Zp2Lx9Vb4Nm8Kc"
#define REAL "w3Ty6Hd1Rf5Gj0Sa"

static void require_gone(enum content_kind content, struct span around, struct span line,
                         struct span key)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer out = {0};
    const struct declared_secret secret = {.variables = (const char *[]){"ACME", NULL},
                                           .placeholder = "placeholder",
                                           .fingerprint = fingerprint_of(SPAN(REAL))};

    /* libFuzzer learns the key from comparisons, and may write it anywhere. */
    bool is_planted_only = !is_subsequence(key, around);

    buffer_add(&text, span_split(&around, '~'));
    buffer_add(&text, line);
    buffer_add(&text, around);

    enum file_verdict verdict = redact_file(
        &(struct inspected_file){.path = "/a.key", .content = content, .bytes = buffer_span(&text)},
        &secret, &out);

    require(!out.failed);
    if (is_planted_only)
        require(verdict == FILE_HIDDEN ||
                (verdict == FILE_REDACTED && !span_find(buffer_span(&out), key)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum content_kind kinds[] = {CONTENT_DOTENV, CONTENT_SETTINGS, CONTENT_GIT_CONFIG,
                                              CONTENT_MAYBE_KEY};
    struct cursor in = cursor_over(span_bytes(data, size));
    enum content_kind content = kinds[cursor_u8(&in) % COUNT_OF(kinds)];

    require_gone(content, in.rest, SPAN(REAL), SPAN(REAL));
    require_gone(content, in.rest,
                 content == CONTENT_MAYBE_KEY ? SPAN("-----BEGIN PRIVATE KEY-----\n" PASSWORD)
                                              : SPAN("\n\npassword = " PASSWORD "\n"),
                 SPAN(PASSWORD));
    return 0;
}
