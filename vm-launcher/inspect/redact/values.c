/* Tells a key from a setting. The app must still start, so this spares more than key_shapes.h. */
#include <ctype.h>

#include "base/charset.h"
#include "base/texts.h"
#include "policy/files/key_shapes.h"
#include "vm-launcher/inspect/redact/redact_private.h"

#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC DIGITS CAPITALS "abcdefghijklmnopqrstuvwxyz"

enum {
    SHAPE_LEN_MAX = 256, /* the start of a longer word tells its shape */
    AMOUNT_LEN_MAX = 12,
    HEX_KEY_LEN_MIN = 32,
};

static bool consists_of(struct span text, const char *characters)
{
    for (size_t i = 0; i < text.len; i++)
        if (!is_one_of(text.data[i], characters))
            return false;
    return text.len > 0;
}

bool contains_any_nocase(struct span text, const char *const *parts)
{
    TEXTS_FOREACH (part, parts)
        for (size_t at = 0, len = strlen(part); at + len <= text.len; at++)
            if (span_equal_nocase(span_bytes(text.data + at, len), span_bytes(part, len)))
                return true;
    return false;
}

const struct declared_secret *secret_of_variable(const struct redaction *redaction,
                                                 struct span name)
{
    const struct declared_secret *secret = redaction->secrets;

    while (secret && !texts_contain(secret->variables, name))
        secret = secret->next;
    return secret;
}

/* $ecret1 is more likely a password, so a name without braces must be in capitals. */
static bool is_reference(struct span value)
{
    if (span_starts_with(value, SPAN("${")) && span_ends_with(value, SPAN("}")))
        return consists_of(span_bytes(value.data + 2, value.len - 3), ALPHANUMERIC "_.?");
    return value.len > 1 && value.data[0] == '$' && !isdigit((uint8_t)value.data[1]) &&
           consists_of(span_after(value, 1), CAPITALS DIGITS "_");
}

bool stands_for_key(const struct redaction *redaction, struct span value)
{
    for (const struct declared_secret *secret = redaction->secrets; secret; secret = secret->next)
        if (span_is(value, secret->placeholder))
            return true;
    return is_reference(value);
}

static bool is_masked(const char *word)
{
    char masked[SHAPE_LEN_MAX + 1];

    span_to_string(span_of(word), masked, sizeof masked);
    mask_likely_keys(masked);
    return strcmp(masked, word) != 0;
}

/* Base64's signs break a key into runs that are each too short to tell. A path or a model's name
 * has more signs, or fewer capitals. */
static bool is_broken_base64(struct span word)
{
    char joined[SHAPE_LEN_MAX + 1];
    size_t capitals = 0;
    size_t len = 0;

    for (size_t i = 0; i < word.len; i++) {
        capitals += isupper((uint8_t)word.data[i]) != 0;
        if (isalnum((uint8_t)word.data[i]))
            joined[len++] = word.data[i];
    }
    joined[len] = '\0';
    return consists_of(word, ALPHANUMERIC "+/=_-") && (word.len - len) * 7 <= word.len &&
           capitals * 9 >= len * 2 && is_masked(joined);
}

bool has_key_shape(struct span word)
{
    char text[SHAPE_LEN_MAX + 1];

    word = span_first(word, SHAPE_LEN_MAX);
    if (word.len < KEY_LEN_MIN || !span_to_string(word, text, sizeof text))
        return false;
    return looks_like_token(word) || is_masked(text) || is_broken_base64(word);
}

/* What names_credential() says without the numbers in the name, as in DB_PASSWORD2, and for the
 * words of wallets and hashes. */
bool names_key(struct span name)
{
    static const char *const phrases[] = {"mnemonic",        "seed_phrase", "seedphrase",
                                          "seed_words",      "wallet_seed", "master_seed",
                                          "recovery_phrase", NULL};
    char text[sizeof "secret_" + SHAPE_LEN_MAX] = "secret_";
    size_t len = contains_any_nocase(name, phrases) ? strlen(text) : 0;

    for (size_t i = 0; i < name.len && len < sizeof text; i++)
        if (!isdigit((uint8_t)name.data[i]))
            text[len++] = name.data[i];
    while (len && is_one_of(text[len - 1], "_-."))
        len--;

    size_t last = len;

    while (last && !is_one_of(text[last - 1], "_-."))
        last--;
    return names_credential(name) || names_credential(span_bytes(text, len)) ||
           span_is_nocase(span_bytes(text + last, len - last), "salt");
}

