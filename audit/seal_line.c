#include "audit/seal_line.h"

#include "audit/run_records.h"
#include "audit/seal_format.h"
#include "base/charset.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

/* Takes `text` from the front of `rest`, and then any number of the characters in `value`. */
static bool take(struct span *rest, struct span text, const char *value)
{
    if (!span_starts_with(*rest, text))
        return false;
    *rest = span_after(*rest, text.len);
    while (rest->len && is_one_of(rest->data[0], value))
        *rest = span_after(*rest, 1);
    return true;
}

bool seal_line_is_of_run(struct span before, struct span after, const char *sandbox,
                         const char *run)
{
    CLEANUP(buffer_free) struct buffer middle = {0};

    buffer_add(&middle, SPAN("\""));
    record_identity(&middle, sandbox, run);
    buffer_add(&middle, SPAN(",\"event\":\"seal\""));
    if (middle.failed || !take(&before, SPAN("{\"v\":1,\"seq\":"), DIGITS) ||
        !take(&before, SPAN(",\"time\":\""), DIGITS "-T:.Z") ||
        !take(&before, buffer_span(&middle), ""))
        return false;
    take(&before, SPAN(",\"final\":true"), "");
    return take(&before, SPAN(SEAL_KEY_FIELD), HEX_DIGITS) &&
           span_is(before, SEAL_SIGNATURE_FIELD) &&
           take(&after, SPAN("\",\"prev\":\""), HEX_DIGITS) && span_is(after, "\"}");
}
