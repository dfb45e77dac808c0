/* Checks one of the vault's bindings, and fills in its defaults. */
#include <ctype.h>

#include "api/opensandbox/egress.h"
#include "base/name.h"
#include "policy/binding.h"
#include "policy/files/values.h"

enum {
    LIST_MAX = 64,
    PLACEHOLDER_LEN_MAX = 1024
};

struct reading {
    struct arena arena;
    json_t *uses;
    struct error *err;
};

static void reading_free(struct reading *reading)
{
    arena_free(&reading->arena);
    json_decref(reading->uses);
}

static char *trimmed(struct reading *reading, const char *text)
{
    return (char *)arena_printf(&reading->arena, "%.*s", SPAN_FORMAT(span_trim(span_of(text))));
}

static const char *clean_host(struct reading *reading, char *text)
{
    size_t skipped = strncmp(text, "*.", 2) == 0 ? 2 : 0;
    char name[NAME_SIZE];

    if (result_failed(name_canonical(span_of(text + skipped), name)) || !strchr(name, '.'))
        return NULL;
    return arena_printf(&reading->arena, "%s%s", skipped ? "*." : "", name);
}

static const char *clean_scheme(struct reading *reading, char *text)
{
    (void)reading;
    return span_is_nocase(span_of(text), "https") ? "https" : NULL;
}