/* Such as ACCESS_TOKEN_EXPIRE_MINUTES=30. */
static bool is_amount(struct span name, struct span value)
{
    static const char *const measures[] = {
        "expir", "ttl",  "length", "minutes",  "seconds",  "hours",   "days",  "_age", "lifetime",
        "_min_", "_max", "rounds", "interval", "duration", "timeout", "limit", "_len", NULL};

    /* BCRYPT_SALT=10 is a number of rounds. */
    if (value.len <= 2 && consists_of(value, DIGITS) &&
        contains_any_nocase(name, (const char *[]){"salt", NULL}))
        return true;
    return value.len <= AMOUNT_LEN_MAX && isdigit((uint8_t)value.data[0]) &&
           consists_of(value, DIGITS " .smhdwy") && contains_any_nocase(name, measures);
}

/* Such as TLS_KEY=./tls/server.key. A key in Base64 may start with a slash, but has no dot. */
static bool is_path_of_key(struct span name, struct span value)
{
    static const char *const passwords[] = {"pass", "pwd", NULL};

    return (span_starts_with(value, SPAN("./")) || span_starts_with(value, SPAN("../")) ||
            span_starts_with(value, SPAN("~/")) ||
            (value.data[0] == '/' && span_find(value, SPAN(".")))) &&
           consists_of(value, ALPHANUMERIC "/._-~") && !contains_any_nocase(name, passwords);
}

/* A web address without a login, under a key's name, is itself the key, as a webhook's is. */
static bool is_url_to_keep(struct span name, struct span value)
{
    size_t scheme_len = length_before(value, "/ ");

    if (!scheme_len || !span_starts_with(span_after(value, scheme_len - 1), SPAN("://")))
        return false;
    return !names_key(name) || !span_starts_with(value, SPAN("http")) ||
           span_find(find_url_credentials(value), SPAN(":"));
}

static int class_of(char c)
{
    return isdigit((uint8_t)c) ? '0' : islower((uint8_t)c) ? 'a' : isupper((uint8_t)c) ? 'A' : '-';
}

bool is_key_in_url_path(struct span previous, struct span segment)
{
    static const char *const before_ids[] = {"commit",  "tree",     "blob",  "raw",
                                             "archive", "accounts", "zones", NULL};
    size_t changes = 0;
    bool has_capital = false;

    if (segment.len < KEY_LEN_MIN || !consists_of(segment, ALPHANUMERIC "_-") ||
        texts_contain_nocase(before_ids, previous))
        return false;
    /* With dashes, it is a UUID, which names a tenant or a project. */
    if (consists_of(segment, DIGITS "abcdefABCDEF-"))
        return segment.len >= HEX_KEY_LEN_MIN && !span_find(segment, SPAN("-"));
    for (size_t i = 1; i < segment.len; i++) {
        has_capital |= isupper((uint8_t)segment.data[i]) != 0;
        changes += isalnum((uint8_t)segment.data[i - 1]) &&
                   class_of(segment.data[i]) != class_of(segment.data[i - 1]);
    }
    return (has_capital || consists_of(segment, ALPHANUMERIC)) && changes * 3 >= segment.len;
}

bool is_key_value(const struct redaction *redaction, struct span name, struct span value)
{
    static const char *const switches[] = {"on", "off", "null", "none", NULL};

    if (!value.len || stands_for_key(redaction, value))
        return false;
    if (secret_of_variable(redaction, name))
        return true;
    if (is_url_to_keep(name, value) || is_amount(name, value) || is_path_of_key(name, value) ||
        texts_contain_nocase(switches, value))
        return false;
    return is_credential(names_key(name) ? SPAN("token") : name, value) ||
           (consists_of(value, ALPHANUMERIC "+/=_-") && has_key_shape(value));
}

struct span key_value_remainder(const struct redaction *redaction, struct span value)
{
    const char *space = memrchr(value.data, ' ', value.len);
    struct span scheme = span_first(value, space ? (size_t)(space - value.data) : 0);
    static const char *const schemes[] = {
        "Bearer",         "token", "Authorization: Bearer", "Authorization: token", "X-Api-Key:",
        "Private-Token:", NULL};

    if (texts_contain_nocase(schemes, scheme) &&
        stands_for_key(redaction, span_after(value, scheme.len + 1)))
        return value;
    for (const struct declared_secret *secret = redaction->secrets; secret; secret = secret->next)
        if (span_find(value, span_of(secret->placeholder)))
            return span_of(secret->placeholder);
    return SPAN("");
}
