#include "selftest/probe/probe.h"

#include <stdio.h>

#include "vault/base64.h"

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
