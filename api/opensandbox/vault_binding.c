/* Checks one of the vault's bindings, and fills in its defaults. */
#include "api/opensandbox/vault_binding.h"

#include <ctype.h>

#include "base/name.h"
#include "policy/binding.h"
#include "policy/files/values.h"

enum {
    LIST_MAX = 64,
    PLACEHOLDER_LEN_MAX = 1024
};

struct binding_reader {
    struct arena arena;
    json_t *uses;
    struct error *err;
};

static void binding_reader_free(struct binding_reader *reader)
{
    arena_free(&reader->arena);
    json_decref(reader->uses);
}

static char *trimmed(struct binding_reader *reader, const char *text)
{
    return (char *)arena_printf(&reader->arena, "%.*s", SPAN_FORMAT(span_trim(span_of(text))));
}

static const char *clean_host(struct binding_reader *reader, char *text)
{
    size_t skipped = strncmp(text, "*.", 2) == 0 ? 2 : 0;
    char name[NAME_SIZE];

    if (result_failed(name_canonical(span_of(text + skipped), name)) || !strchr(name, '.'))
        return NULL;
    return arena_printf(&reader->arena, "%s%s", skipped ? "*." : "", name);
}

static const char *clean_scheme(struct binding_reader *reader, char *text)
{
    (void)reader;
    return span_is_nocase(span_of(text), "https") ? "https" : NULL;
}

static const char *clean_method(struct binding_reader *reader, char *text)
{
    (void)reader;
    for (char *at = text; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return is_token(text) ? text : NULL;
}

static const char *clean_path(struct binding_reader *reader, char *text)
{
    (void)reader;
    return text[0] == '/' && strcspn(text, "*") + 1 >= strlen(text) ? text : NULL;
}

static const struct match_list {
    const char *key;
    const char *defaults; /* with spaces between */
    /* Returns the item in its canonical form, or NULL if it is invalid. */
    const char *(*clean)(struct binding_reader *reader, char *text);
    const char *rule; /* what a valid item is, for the error */
} match_lists[] = {
    {.key = "schemes",
     .defaults = "https",
     .clean = clean_scheme,
     .rule = "\"https\": a credential is never sent without TLS"},
    {.key = "hosts",
     .defaults = "",
     .clean = clean_host,
     .rule = "names with a dot, or \"*.\" and such a name; no address or port"},
    {.key = "methods",
     .defaults = "GET POST PUT PATCH DELETE",
     .clean = clean_method,
     .rule = "HTTP methods"},
    {.key = "paths",
     .defaults = "/*",
     .clean = clean_path,
     .rule = "paths that start with a slash, with a * at the end or nowhere"},
};

static struct result read_match(struct binding_reader *reader, const json_t *given, json_t *match)
{
    const json_t *ports = json_field(given, "ports");

    TRY(json_shape_check(given, "\"match\"", "t:schemes t:hosts! t:methods t:paths a:ports",
                         reader->err));
    for (size_t i = 0; i < json_array_size(ports); i++) {
        json_int_t port = json_integer_value(json_array_get(ports, i));

        if (port != PORT_HTTP && port != PORT_HTTPS)
            return error_usage(reader->err, "\"ports\" takes only 80 and 443");
    }
    for (const struct match_list *list = match_lists; list < match_lists + COUNT_OF(match_lists);
         list++) {
        const json_t *items = json_field(given, list->key);
        json_auto_t *cleaned = json_array();
        bool is_valid = json_array_size(items) <= LIST_MAX;

        for (struct span rest = span_of(json_array_size(items) ? "" : list->defaults); rest.len;) {
            struct span word = span_split(&rest, ' ');

            json_array_append_new(cleaned, json_stringn(word.data, word.len));
        }
        for (size_t i = 0; is_valid && i < json_array_size(items); i++)
            is_valid = json_array_append_new(
                           cleaned, json_string(list->clean(
                                        reader, trimmed(reader, json_item_text(items, i))))) == 0;
        if (!is_valid || json_array_size(cleaned) == 0 ||
            json_object_set(match, list->key, cleaned) < 0)
            return error_usage(reader->err, "\"%s\" takes from 1 to %d of %s", list->key, LIST_MAX,
                               list->rule);
    }
    return RESULT_OK;
}

/* Takes over `use`, and inserts it at `place` with the credential that `given` names. */
static struct result add_use(struct binding_reader *reader, size_t place, const json_t *given,
                             json_t *use)
{
    json_auto_t *owned = use;
    const char *credential = trimmed(reader, json_field_text(given, "credential"));

    if (!*credential)
        return error_usage(reader->err, "each header and substitution needs a \"credential\"");
    if (json_array_size(reader->uses) == BINDINGS_MAX)
        return error_usage(reader->err, "a sandbox has at most %d headers and substitutions",
                           BINDINGS_MAX);
    if (json_object_set_new(owned, "credential", json_string(credential)) < 0 ||
        json_array_insert(reader->uses, place, owned) < 0)
        return error_no_memory(reader->err);
    return RESULT_OK;
}

/* In the canonical case, such as X-Api-Key. */
static const char *header_name(struct binding_reader *reader, const json_t *given)
{
    char *name = trimmed(reader, json_field_text(given, "name"));

    for (char *at = name; *at; at++)
        *at = at == name || at[-1] == '-' ? (char)toupper((unsigned char)*at) : ascii_lower(*at);
    return name;
}

static struct result add_header(struct binding_reader *reader, const json_t *given,
                                const char *name, const char *format)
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
    size_t count = json_array_size(reader->uses);

    if (!is_token(name) || texts_contain_nocase(reserved, span_of(name)))
        return error_usage(
            reader->err, "a header's \"name\" is missing, or is none that may carry a credential");
    for (size_t i = 0; i < count; i++)
        if (span_is(span_of(json_field_text(json_array_get(reader->uses, i), "header")), name))
            return error_usage(reader->err, "the header %s is set twice; remove one", name);
    return add_use(reader, count, given, json_pack("{s:s, s:s}", "header", name, "format", format));
}

