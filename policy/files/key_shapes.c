/* Guesses at keys, from their shapes and from the names that they are stored under. */
#include "policy/files/key_shapes.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#include "base/charset.h"
#include "policy/files/catalogue.h"
#include "policy/files/sections.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC UPPER LOWER_AND_DIGITS
#define KEY_CHARACTERS ALPHANUMERIC "_-."

enum {
    BARE_KEY_LEN_MIN = 30,
    PREFIXES_SIZE = 2048,
};

enum character_class {
    CLASS_DIGIT = 1,
    CLASS_LOWER = 2,
    CLASS_UPPER = 4,
};

/* Unlike words_with_underscores, a generated key has digits or both cases. */
static bool looks_random(struct span text)
{
    bool has_lower = false;
    bool has_other = false;

    for (size_t i = 0; i < text.len; i++) {
        has_lower |= islower((uint8_t)text.data[i]) != 0;
        has_other |= isupper((uint8_t)text.data[i]) || isdigit((uint8_t)text.data[i]);
    }
    return text.len >= KEY_LEN_MIN && has_lower && has_other;
}

/* The catalogue's prefixes, with a space after each. They are read on first use, since most
 * commands never need them. */
static struct span known_prefixes(void)
{
    static _Thread_local char prefixes[PREFIXES_SIZE];
    static _Thread_local bool is_read;
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer all = {0};
    const struct node *catalogue;
    struct error ignored;

    if (is_read)
        return span_of(prefixes);
    is_read = true; /* set first, because an error in reading them is masked by this code */
    if (result_failed(catalogue_load(&arena, &catalogue, &ignored)))
        return SPAN("");
    NODES_FOREACH (entry, catalogue) {
        const struct node *list = node_get(entry, "prefixes");

        for (const struct node *item = node_first(list); item; item = node_following(list, item))
            buffer_printf(&all, "%s ", item->text);
    }
    span_to_string(buffer_span(&all), prefixes, sizeof prefixes);
    return span_of(prefixes);
}

struct span key_prefix(struct span text)
{
    struct span longest = SPAN("");

    for (struct span rest = known_prefixes(); rest.len;) {
        struct span prefix = span_split(&rest, ' ');

        if (prefix.len > longest.len && span_starts_with(text, prefix))
            longest = prefix;
    }
    return longest;
}

/* A host such as sk-prod-1.eu-west-1.example.com has neither capitals nor a long unbroken run. */
static bool is_rest_of_key(struct span rest)
{
    return looks_random(rest) && (strcspn(rest.data, UPPER) < rest.len ||
                                  strspn(rest.data, LOWER_AND_DIGITS) >= KEY_LEN_MIN);
}

static enum character_class class_of(char c)
{
    return isdigit((uint8_t)c) ? CLASS_DIGIT : islower((uint8_t)c) ? CLASS_LOWER : CLASS_UPPER;
}

/* A digest has one case, and a NameInCamelCase2 changes between the classes less often. */
static bool is_bare_key(struct span run)
{
    size_t changes = 0;
    unsigned classes = 0;

    for (size_t i = 0; i < run.len; i++) {
        classes |= class_of(run.data[i]);
        changes += i && class_of(run.data[i]) != class_of(run.data[i - 1]);
    }
    return run.len >= BARE_KEY_LEN_MIN && classes == (CLASS_DIGIT | CLASS_LOWER | CLASS_UPPER) &&
           changes * 5 >= run.len * 2;
}

static void mask_by_shape(char *text)
{
    for (char *at = text; *(at += strcspn(at, ALPHANUMERIC));) {
        struct span run = span_bytes(at, strspn(at, ALPHANUMERIC));
        struct span word = span_bytes(at, strspn(at, KEY_CHARACTERS));
        size_t shown = word.len > KEY_LEN_MIN ? key_prefix(word).len : 0;

        if (shown && is_rest_of_key(span_after(word, shown)))
            memset(at + shown, '*', word.len - shown);
        else if (is_bare_key(run))
            memset(at, '*', run.len);
        at += run.len;
    }
}

static bool is_named_for_key(struct span name)
{
    static const char *const endings[] = {"KEY", "TOKEN", "SECRET", "PASSWORD", NULL};

    TEXTS_FOREACH (ending, endings)
        if (span_ends_with(name, span_of(ending)))
            return true;
    return false;
}

/* Some such variables name a key's file, which an error must be able to show. */
static bool is_path(struct span value)
{
    return span_starts_with(value, SPAN("/")) || span_starts_with(value, SPAN("./")) ||
           span_starts_with(value, SPAN("~/"));
}