static const char *clean_method(struct reading *reading, char *text)
{
    (void)reading;
    for (char *at = text; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return is_token(text) ? text : NULL;
}

static const char *clean_path(struct reading *reading, char *text)
{
    (void)reading;
    return text[0] == '/' && strcspn(text, "*") + 1 >= strlen(text) ? text : NULL;
}

static const struct list {
    const char *key;
    const char *usual; /* with spaces between */
    const char *(*clean)(struct reading *reading, char *text);
    const char *rule;
} lists[] = {
    {"schemes", "https", clean_scheme, "\"https\": a credential is never sent without TLS"},
    {"hosts", "", clean_host, "names with a dot, or \"*.\" and such a name; no address or port"},
    {"methods", "GET POST PUT PATCH DELETE", clean_method, "HTTP methods"},
    {"paths", "/*", clean_path, "paths that start with a slash, with a * at the end or nowhere"},
};

static struct result read_match(struct reading *reading, const json_t *given, json_t *match)
{
    const json_t *ports = json_field(given, "ports");

    TRY(json_shape_check(given, "\"match\"", "t:schemes t:hosts! t:methods t:paths a:ports",
                         reading->err));
    for (size_t i = 0; i < json_array_size(ports); i++) {
        json_int_t port = json_integer_value(json_array_get(ports, i));

        if (port != PORT_HTTP && port != PORT_HTTPS)
            return error_usage(reading->err, "\"ports\" takes only 80 and 443");
    }
    for (const struct list *list = lists; list < lists + COUNT_OF(lists); list++) {
        const json_t *items = json_field(given, list->key);
        json_auto_t *cleaned = json_array();
        bool is_valid = json_array_size(items) <= LIST_MAX;

        for (struct span rest = span_of(json_array_size(items) ? "" : list->usual); rest.len;) {
            struct span word = span_split(&rest, ' ');

            json_array_append_new(cleaned, json_stringn(word.data, word.len));
        }
        for (size_t i = 0; is_valid && i < json_array_size(items); i++)
            is_valid = json_array_append_new(
                           cleaned, json_string(list->clean(
                                        reading, trimmed(reading, json_item_text(items, i))))) == 0;
        if (!is_valid || json_array_size(cleaned) == 0 ||
            json_object_set(match, list->key, cleaned) < 0)
            return error_usage(reading->err, "\"%s\" takes from 1 to %d of %s", list->key, LIST_MAX,
                               list->rule);
    }
    return RESULT_OK;
}

static struct result add_use(struct reading *reading, size_t place, const json_t *given,
                             json_t *use)
{
    json_auto_t *owned = use;
    const char *credential = trimmed(reading, json_field_text(given, "credential"));

    if (!*credential)
        return error_usage(reading->err, "each header and substitution needs a \"credential\"");
    if (json_array_size(reading->uses) == BINDINGS_MAX)
        return error_usage(reading->err, "a sandbox has at most %d headers and substitutions",
                           BINDINGS_MAX);
    if (json_object_set_new(owned, "credential", json_string(credential)) < 0 ||
        json_array_insert(reading->uses, place, owned) < 0)
        return error_no_memory(reading->err);
    return RESULT_OK;
}

static const char *header_name(struct reading *reading, const json_t *given)
{
    char *name = trimmed(reading, json_field_text(given, "name"));

    for (char *at = name; *at; at++)
        *at = at == name || at[-1] == '-' ? (char)toupper((unsigned char)*at) : ascii_lower(*at);
    return name;
}

static struct result add_header(struct reading *reading, const json_t *given, const char *name,
                                const char *format)
{
    static const char *const reserved[] = {"host",
                                           "content-length",
                                           "content-type",
                                           "transfer-encoding",
                                           "connection",
                                           "keep-alive",
                                           "upgrade",
                                           "te",
                                           "trailer",
                                           "proxy-authorization",
                                           "proxy-authenticate",
                                           "forwarded",
                                           "x-forwarded-for",
                                           "x-forwarded-host",
                                           "x-forwarded-proto",
                                           NULL};
    size_t count = json_array_size(reading->uses);

    if (!is_token(name) || texts_contain_nocase(reserved, span_of(name)))
        return error_usage(
            reading->err, "a header's \"name\" is missing, or is none that may carry a credential");
    for (size_t i = 0; i < count; i++)
        if (span_is(span_of(json_field_text(json_array_get(reading->uses, i), "header")), name))
            return error_usage(reading->err, "the header %s is set twice; remove one", name);
    return add_use(reading, count, given,
                   json_pack("{s:s, s:s}", "header", name, "format", format));
}

/* The longest placeholder goes first, since a shorter one may be a part of it. */
static struct result add_substitution(struct reading *reading, const json_t *given)
{
    static const char *const known[] = {"path", "query", "header", "body", NULL};
    const char *placeholder = json_field_text(given, "placeholder");
    const json_t *listed = json_field(given, "in");
    json_auto_t *places = json_object();
    size_t place = 0;
    size_t index;
    json_t *other;

    TRY(json_shape_check(given, "a substitution", "s:credential! s:placeholder! t:in!",
                         reading->err));
    if (!placeholder || !*placeholder || strlen(placeholder) > PLACEHOLDER_LEN_MAX)
        return error_usage(reading->err, "a placeholder has from 1 to %d bytes",
                           PLACEHOLDER_LEN_MAX);
    for (size_t i = 0; i == 0 || i < json_array_size(listed); i++) {
        const char *name = trimmed(reading, json_item_text(listed, i));

        if (!texts_contain(known, span_of(name)) ||
            json_object_set_new(places, name, json_true()) < 0)
            return error_usage(reading->err,
                               "\"in\" takes one or more of path, query, header and body");
    }
    json_array_foreach (reading->uses, index, other) {
        struct span others = span_of(json_field_text(other, "placeholder"));

        place += others.len >= strlen(placeholder);
        TEXTS_FOREACH (name, span_is(others, placeholder) ? known : NULL)
            if (json_field(places, name) && json_field(json_field(other, "in"), name))
                return error_usage(reading->err,
                                   "one placeholder is substituted twice in the %s; remove one",
                                   name);
    }
    return add_use(reading, place, given,
                   json_pack("{s:s, s:O}", "placeholder", placeholder, "in", places));
}

static struct result add_custom_headers(struct reading *reading, const json_t *headers)
{
    for (size_t i = 0; i == 0 || i < json_array_size(headers); i++) {
        const json_t *header = json_array_get(headers, i);

        TRY(json_shape_check(header, "each of \"headers\"", "s:name! s:credential!", reading->err));
        TRY(add_header(reading, header, header_name(reading, header), "{}"));
    }
    return RESULT_OK;
}

static struct result read_auth(struct reading *reading, const json_t *given, json_t *shown)
{
    const char *type = trimmed(reading, json_field_text(given, "type"));
    const json_t *substitutions = json_field(given, "substitutions");
    const char *name = header_name(reading, given);

    TRY(json_shape_check(given, "\"auth\"", "s:type! s:credential s:name a:headers a:substitutions",
                         reading->err));
    for (size_t i = 0; i < json_array_size(substitutions); i++)
        TRY(add_substitution(reading, json_array_get(substitutions, i)));
    json_object_set_new(shown, "type", json_string(type));
    if (strcmp(type, "bearer") == 0)
        return add_header(reading, given, "Authorization", "Bearer {}");
    if (strcmp(type, "basic") == 0)
        return add_header(reading, given, "Authorization", "Basic {}");
    if (strcmp(type, "apiKey") == 0) {
        json_object_set_new(shown, "name", json_string(name));
        return add_header(reading, given, name, "{}");
    }
    if (strcmp(type, "customHeaders") == 0)
        return add_custom_headers(reading, json_field(given, "headers"));
    if (strcmp(type, "passthrough") != 0)
        return error_usage(reading->err,
                           "\"type\" is bearer, basic, apiKey, customHeaders or passthrough");
    if (*name || *trimmed(reading, json_field_text(given, "credential")) ||
        json_array_size(json_field(given, "headers")))
        return error_usage(
            reading->err,
            "passthrough sets no header; remove \"credential\", \"name\" and \"headers\"");
    return RESULT_OK;
}

struct result binding_read(const json_t *given, json_t **binding, struct error *err)
{
    CLEANUP(reading_free) struct reading reading = {.uses = json_array(), .err = err};

    TRY(json_shape_check(given, "a binding", "s:name! o:match! o:auth!", err));
    if (!(*binding = json_pack("{s:{}, s:{}, s:O}", "match", "auth", "uses", reading.uses)))
        return error_no_memory(err);
    TRY(read_match(&reading, json_field(given, "match"), json_field(*binding, "match")));
    TRY(read_auth(&reading, json_field(given, "auth"), json_field(*binding, "auth")));
    return reading.arena.failed ? error_no_memory(err) : RESULT_OK;
}

/* A name and a wildcard do not meet: the name wins. */
static bool host_covers(const char *outer, const char *inner)
{
    return strcmp(outer, inner) == 0 || (outer[0] == '*' && inner[0] == '*' &&
                                         span_ends_with(span_of(inner), span_of(outer + 1)));
}

static bool path_covers(const char *outer, const char *inner)
{
    size_t len = strcspn(outer, "*");

    return strncmp(outer, inner, outer[len] ? len : len + 1) == 0;
}

static bool lists_meet(const json_t *one, const json_t *other, const char *key,
                       bool (*covers)(const char *outer, const char *inner))
{
    const json_t *ones = json_field(json_field(one, "match"), key);
    const json_t *others = json_field(json_field(other, "match"), key);

    for (size_t i = 0; i < json_array_size(ones); i++)
        for (size_t j = 0; j < json_array_size(others); j++)
            if (covers(json_item_text(ones, i), json_item_text(others, j)) ||
                covers(json_item_text(others, j), json_item_text(ones, i)))
                return true;
    return false;
}

static bool method_covers(const char *outer, const char *inner)
{
    return strcmp(outer, inner) == 0;
}

bool bindings_overlap(const json_t *one, const json_t *other)
{
    return lists_meet(one, other, "hosts", host_covers) &&
           lists_meet(one, other, "methods", method_covers) &&
           lists_meet(one, other, "paths", path_covers);
}

bool binding_has_wildcard_over(const json_t *wide, const json_t *narrow)
{
    const json_t *patterns = json_field(json_field(wide, "match"), "hosts");
    const json_t *hosts = json_field(json_field(narrow, "match"), "hosts");

    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_item_text(patterns, i);

        for (size_t j = 0; pattern[0] == '*' && j < json_array_size(hosts); j++)
            if (json_item_text(hosts, j)[0] != '*' &&
                span_ends_with(span_of(json_item_text(hosts, j)), span_of(pattern + 1)))
                return true;
    }
    return false;
}
