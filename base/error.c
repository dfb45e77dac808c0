#undef __clang_analyzer__ /* error.h then leaves these names alone */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/redaction.h"
#include "base/text.h"

static _Thread_local void (*text_filter)(char *text);
static void (*key_mask)(char *text);

void error_mask_keys(void (*mask)(char *text))
{
    key_mask = mask;
}

void error_filter_texts(void (*filter)(char *text))
{
    text_filter = filter;
}

PRINTF_LIKE(3, 0)
static void fill(struct error *err, enum exit_status status, const char *format, va_list arguments)
{
    struct error fresh = {.status = status};

    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    if (text_filter)
        text_filter(fresh.text);
    if (key_mask)
        key_mask(fresh.text);
    *err = fresh;
}

#define FILL(err, status, format)             \
    do {                                      \
        va_list arguments;                    \
        va_start(arguments, format);          \
        fill(err, status, format, arguments); \
        va_end(arguments);                    \
    } while (0)

struct result error_set(struct error *err, const char *format, ...)
{
    FILL(err, EXIT_KEYWEIR_FAILED, format);
    return RESULT_FAILED;
}

struct result error_usage(struct error *err, const char *format, ...)
{
    FILL(err, EXIT_USAGE, format);
    return RESULT_FAILED;
}

struct result error_errno(struct error *err, const char *format, ...)
{
    int cause = errno;

    FILL(err, EXIT_KEYWEIR_FAILED, format);
    error_set(err, "%s: %s", err->text, strerror(cause));
    errno = cause;
    return RESULT_FAILED;
}

struct result error_at(struct error *err, const char *file, unsigned line, unsigned column,
                       const char *format, ...)
{
    FILL(err, EXIT_USAGE, format);
    error_usage(err, "%s:%u:%u: %s", file, line, column, err->text);
    err->located = true;
    return RESULT_FAILED;
}

struct result error_no_memory(struct error *err)
{
    return error_set(err, "out of memory");
}

static void print_message(const char *prefix, const char *message)
{
    CLEANUP(buffer_free) struct buffer safe = {0};

    text_for_terminal(&safe, span_of(message));
    fprintf(stderr, "%s%s\n", prefix, safe.failed ? "out of memory" : buffer_text(&safe));
}

int error_report(const struct error *err)
{
    print_message(err->located ? "" : "keyweir: ", err->text);
    return err->status;
}

void notice(const char *format, ...)
{
    struct error message;

    FILL(&message, EXIT_KEYWEIR_FAILED, format);
    print_message("keyweir: ", message.text);
}
