/* Finds keys in a text of no known form: a comment, a command, or a value that is no key itself. */
#include <ctype.h>

#include "base/charset.h"
#include "base/texts.h"
#include "policy/files/document.h"
#include "policy/files/key_shapes.h"
#include "vm-launcher/inspect/redact/redact_private.h"

#define SPACES " \t\r\n"

enum {
    /* Of a value after a name. It bounds the work that each name in a text can cause. */
    LOOKAHEAD_MAX = 128
};

static bool is_port(struct span text)
{
    size_t len = 0;

    while (len < text.len && isdigit((uint8_t)text.data[len]))
        len++;
    return len == text.len || text.data[0] == '$' || (len && is_one_of(text.data[len], ",;?#'"));
}

/* The length of the login that starts `url`, which follows "://". 0 if it has none. */
static size_t login_length(struct span url)
{
    const char *next = span_find(url, SPAN("://"));

    url = span_first(url, next ? (size_t)(next - url.data) : url.len);
    url = span_first(url, length_before(url, SPACES "\""));

    struct span authority = span_first(url, length_before(url, "/"));
    const char *end = memrchr(authority.data, '@', authority.len);
    size_t user_len = length_before(authority, ":[");
    struct span host = span_after(authority, end ? (size_t)(end - url.data) : user_len + 1);
    bool has_colon = user_len < authority.len && authority.data[user_len] == ':' &&
                     (!end || authority.data + user_len < end);

    /* People write a slash in a password without encoding it. What precedes it is then no host. */
    if (has_colon && (end ? length_before(host, ".:") == host.len : !is_port(host)))
        end = memrchr(url.data, '@', url.len);
    return end ? (size_t)(end - url.data) : 0;
}

/* Such as {password} in Python's f-string, or <password> in instructions. */
static bool is_template(struct span text)
{
    return (span_starts_with(text, SPAN("{")) && span_ends_with(text, SPAN("}"))) ||
           (span_starts_with(text, SPAN("<")) && span_ends_with(text, SPAN(">")));
}

/* Adds what may be shown of a login, and its '@'. */
static void redact_login(const struct redaction *redaction, struct span login)
{
    struct span password = login;
    struct span user = span_split(&password, ':');
    bool has_password = password.len && !span_is(password, "x-oauth-basic");
    bool is_token = !stands_for_key(redaction, user) &&
                    (has_key_shape(user) || (!has_password && user.len >= KEY_LEN_MIN &&
                                             length_before(user, ".%@") == user.len));
    bool loses_password = has_password && !stands_for_key(redaction, password) &&
                          !(redaction->keeps_templates && is_template(password));

    if (is_token || (loses_password && redaction->drops_whole_logins))
        return;
    buffer_add(redaction->out, loses_password ? span_first(login, user.len + 1) : login);
    buffer_add(redaction->out, SPAN("@"));
}

void redact_logins(const struct redaction *redaction, struct span text)
{
    for (const char *at; (at = span_find(text, SPAN("://")));) {
        size_t start = (size_t)(at - text.data) + strlen("://");
        size_t len = login_length(span_after(text, start));

        buffer_add(redaction->out, span_first(text, start));
        if (len)
            redact_login(redaction, span_bytes(text.data + start, len));
        text = span_after(text, start + (len ? len + 1 : 0));
    }
    buffer_add(redaction->out, text);
}

static size_t word_length(struct span text)
{
    size_t len = 0;

    while (len < text.len &&
           (isalnum((uint8_t)text.data[len]) || is_one_of(text.data[len], "_-.+")))
        len++;
    return len;
}

static size_t count_leading(struct span text, const char *characters)
{
    size_t len = 0;

    while (len < text.len && is_one_of(text.data[len], characters))
        len++;
    return len;
}

/* Where a value lies in the text after its name. */
struct value_place {
    size_t start;
    const char *ends; /* NULL if there is no value */
    bool may_be_prose;
};

static struct value_place find_value(struct span name, struct span text)
{
    size_t at = count_leading(text, "\\\"'");

