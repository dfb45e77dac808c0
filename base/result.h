/* The one way in which a call reports failure. A zeroed result is a failure. */
#pragma once

#include <stdbool.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

struct result {
    bool ok;
};

#define RESULT_OK ((struct result){.ok = true})
#define RESULT_FAILED ((struct result){.ok = false})

static inline bool result_failed(struct result result)
{
    return !result.ok;
}

static inline struct result result_from(bool ok)
{
    return (struct result){.ok = ok};
}

/* Passes a failure on to the caller. */
#define TRY(call)                 \
    do {                          \
        if (result_failed(call))  \
            return RESULT_FAILED; \
    } while (0)
