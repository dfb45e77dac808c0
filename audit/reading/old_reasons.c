/* Matches an old record's sentence against today's sentences and their former wordings. */
#include "audit/reading/old_reasons.h"

#define BEFORE_GIT_REF "no git rule allows a push to "

/* Sentences that old logs hold, and that policy/reasons.def no longer has in this form. */
static const struct {
    enum reason_code code;
    const char *sentence;
} former_wordings[] = {
    {.code = REASON_SNI_MISSING, .sentence = "its TLS names no host"},
    {.code = REASON_STAND_INS_FULL,
     .sentence = "every stand-in address is taken; see stand_ins in the host configuration"},
    {.code = REASON_REPLY_UNSEARCHABLE, .sentence = "the origin's compressed reply is corrupt"},
    {.code = REASON_FOREIGN_CREDENTIAL,
     .sentence = "the secret {1} is exclusive, and this request has another credential"},
    {.code = REASON_BODY_UNSEARCHABLE,
     .sentence = "a form over 64 KiB cannot be checked for credentials"},
    {.code = REASON_CLIENT_HANDSHAKE_FAILED,
     .sentence = "the client did not accept keyweir's certificate ({1}); if it pins certificates "
                 "or has its own, list the host under 'passthrough'"},
    {.code = REASON_REFRESH_FAILED, .sentence = "secret '{1}' from the vault entry '{2}"},
};

/* How many fixed bytes the template has, if the sentence fits it; else 0. */
static size_t fit(const char *template, struct span sentence)
{
    size_t fixed = strcspn(template, "{");

    if (!span_starts_with(sentence, span_bytes(template, fixed)))
        return 0;
    sentence = span_after(sentence, fixed);
    for (const char *rest = template + fixed; *rest;) {
        rest += strlen("{1}");

        struct span part = span_bytes(rest, strcspn(rest, "{"));

        rest += part.len;
        fixed += part.len;
        if (!*rest)
            return span_ends_with(sentence, part) ? fixed : 0;

        const char *found = span_find(sentence, part);

        if (!found)
            return 0;
        sentence = span_after(sentence, (size_t)(found - sentence.data) + part.len);
    }
    return sentence.len ? 0 : fixed;
}

struct best_fit {
    enum reason_code code;
    size_t start_len;
    size_t fixed_len;
};

/* A sandbox chooses some details, and can put another template's words in them. It cannot choose
 * how a sentence starts, so the template with the longest fixed start wins. */
static void consider(struct best_fit *best, enum reason_code code, const char *template,
                     struct span sentence)
{
    struct best_fit next = {
        .code = code, .start_len = strcspn(template, "{"), .fixed_len = fit(template, sentence)};

    if (next.fixed_len && (next.start_len > best->start_len ||
                           (next.start_len == best->start_len && next.fixed_len > best->fixed_len)))
        *best = next;
}

/* For a sentence that is all detail, such as an error's text, only the record tells the code. */
static enum reason_code code_by_event(const struct entry *entry)
{
    if (entry_has(entry, "kind", "gate_restart"))
        return REASON_GATE_DIED;
    if (entry_has(entry, "event", "exec") || entry_has(entry, "event", "file"))
        return REASON_JOB_FAILED;
    if (entry_has(entry, "event", "close") && entry_has(entry, "verdict", "deny"))
        return REASON_HTTP2_BAD_CONNECTION;
    if (entry_has(entry, "event", "close") || entry_has(entry, "event", "http"))
        return REASON_CONNECTION_FAILED;
    return REASON_NONE;
}

enum reason_code old_reason_code(const struct entry *entry)
{
    struct span sentence = span_of(entry_text(entry, "reason"));
    struct best_fit best = {0};

    if (sentence.len == 0)
        return REASON_NONE;
    /* These two hold any error's text, which may equal another reason's sentence. */
    if (entry_has(entry, "event", "stop"))
        return REASON_RUN_FAILED;
    if (entry_has(entry, "event", "policy"))
        return REASON_RELOAD_REFUSED;
    for (enum reason_code code = REASON_NONE + 1; code < REASON_COUNT; code++)
        consider(&best, code, reason_template(code), sentence);
    for (size_t i = 0; i < COUNT_OF(former_wordings); i++)
        consider(&best, former_wordings[i].code, former_wordings[i].sentence, sentence);
    return best.code ? best.code : code_by_event(entry);
}

const char *old_reason_git_ref(const struct entry *entry)
{
    const char *sentence = entry_text(entry, "reason");

    return span_starts_with(span_of(sentence), SPAN(BEFORE_GIT_REF))
               ? sentence + strlen(BEFORE_GIT_REF)
               : NULL;
}
