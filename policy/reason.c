/* Turns a reason into its word and its sentence, from the table in reasons.def. */
#include "policy/reason.h"

#include "base/arena.h"

static const struct {
    const char *word;
    const char *sentence;
} reasons[REASON_COUNT] = {
    [REASON_NONE] = {.sentence = ""},
#define REASON(name, its_word, its_sentence) \
    [name] = {.word = (its_word), .sentence = (its_sentence)},
#include "policy/reasons.def"
#undef REASON
};

struct reason reason_copy(struct reason reason, struct arena *arena)
{
    for (size_t i = 0; i < REASON_DETAILS_MAX; i++)
        if (reason.details[i])
            reason.details[i] = arena_string(arena, span_of(reason.details[i]));
    return reason;
}

const char *reason_word(enum reason_code code)
{
    return reasons[code].word;
}

const char *reason_template(enum reason_code code)
{
    return reasons[code].sentence;
}

struct reason_text reason_text(struct reason reason)
{
    struct reason_text out;
    size_t len = 0;

    for (const char *rest = reasons[reason.code].sentence; *rest;) {
        bool is_detail = *rest == '{';
        size_t used = is_detail ? strlen("{1}") : strcspn(rest, "{");
        struct span part =
            is_detail ? span_of(reason.details[rest[1] - '1']) : span_bytes(rest, used);

        part = span_first(part, REASON_TEXT_MAX - len);
        if (part.len)
            memcpy(out.text + len, part.data, part.len);
        len += part.len;
        rest += used;
    }
    out.text[len] = '\0';
    return out;
}

bool reason_is_screening(enum reason_code code)
{
    return code == REASON_PRIVATE_NAME || code == REASON_PRIVATE_ADDRESS ||
           code == REASON_LOOPBACK_ADDRESS || code == REASON_METADATA_ADDRESS ||
           code == REASON_RESERVED_ADDRESS || code == REASON_STAND_IN_ADDRESS ||
           code == REASON_OWN_ADDRESS;
}

bool reason_is_block_rule(enum reason_code code)
{
    return code == REASON_BLOCKED || code == REASON_BLOCKED_ADDRESS ||
           code == REASON_BLOCKED_CLAIMED_NAME || code == REASON_BLOCKED_REQUEST;
}

bool reason_is_missing_rule(enum reason_code code)
{
    return code == REASON_NO_RULE_FOR_NAME || code == REASON_NO_RULE_FOR_ADDRESS ||
           code == REASON_NO_RULE_FOR_PORT || code == REASON_NO_RULE_FOR_UDP_PORT ||
           code == REASON_NO_RULE_FOR_REQUEST || code == REASON_PRIVATE_ADDRESS ||
           code == REASON_PROXY_UNLISTED_NAME;
}
