/* Fills and prints errors, and holds the table of their codes. */
#undef __clang_analyzer__ /* error.h then leaves these names alone */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/redaction.h"
#include "base/text.h"

static const struct {
    const char *word;
    enum exit_status status;
} codes[ERROR_CODE_COUNT] = {
    [ERROR_FAILED] = {.word = "failed", .status = EXIT_KEYWEIR_FAILED},
    [ERROR_USAGE] = {.word = "usage", .status = EXIT_USAGE},
    [ERROR_NOT_FOUND] = {.word = "not_found", .status = EXIT_USAGE},
    [ERROR_EXISTS] = {.word = "exists", .status = EXIT_USAGE},
    [ERROR_STALE_REVISION] = {.word = "stale_revision", .status = EXIT_USAGE},
    [ERROR_UNAUTHENTICATED] = {.word = "unauthenticated", .status = EXIT_USAGE},
    [ERROR_NOT_GRANTED] = {.word = "not_granted", .status = EXIT_USAGE},
    [ERROR_WRONG_METHOD] = {.word = "wrong_method", .status = EXIT_USAGE},
    [ERROR_TOO_LARGE] = {.word = "too_large", .status = EXIT_USAGE},
    [ERROR_TOO_MANY] = {.word = "too_many", .status = EXIT_USAGE},
    [ERROR_NO_SUCH_FILE] = {.word = "no_such_file", .status = EXIT_KEYWEIR_FAILED},
    [ERROR_IS_A_FOLDER] = {.word = "is_a_folder", .status = EXIT_KEYWEIR_FAILED},
    [ERROR_NO_MEMORY] = {.word = "no_memory", .status = EXIT_KEYWEIR_FAILED},
    [ERROR_UNSUPPORTED_VERSION] = {.word = "unsupported_version", .status = EXIT_KEYWEIR_FAILED},
    [ERROR_UNAVAILABLE] = {.word = "unavailable", .status = EXIT_KEYWEIR_FAILED},
    [ERROR_SANDBOX_ENDED] = {.word = "sandbox_ended", .status = EXIT_KEYWEIR_FAILED},
    [ERROR_NO_ANSWER] = {.word = "no_answer", .status = EXIT_KEYWEIR_FAILED},
    [ERROR_TIME_LIMIT] = {.word = "time_limit", .status = EXIT_TIME_LIMIT},
};

static _Thread_local void (*text_filter)(char *text);
static void (*key_mask)(char *text);

const char *error_code_word(enum error_code code)
{
    return codes[code].word;
}

enum error_code error_code_from_word(const char *word)
{
    for (enum error_code code = 0; word && code < ERROR_CODE_COUNT; code++)
        if (strcmp(word, codes[code].word) == 0)
            return code;
    return ERROR_FAILED;
}

enum exit_status error_exit_status(const struct error *err)
{
    return codes[err->code].status;
}

const char *error_cause(const struct error *err)
{
    return err->text + err->cause_at;
}

void error_mask_keys(void (*mask)(char *text))
{
    key_mask = mask;
}

void error_filter_texts(void (*filter)(char *text))
{
    text_filter = filter;
}

PRINTF_LIKE(3, 0)
static void fill(struct error *err, enum error_code code, const char *format, va_list arguments)
{
    struct error fresh = {.code = code};

    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    if (text_filter)
        text_filter(fresh.text);
    if (key_mask)
        key_mask(fresh.text);
    *err = fresh;
}

#define FILL(err, code, format)             \
    do {                                    \
        va_list arguments;                  \
        va_start(arguments, format);        \
        fill(err, code, format, arguments); \
        va_end(arguments);                  \
    } while (0)

struct result error_with_code(struct error *err, enum error_code code, const char *format, ...)
{
    FILL(err, code, format);
    return RESULT_FAILED;
}

struct result error_set(struct error *err, const char *format, ...)
{
    FILL(err, ERROR_FAILED, format);
    return RESULT_FAILED;
}

struct result error_usage(struct error *err, const char *format, ...)
{
    FILL(err, ERROR_USAGE, format);
    return RESULT_FAILED;
}

struct result error_errno(struct error *err, const char *format, ...)
{
    int cause = errno;

    FILL(err, ERROR_FAILED, format);
    error_set(err, "%s: %s", err->text, strerror(cause));
    errno = cause;
    return RESULT_FAILED;
}

struct result error_at(struct error *err, const char *file, unsigned line, unsigned column,
                       const char *format, ...)
{
    struct error place;

    error_usage(&place, "%s:%u:%u: ", file, line, column);
    FILL(err, ERROR_USAGE, format);
    error_usage(err, "%s%s", place.text, err->text);
    err->located = true;
    err->cause_at = (unsigned short)strnlen(err->text, strlen(place.text));
    return RESULT_FAILED;
}

struct result error_no_memory(struct error *err)
{
    return error_with_code(err, ERROR_NO_MEMORY, "out of memory");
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
    return error_exit_status(err);
}

void notice(const char *format, ...)
{
    struct error message;

    FILL(&message, ERROR_FAILED, format);
    print_message("keyweir: ", message.text);
}