    at += count_leading(span_after(text, at), " \t" NO_BREAK_SPACE);
    if (at == text.len || !is_one_of(text.data[at], "=:") ||
        span_starts_with(span_after(text, at), SPAN("://")))
        return (struct value_place){0};

    bool has_colon = text.data[at++] == ':';

    /* After `name=` and a space, another word begins. */
    if (has_colon || at > 1)
        at += count_leading(span_after(text, at), " \t" NO_BREAK_SPACE);
    if (span_starts_with(span_after(text, at), SPAN("\\\"")))
        return (struct value_place){.start = at + 2, .ends = "\\\"\r\n"};
    if (at < text.len && is_one_of(text.data[at], "\"'"))
        return (struct value_place){.start = at + 1,
                                    .ends = text.data[at] == '"' ? "\"\r\n" : "'\r\n"};
    if (at < text.len && text.data[at] == '`')
        return (struct value_place){.start = at + 1, .ends = "`\r\n"};
    if (span_is_nocase(name, "Authorization"))
        return (struct value_place){.start = at, .ends = "\\\"'\r\n"};
    return (struct value_place){
        .start = at, .ends = has_colon ? SPACES "\"'@" : SPACES "\"'&;", .may_be_prose = has_colon};
}

/* In "Get a key: ask the team", more words follow. */
static bool is_prose(struct span value, struct span after)
{
    after = span_after(after, count_leading(after, " \t"));
    return span_find(value, SPAN("://")) ||
           (after.len && (isalpha((uint8_t)after.data[0]) || after.data[0] == '@'));
}

/* `text` follows the word `name`. Returns how much of it has been dealt with. */
static size_t redact_named_value(const struct redaction *redaction, struct span name,
                                 struct span text)
{
    static const char *const more_names[] = {"Authorization",   "sig", "signature", "AccountKey",
                                             "X-Amz-Signature", NULL};
    struct value_place place = find_value(name, text);

    if (!place.ends)
        return 0;
    if (texts_contain_nocase(more_names, name))
        name = SPAN("token");
    if (!names_key(name) && !secret_of_variable(redaction, name))
        return 0;

    struct span rest = span_after(text, place.start);
    struct span value =
        span_first(rest, length_before(span_first(rest, LOOKAHEAD_MAX), place.ends));

    if (!is_key_value(redaction, name, value) || span_starts_with(value, SPAN("$(")) ||
        (place.may_be_prose && is_prose(value, span_after(rest, value.len))))
        return 0;
    value = span_first(rest, length_before(rest, place.ends));
    buffer_add(redaction->out, span_first(text, place.start));
    buffer_add(redaction->out, key_value_remainder(redaction, value));
    return place.start + value.len;
}

/* As in Go's user:password@tcp(host)/database. Returns how much of `text` is the password. */
static size_t driver_password_length(const struct redaction *redaction, struct span text)
{
    const char *end = span_find(span_first(text, LOOKAHEAD_MAX), SPAN("@tcp("));
    struct span password = span_first(text, end ? (size_t)(end - text.data) : 0);

    return length_before(password, SPACES) < password.len || stands_for_key(redaction, password)
               ? 0
               : password.len;
}

static bool is_placeholder_in_sentence(const struct redaction *redaction, struct span word)
{
    while (span_ends_with(word, SPAN(".")))
        word.len--;
    return stands_for_key(redaction, word);
}

static void redact_words(const struct redaction *redaction, struct span text)
{
    bool has_driver_login = span_find(text, SPAN("@tcp("));

    while (text.len) {
        struct span word = span_first(text, word_length(text));

        if (!word.len) {
            char mark = text.data[0];

            buffer_add(redaction->out, span_first(text, 1));
            text = span_after(text, 1);
            if (mark == ':' && has_driver_login && !span_starts_with(text, SPAN("//")))
                text = span_after(text, driver_password_length(redaction, text));
            continue;
        }
        if (!has_key_shape(word) || is_placeholder_in_sentence(redaction, word))
            buffer_add(redaction->out, word);
        text = span_after(text, word.len);
        text = span_after(text, redact_named_value(redaction, word, text));
    }
}

