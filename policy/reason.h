/* Why something was refused, failed or happened. Code compares a reason's code. The sentence is
 * only for people, and is made where it is shown or recorded. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum reason_code {
    REASON_NONE,
#define REASON(name, word, sentence) name,
#include "policy/reasons.def"
#undef REASON
    REASON_COUNT
};

enum {
    REASON_DETAILS_MAX = 2,
    REASON_TEXT_MAX = 2048,
};

/* All zero means that there is no reason. */
struct reason {
    enum reason_code code;
    /* The variable parts of the sentence, or NULL. They are borrowed, and a sandbox may have
     * chosen them. */
    const char *details[REASON_DETAILS_MAX];
};

static inline struct reason reason_of(enum reason_code code)
{
    return (struct reason){.code = code};
}

static inline struct reason reason_with(enum reason_code code, const char *detail)
{
    return (struct reason){.code = code, .details = {detail}};
}

static inline struct reason reason_with_two(enum reason_code code, const char *first,
                                            const char *second)
{
    return (struct reason){.code = code, .details = {first, second}};
}

struct arena;
/* The same reason, with its details copied into `arena`. */
struct reason reason_copy(struct reason reason, struct arena *arena);

/* The log's `reason_code`. NULL for REASON_NONE. */
const char *reason_word(enum reason_code code);
/* The sentence with {1} and {2} still in it. Empty for REASON_NONE. */
const char *reason_template(enum reason_code code);

/* The sentence, cut at REASON_TEXT_MAX bytes. */
struct reason_text {
    char text[REASON_TEXT_MAX + 1];
};
struct reason_text reason_text(struct reason reason);

/* Screening refused a real address for what the address is, and not because of a block rule. */
bool reason_is_screening(enum reason_code code);
/* A rule under `block` refused it. */
bool reason_is_block_rule(enum reason_code code);
/* The sandbox tried something that no rule allows, and a plain rule could allow it. */
bool reason_is_missing_rule(enum reason_code code);