/* Substitutions are sorted by length, longest first, because a shorter placeholder may be part of a
 * longer one. */
static struct result add_substitution(struct binding_reader *reader, const json_t *given)
{
    static const char *const known[] = {"path", "query", "header", "body", NULL};
    const char *placeholder = json_field_text(given, "placeholder");
    const json_t *listed = json_field(given, "in");
    json_auto_t *places = json_object();
    size_t place = 0;
    size_t index;
    json_t *other;

    TRY(json_shape_check(given, "a substitution", "s:credential! s:placeholder! t:in!",
                         reader->err));
    if (!placeholder || !*placeholder || strlen(placeholder) > PLACEHOLDER_LEN_MAX)
        return error_usage(reader->err, "a placeholder has from 1 to %d bytes",
                           PLACEHOLDER_LEN_MAX);
    for (size_t i = 0; i == 0 || i < json_array_size(listed); i++) {
        const char *name = trimmed(reader, json_item_text(listed, i));

        if (!texts_contain(known, span_of(name)) ||
            json_object_set_new(places, name, json_true()) < 0)
            return error_usage(reader->err,
                               "\"in\" takes one or more of path, query, header and body");
    }
    json_array_foreach (reader->uses, index, other) {
        struct span others = span_of(json_field_text(other, "placeholder"));

        place += others.len >= strlen(placeholder);
        TEXTS_FOREACH (name, span_is(others, placeholder) ? known : NULL)
            if (json_field(places, name) && json_field(json_field(other, "in"), name))
                return error_usage(reader->err,
                                   "one placeholder is substituted twice in the %s; remove one",
                                   name);
    }
    return add_use(reader, place, given,
                   json_pack("{s:s, s:O}", "placeholder", placeholder, "in", places));
}

static struct result add_custom_headers(struct binding_reader *reader, const json_t *headers)
{
    for (size_t i = 0; i == 0 || i < json_array_size(headers); i++) {
        const json_t *header = json_array_get(headers, i);

        TRY(json_shape_check(header, "each of \"headers\"", "s:name! s:credential!", reader->err));
        TRY(add_header(reader, header, header_name(reader, header), "{}"));
    }
    return RESULT_OK;
}

static struct result read_auth(struct binding_reader *reader, const json_t *given, json_t *shown)
{
    const char *type = trimmed(reader, json_field_text(given, "type"));
    const json_t *substitutions = json_field(given, "substitutions");
    const char *name = header_name(reader, given);

    TRY(json_shape_check(given, "\"auth\"", "s:type! s:credential s:name a:headers a:substitutions",
                         reader->err));
    for (size_t i = 0; i < json_array_size(substitutions); i++)
        TRY(add_substitution(reader, json_array_get(substitutions, i)));
    json_object_set_new(shown, "type", json_string(type));
    if (strcmp(type, "bearer") == 0)
        return add_header(reader, given, "Authorization", "Bearer {}");
    if (strcmp(type, "basic") == 0)
        return add_header(reader, given, "Authorization", "Basic {}");
    if (strcmp(type, "apiKey") == 0) {
        json_object_set_new(shown, "name", json_string(name));
        return add_header(reader, given, name, "{}");
    }
    if (strcmp(type, "customHeaders") == 0)
        return add_custom_headers(reader, json_field(given, "headers"));
    if (strcmp(type, "passthrough") != 0)
        return error_usage(reader->err,
                           "\"type\" is bearer, basic, apiKey, customHeaders or passthrough");
    if (*name || *trimmed(reader, json_field_text(given, "credential")) ||
        json_array_size(json_field(given, "headers")))
        return error_usage(
            reader->err,
            "passthrough sets no header; remove \"credential\", \"name\" and \"headers\"");
    return RESULT_OK;
}

struct result vault_binding_read(const json_t *given, json_t **binding, struct error *err)
{
    CLEANUP(binding_reader_free) struct binding_reader reader = {.uses = json_array(), .err = err};

    TRY(json_shape_check(given, "a binding", "s:name! o:match! o:auth!", err));
    if (!(*binding = json_pack("{s:{}, s:{}, s:O}", "match", "auth", "uses", reader.uses)))
        return error_no_memory(err);
    TRY(read_match(&reader, json_field(given, "match"), json_field(*binding, "match")));
    TRY(read_auth(&reader, json_field(given, "auth"), json_field(*binding, "auth")));
    return reader.arena.failed ? error_no_memory(err) : RESULT_OK;
}

/* A name and a wildcard never overlap, because the name takes precedence. */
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

bool vault_bindings_overlap(const json_t *one, const json_t *other)
{
    return lists_meet(one, other, "hosts", host_covers) &&
           lists_meet(one, other, "methods", method_covers) &&
           lists_meet(one, other, "paths", path_covers);
}

bool vault_binding_has_wildcard_over(const json_t *wide, const json_t *narrow)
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
