/* cmocka, with the headers that it expects first, and assertions for our own types. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/result.h"
#include "base/span.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_ok(call) assert_false(result_failed(call))
#define assert_fails(call) assert_true(result_failed(call))

static inline void assert_span(struct span actual, const char *expected)
{
    if (!span_is(actual, expected))
        fail_msg("\"%.*s\" is not \"%s\"", SPAN_FORMAT(actual), expected);
}

static inline void assert_mentions(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" does not mention \"%s\"", text, part);
}

/* For property tests: the same seed gives the same sequence everywhere (xorshift). */
static inline uint32_t next_random(uint32_t *seed)
{
    *seed ^= *seed << 13;
    *seed ^= *seed >> 17;
    *seed ^= *seed << 5;
    return *seed;
}
