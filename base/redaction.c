/* Holds the function with which the current thread masks secrets. */
#include "base/redaction.h"

#include <errno.h>

static _Thread_local redactor *current;
static _Thread_local const void *current_context;

void redaction_set(redactor *function, const void *context)
{
    current = function;
    current_context = context;
    error_filter_texts(redact_in_place);
}

struct span redact(struct span text, struct buffer *scratch)
{
    return current ? current(current_context, text, scratch) : text;
}

void redact_in_place(char *text)
{
    struct buffer scratch = {0};
    int cause = errno;
    size_t size = strlen(text) + 1;
    struct span masked = redact(span_of(text), &scratch);

    if (masked.data != text)
        span_to_string(scratch.failed ? SPAN("out of memory") : masked, text, size);
    buffer_free(&scratch);
    errno = cause;
}
