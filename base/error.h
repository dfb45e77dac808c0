/* What went wrong: a code for programs, and the cause and the fix in words for the user. */
#pragma once

#include "base/result.h"

enum exit_status {
    EXIT_USAGE = 2, /* wrong usage, an invalid file or a missing secret */
    EXIT_TIME_LIMIT = 124,
    EXIT_KEYWEIR_FAILED = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

/* The kinds of error that callers tell apart. Each has a row in the table in error.c. A new code
 * also needs an HTTP status in api/daemon, and a row in docs/daemon.md. */
enum error_code {
    ERROR_FAILED, /* keyweir or the host failed, and no other code says more */
    ERROR_USAGE,
    ERROR_NOT_FOUND,
    ERROR_EXISTS,
    ERROR_STALE_REVISION,
    ERROR_UNAUTHENTICATED,
    ERROR_NOT_GRANTED,
    ERROR_WRONG_METHOD,
    ERROR_TOO_LARGE,
    ERROR_TOO_MANY,
    ERROR_NO_SUCH_FILE, /* a path in a copy */
    ERROR_IS_A_FOLDER,
    ERROR_NO_MEMORY,
    ERROR_UNSUPPORTED_VERSION,
    ERROR_UNAVAILABLE,
    ERROR_SANDBOX_ENDED,
    ERROR_NO_ANSWER,
    ERROR_TIME_LIMIT, /* the sandbox's own `timeout` or `idle_timeout` */
    ERROR_CODE_COUNT,
};

struct error {
    enum error_code code;
    bool located;            /* the text starts with FILE:LINE:COLUMN */
    unsigned short cause_at; /* where the text goes on after that place; 0 if that is not known */
    char text[1024];
};

/* Each fills `err` and returns a failure. The arguments may point into `err` itself. The code is
 * ERROR_FAILED from error_set and error_errno, and ERROR_USAGE from error_usage and error_at. */
struct result error_with_code(struct error *err, enum error_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);
struct result error_set(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
struct result error_usage(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends the meaning of errno, and leaves errno as it was. */
struct result error_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
struct result error_at(struct error *err, const char *file, unsigned line, unsigned column,
                       const char *format, ...) PRINTF_LIKE(5, 6);
struct result error_no_memory(struct error *err);

/* The code's word in JSON. A word never changes, because users' programs compare it. */
const char *error_code_word(enum error_code code);
/* An unknown word, as from a newer keyweir, gives ERROR_FAILED. So does NULL. */
enum error_code error_code_from_word(const char *word);
enum exit_status error_exit_status(const struct error *err);
/* The text without the place that error_at() put before it. */
const char *error_cause(const struct error *err);

/* Each later error and notice of the process passes through `mask`. Call it before any thread
 * starts. */
void error_mask_keys(void (*mask)(char *text));

/* Prints the error on standard error and returns the exit status for it. */
int error_report(const struct error *err);

/* Prints "keyweir: " and one message on standard error. Control characters come out escaped. */
void notice(const char *format, ...) PRINTF_LIKE(1, 2);

#ifdef __clang_analyzer__
/* The analyser sees one file at a time, and would follow paths on which an error is a success. */
static inline struct result always_failed(struct result result)
{
    (void)result;
    return RESULT_FAILED;
}
#define error_with_code(...) always_failed(error_with_code(__VA_ARGS__))
#define error_set(...) always_failed(error_set(__VA_ARGS__))
#define error_usage(...) always_failed(error_usage(__VA_ARGS__))
#define error_errno(...) always_failed(error_errno(__VA_ARGS__))
#define error_no_memory(...) always_failed(error_no_memory(__VA_ARGS__))
#endif
