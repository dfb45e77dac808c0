#include "supervisor/modes/wrap/credentials.h"

#include "base/texts.h"

enum {
    TOKEN_LEN_MIN = 20,
};

bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

size_t length_before(struct span text, const char *ends)
{
    size_t len = 0;

    while (len < text.len && !is_one_of(text.data[len], ends))
        len++;
    return len;
}

static bool contains_nocase(struct span text, const char *part)
{
    for (; text.len; text = span_after(text, 1))
        if (span_is_nocase(span_first(text, strlen(part)), part))
            return true;
    return false;
}

static bool ends_with_any(struct span word, const char *const *endings)
{
    TEXTS_FOREACH (ending, endings)
        if (word.len >= strlen(ending) &&
            span_is_nocase(span_after(word, word.len - strlen(ending)), ending))
            return true;
    return false;
}

/* Bundler names a server's login after the host: BUNDLE_GEMS__EXAMPLE__COM. */
static bool names_bundler_login(struct span name)
{
    static const char *const settings[] = {"BUNDLE_BUILD__", "BUNDLE_LOCAL__",    "BUNDLE_MIRROR__",
                                           "BUNDLE_GEM__",   "BUNDLE_OVERRIDE__", NULL};

    TEXTS_FOREACH (setting, settings)
        if (span_starts_with(name, span_of(setting)))
            return false;
    return span_starts_with(name, SPAN("BUNDLE_")) && span_find(name, SPAN("__"));
}

bool names_credential(struct span name)
{
    static const char *const anywhere[] = {"token",      "secret", "password",  "passwd",
                                           "passphrase", "apikey", "accesskey", "privatekey",
                                           "secretkey",  NULL};
    static const char *const at_the_end[] = {
        "key",    "pass",  "pwd",        "pat",         "auth",    "dsn",     "jwt",
        "cookie", "creds", "credential", "credentials", "secrets", "webhook", NULL};
    static const char *const descriptions[] = {
        "dir", "file",  "path", "url",  "uri",     "endpoint", "name",    "type",    "limit", "ttl",
        "ms",  "count", "max",  "size", "timeout", "command",  "backend", "enabled", NULL};
    static const char *const others[] = {
        "AWS_ACCESS_KEY_ID", "BW_SESSION", "KUBE_CONFIG_DATA",           "DOCKER_AUTH_CONFIG",
        "npmAuthIdent",      "SSHPASS",    "OTEL_EXPORTER_OTLP_HEADERS", NULL};
    static const char *const parts[] = {"OP_SESSION_", "CONNECTION_STRING", "_API_KEY_",
                                        "_PRIVATE_KEY_", NULL};
    struct span last = SPAN("");
    bool has_word = false;

    for (struct span rest = name; rest.len;) {
        struct span word = span_first(rest, length_before(rest, "_-./:"));

        rest = span_after(rest, word.len + 1);
        has_word |= ends_with_any(word, anywhere);
        last = word.len ? word : last;
    }
    TEXTS_FOREACH (part, parts)
        has_word |= contains_nocase(name, part);
    if (texts_contain(others, name) || contains_nocase(name, "WEBHOOK_URL") ||
        names_bundler_login(name))
        return true;
    if (span_is(name, "PWD") || contains_nocase(name, "PUBLIC_KEY") ||
        texts_contain_nocase(descriptions, last))
        return false;
    return has_word || texts_contain_nocase(at_the_end, last);
}

bool looks_like_token(struct span text)
{
    static const char *const prefixes[] = {"sk-",   "sk_live_", "ghp_",        "gho_",   "ghs_",
                                           "ghu_",  "glpat-",   "github_pat_", "xoxb-",  "xoxp-",
                                           "pypi-", "AKIA",     "AIza",        "eyJhbG", NULL};

    TEXTS_FOREACH (prefix, prefixes)
        if (span_starts_with(text, span_of(prefix)))
            return length_before(text, " \t/") >= TOKEN_LEN_MIN;
    return false;
}

struct span find_url_credentials(struct span text)
{
    for (const char *at; (at = span_find(text, SPAN("://")));) {
        text = span_after(text, (size_t)(at - text.data) + strlen("://"));

        struct span authority = span_first(text, length_before(text, "/ \t\r\n\"'"));
        const char *end = memrchr(authority.data, '@', authority.len);
        struct span user = span_first(authority, end ? (size_t)(end - authority.data) + 1 : 0);

        /* One that refers to a variable gets that variable's placeholder. */
        if ((span_find(user, SPAN(":")) || user.len > TOKEN_LEN_MIN) &&
            !span_find(user, SPAN("${")))
            return user;
    }
    return SPAN("");
}