static size_t base64_length(struct span text)
{
    size_t len = 0;

    while (len < text.len && (isalnum((uint8_t)text.data[len]) || is_one_of(text.data[len], "+/=")))
        len++;
    return len;
}

size_t asset_length(struct span text)
{
    static const struct {
        const char *prefix;
        size_t len;
    } digests[] = {{.prefix = "sha256-", .len = 44},
                   {.prefix = "sha384-", .len = 64},
                   {.prefix = "sha512-", .len = 88}};

    for (size_t i = 0; i < COUNT_OF(digests); i++) {
        struct span rest = span_after(text, strlen(digests[i].prefix));

        if (span_starts_with(text, span_of(digests[i].prefix)) &&
            base64_length(rest) == digests[i].len)
            return strlen(digests[i].prefix) + digests[i].len;
    }
    if (!span_starts_with(text, SPAN("data:")))
        return 0;

    size_t head = length_before(span_first(text, LOOKAHEAD_MAX), "," SPACES) + 1;

    return span_ends_with(span_first(text, head), SPAN(";base64,"))
               ? head + base64_length(span_after(text, head))
               : 0;
}

void redact_key_shapes(const struct redaction *redaction, struct span text)
{
    while (text.len) {
        size_t asset = asset_length(text);
        size_t len = asset ? asset : word_length(text);
        struct span word = span_first(text, len ? len : 1);

        if (asset || !has_key_shape(word) || is_placeholder_in_sentence(redaction, word))
            buffer_add(redaction->out, word);
        text = span_after(text, word.len);
    }
}

/* Adds a web address without a key that ends its path. `url` follows "://". */
static void redact_url_path(const struct redaction *redaction, struct span url)
{
    struct span path = span_first(url, length_before(url, "?#"));

    path.len -= span_ends_with(path, SPAN("/"));

    const char *slash = memrchr(path.data, '/', path.len);
    struct span before = span_first(path, slash ? (size_t)(slash - path.data) : path.len);
    struct span last = span_after(path, before.len + 1);
    const char *earlier = memrchr(before.data, '/', before.len);
    struct span previous = span_after(before, earlier ? (size_t)(earlier - before.data) + 1 : 0);

    if (is_key_in_url_path(previous, last) && !stands_for_key(redaction, last)) {
        buffer_add(redaction->out, span_first(url, before.len + 1));
        url = span_after(url, length_before(url, "?#"));
    }
    buffer_add(redaction->out, url);
}

static void redact_url_paths(const struct redaction *redaction, struct span text)
{
    static const char *const schemes[] = {"http", "https", "ws", "wss", NULL};

    for (const char *at; (at = span_find(text, SPAN("://")));) {
        struct span before = span_first(text, (size_t)(at - text.data));
        bool is_web = false;

        TEXTS_FOREACH (scheme, schemes)
            is_web |= span_ends_with(before, span_of(scheme));
        buffer_add(redaction->out, span_first(text, before.len + strlen("://")));
        text = span_after(text, before.len + strlen("://"));

        struct span url = span_first(text, is_web ? length_before(text, SPACES "\"'`,;)]\\") : 0);

        redact_url_path(redaction, url);
        text = span_after(text, url.len);
    }
    buffer_add(redaction->out, text);
}

void redact_free_text(const struct redaction *redaction, struct span text)
{
    CLEANUP(buffer_free) struct buffer without_logins = {0};
    CLEANUP(buffer_free) struct buffer without_url_keys = {0};
    struct redaction step = *redaction;

    step.out = &without_logins;
    redact_logins(&step, text);
    step.out = &without_url_keys;
    /* A remote's path may look like a key, as a gist's does. */
    if (redaction->drops_whole_logins)
        buffer_add(step.out, buffer_span(&without_logins));
    else
        redact_url_paths(&step, buffer_span(&without_logins));
    redaction->out->failed |= without_logins.failed || without_url_keys.failed;
    redact_words(redaction, buffer_span(&without_url_keys));
}