static void mask_exported(char *text)
{
    TEXTS_FOREACH (variable, environ) {
        struct span value = span_of(variable);
        struct span name = span_split(&value, '=');

        value = span_trim(value);
        if (!is_named_for_key(name) || !looks_random(value) || is_path(value))
            continue;
        for (char *at = text; (at = memmem(at, strlen(at), value.data, value.len)); at += value.len)
            memset(at, '*', value.len);
    }
}

void mask_likely_keys(char *text)
{
    int cause = errno;

    mask_exported(text);
    mask_by_shape(text);
    errno = cause;
}

bool is_pasted_key(const char *name)
{
    AUTO_FREE char *masked = getenv(name) ? NULL : strdup(name);

    if (masked)
        mask_likely_keys(masked);
    return masked && strcmp(masked, name) != 0;
}

static bool starts_like_key(const struct node *entry, struct span word, bool is_its_variable)
{
    const struct node *prefixes = node_get(entry, "prefixes");

    for (const struct node *item = node_first(prefixes); item;
         item = node_following(prefixes, item)) {
        struct span rest = span_after(word, strlen(item->text));

        if (span_starts_with(word, span_of(item->text)) &&
            (is_its_variable ? rest.len >= KEY_LEN_MIN : looks_random(rest)))
            return true;
    }
    return false;
}

bool holds_real_key(const struct node *catalogue, const char *name, const char *value)
{
    const struct node *known = catalogue_entry(catalogue, name);
    bool is_for_key =
        known || (strcmp(name, "AWS_SECRET_ACCESS_KEY") == 0 && !strstr(value, "EXAMPLEKEY"));

    if (is_for_key && !strchr(value, ' ') && looks_random(span_of(value)))
        return true;
    for (const char *at = value; *(at += strcspn(at, KEY_CHARACTERS));) {
        struct span word = span_bytes(at, strspn(at, KEY_CHARACTERS));
        /* A long name in a path or URL may start like a key, as /srv/secret_Santa_2024_list does.
         */
        bool is_in_path = at > value && at[-1] == '/' && at[word.len] != '@';

        for (const struct node *entry = word.len > KEY_LEN_MIN && !is_in_path ? catalogue->children
                                                                              : NULL;
             entry; entry = entry->next)
            if (starts_like_key(entry, word, entry == known))
                return true;
        at += word.len;
    }
    return false;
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
            return length_before(text, " \t/") >= KEY_LEN_MIN;
    return false;
}

struct span find_url_credentials(struct span text)
{
    for (const char *at; (at = span_find(text, SPAN("://")));) {
        text = span_after(text, (size_t)(at - text.data) + strlen("://"));

        struct span authority = span_first(text, length_before(text, "/ \t\r\n\"'"));
        const char *end = memrchr(authority.data, '@', authority.len);
        struct span user = span_first(authority, end ? (size_t)(end - authority.data) + 1 : 0);

        /* A login that refers to a variable gets that variable's placeholder. */
        if ((span_find(user, SPAN(":")) || user.len > KEY_LEN_MIN) && !span_find(user, SPAN("${")))
            return user;
    }
    return SPAN("");
}

bool is_credential(struct span name, struct span value)
{
    static const char *const switches[] = {"", "0", "1", "true", "false", "yes", "no", NULL};
    static const char *const markers[] = {"password=", "PRIVATE KEY-----", "authorization:", NULL};

    TEXTS_FOREACH (marker, markers)
        if (contains_nocase(value, marker))
            return true;
    return looks_like_token(value) ||
           (names_credential(name) && !texts_contain_nocase(switches, value));
}

bool holds_credential(struct span name, struct span value)
{
    /* Even without a password the URL says where the data is, and the server may ask for none. */
    if (span_ends_with(name, SPAN("DATABASE_URL")))
        return value.len && !span_starts_with(value, SPAN("sqlite")) &&
               !span_starts_with(value, SPAN("file:"));
    return is_credential(name, value) || find_url_credentials(value).len;
}

bool may_be_typed_key(const struct node *catalogue, const char *name, const char *value)
{
    struct span text = span_of(value);
    struct span password = find_url_credentials(text);
    AUTO_FREE char *masked = strdup(value);

    if (span_find(password, SPAN(":")))
        span_split(&password, ':');
    if (masked)
        mask_by_shape(masked);
    return !masked || strcmp(masked, value) != 0 || holds_real_key(catalogue, name, value) ||
           password.len > KEY_LEN_MIN ||
           (text.len >= KEY_LEN_MIN && !is_path(text) && is_credential(span_of(name), text));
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
