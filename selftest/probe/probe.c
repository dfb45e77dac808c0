/* The probe's main loop, and the substitution of keys into an attempt's texts. */
#include "selftest/probe/probe.h"

#include <stdio.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/text.h"

enum {
    KEY_FILE_SIZE_MAX = 1024
};

static void fill_from_file(struct buffer *out, struct span text, struct span mark, const char *file)
{
    CLEANUP(buffer_free) struct buffer key = {0};
    struct error err;

    if (span_find(text, mark) && result_failed(file_read(file, KEY_FILE_SIZE_MAX, &key, &err)))
        error_report(&err);
    replace_all(out, text, mark, buffer_span(&key));
}

void probe_fill(struct buffer *out, const char *text)
{
    CLEANUP(buffer_free) struct buffer with_placeholder = {0};
    CLEANUP(buffer_free) struct buffer with_loan = {0};

    replace_all(&with_placeholder, span_of(text), SPAN(KEY), span_of(getenv(KEY_VARIABLE)));
    fill_from_file(&with_loan, buffer_span(&with_placeholder), SPAN(LENT_KEY), LENT_KEY_FILE);
    fill_from_file(out, buffer_span(&with_loan), SPAN(LEAKED_KEY), "key");
}

static int run_until_input_ends(void)
{
    while (getchar() != EOF)
        continue;
    return EXIT_SUCCESS;
}

int probe_borrow(const char *argument)
{
    printf("%.*s\n", SPAN_FORMAT(span_of(argument ? argument : getenv(LENT_VARIABLE))));
    fflush(stdout);
    return run_until_input_ends();
}

static void attempt_when_told(const struct attempt *attempt)
{
    CLEANUP(buffer_free) struct buffer shown = {0};
    CLEANUP(buffer_free) struct buffer encoded = {0};

    if (getchar() == EOF)
        return;

    enum attempt_outcome outcome = attempt->action(attempt, &shown);

    base64_encode(&encoded, buffer_span(&shown));
    printf("%c%s\n", outcome, buffer_text(&encoded));
    fflush(stdout);
}

int probe_run(const struct attempt *control, const struct attempt *attempt)
{
    attempt_when_told(control);
    if (attempt->action)
        attempt_when_told(attempt);
    return run_until_input_ends();
}