static bool is_credential(struct span name, struct span value)
{
    static const char *const switches[] = {"", "0", "1", "true", "false", "yes", "no", NULL};
    static const char *const signs[] = {"password=", "PRIVATE KEY-----", "authorization:", NULL};

    TEXTS_FOREACH (sign, signs)
        if (contains_nocase(value, sign))
            return true;
    return looks_like_token(value) ||
           (names_credential(name) && !texts_contain_nocase(switches, value));
}

bool holds_credential(struct span name, struct span value)
{
    /* Even without a password it says where the data is, and the server may ask for none. */
    if (span_ends_with(name, SPAN("DATABASE_URL")))
        return value.len && !span_starts_with(value, SPAN("sqlite")) &&
               !span_starts_with(value, SPAN("file:"));
    return is_credential(name, value) || find_url_credentials(value).len;
}

bool redact_urls(struct span text, struct buffer *out)
{
    bool had_any = false;

    for (struct span found; (found = find_url_credentials(text)).len; had_any = true) {
        size_t before = (size_t)(found.data - text.data);

        buffer_add(out, span_first(text, before));
        text = span_after(text, before + found.len);
    }
    buffer_add(out, text);
    return had_any;
}

struct span unquoted(struct span value)
{
    return value.len >= 2 && is_one_of(value.data[0], "\"'")
               ? span_bytes(value.data + 1, value.len - 2)
               : value;
}

static bool refers_to_variable(struct span value, const char *const *env)
{
    if (!span_starts_with(value, SPAN("${")) || !span_ends_with(value, SPAN("}")))
        return false;

    struct span name = span_bytes(value.data + strlen("${"), value.len - strlen("${}"));

    TEXTS_FOREACH (variable, env)
        if (span_equal(span_bytes(variable, strcspn(variable, "=")), name))
            return true;
    return false;
}

bool redact_settings(struct span text, bool needs_keys, const char *const *env, struct buffer *out)
{
    bool had_any = false;

    while (text.len) {
        struct span whole = span_split(&text, '\n');
        struct span line = span_trim(span_first(whole, length_before(whole, "\r")));
        const char *equals = span_find(line, SPAN("="));
        const char *colon = span_find(line, SPAN(": "));
        const char *separator = colon && (!equals || colon < equals) ? colon : equals;
        size_t key_len = separator ? (size_t)(separator - line.data) : line.len;
        struct span key = unquoted(span_trim(span_first(line, key_len)));
        struct span value = unquoted(span_trim(span_after(line, key_len + 1)));

        if (separator ? is_credential(key, value) && !refers_to_variable(value, env)
                      : needs_keys && line.len) {
            had_any = true;
            continue;
        }
        had_any |= redact_urls(whole, out);
        buffer_add(out, SPAN("\n"));
    }
    return had_any;
}

bool redact_xml(struct span text, struct buffer *out)
{
    bool had_any = false;
    bool is_in_headers = false;

    while (text.len) {
        struct span tag = span_first(text, length_before(text, ">") + 1);
        const char *start = memrchr(tag.data, '<', tag.len);
        struct span name = span_after(tag, start ? (size_t)(start - tag.data) + 1 : tag.len);

        name = span_first(name, length_before(name, " \t\r\n>"));
        buffer_add(out, tag);
        text = span_after(text, tag.len);
        if (span_ends_with(name, SPAN("httpHeaders")))
            is_in_headers = name.data[0] != '/';

        const char *section_end =
            span_starts_with(text, SPAN("<![CDATA[")) ? span_find(text, SPAN("]]>")) : NULL;
        struct span value = span_first(text, section_end ? (size_t)(section_end - text.data) + 3
                                                         : length_before(text, "<"));

        /* Only an element's whole content, and no reference such as ${env.TOKEN}. */
        if (!span_starts_with(name, SPAN("/")) &&
            span_starts_with(span_after(text, value.len), SPAN("</")) &&
            !span_find(value, SPAN("${")) &&
            (is_credential(name, value) || (is_in_headers && span_is(name, "value")))) {
            text = span_after(text, value.len);
            had_any = true;
        } else if (!section_end) {
            had_any |= redact_urls(value, out);
            text = span_after(text, value.len);
        }
    }
    return had_any;
}
