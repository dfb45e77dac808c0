/* What went wrong and how to fix it, in words for the user. */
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

struct error {
    enum exit_status status;
    bool located; /* the text starts with FILE:LINE:COLUMN */
    char text[1024];
};

/* Each fills `err` and returns a failure. The arguments may point into `err` itself. */
struct result error_set(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
struct result error_usage(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends the meaning of errno, and leaves errno as it was. */
struct result error_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
struct result error_at(struct error *err, const char *file, unsigned line, unsigned column,
                       const char *format, ...) PRINTF_LIKE(5, 6);
struct result error_no_memory(struct error *err);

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
#define error_set(...) always_failed(error_set(__VA_ARGS__))
#define error_usage(...) always_failed(error_usage(__VA_ARGS__))
#define error_errno(...) always_failed(error_errno(__VA_ARGS__))
#define error_no_memory(...) always_failed(error_no_memory(__VA_ARGS__))
#endif
