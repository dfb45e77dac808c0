#include "selftest/probe/probe.h"

#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "vault/base64.h"

enum {
    KEY_FILE_SIZE_MAX = 1024
};

void probe_fill(struct buffer *out, const char *text)
{
    CLEANUP(buffer_free) struct buffer with_placeholder = {0};
    CLEANUP(buffer_free) struct buffer key = {0};
    struct error err;

    replace_all(&with_placeholder, span_of(text), SPAN(KEY), span_of(getenv(KEY_VARIABLE)));
    if (strstr(text, LEAKED_KEY) && result_failed(file_read("key", KEY_FILE_SIZE_MAX, &key, &err)))
        error_report(&err);
    replace_all(out, buffer_span(&with_placeholder), SPAN(LEAKED_KEY), buffer_span(&key));
}

static void make_at_cue(const struct attempt *attempt)
{
    CLEANUP(buffer_free) struct buffer shown = {0};
    CLEANUP(buffer_free) struct buffer encoded = {0};

    if (getchar() == EOF)
        return;

    enum fate fate = attempt->make(attempt, &shown);

    base64_encode(&encoded, buffer_span(&shown));
    printf("%c%s\n", fate, buffer_text(&encoded));
    fflush(stdout);
}

int probe_run(const struct attempt *control, const struct attempt *attempt)
{
    make_at_cue(control);
    if (attempt->make)
        make_at_cue(attempt);
    while (getchar() != EOF)
        continue;
    return EXIT_SUCCESS;
}
