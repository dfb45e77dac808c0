/* The two encodings of a token request: a form, as in RFC 6749, and a flat JSON object. */
#include "tls-mitm/logins/token_request.h"

#include <jansson.h>

#include "base/percent.h"
#include "base/text.h"
#include "base/texts.h"
#include "vault/forms.h"

struct token_parameter *token_request_find(struct token_parameters *request, const char *name)
{
    for (size_t i = 0; i < request->count; i++)
        if (strcmp(request->parameters[i].name, name) == 0)
            return &request->parameters[i];
    return NULL;
}

/* Servers differ in what they make of capitals, brackets, dots and spaces in a name. */
static bool is_plain_key(const char *name, size_t len)
{
    return len && strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") == len;
}

static bool is_printable(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < ' ' || text.data[i] > '~')
            return false;
    return true;
}

static const char *add_parameter(struct token_parameters *request, struct span name,
                                 struct span value, struct arena *arena)
{
    struct token_parameter parameter = {.name = arena_string(arena, name),
                                        .value = arena_string(arena, value)};

    if (!parameter.name || !parameter.value)
        return "memory is short";
    if (!is_plain_key(parameter.name, name.len) || !is_printable(value))
        return "a parameter has unusual characters";
    if (token_request_find(request, parameter.name))
        return "it repeats a parameter";
    if (request->count == TOKEN_PARAMETERS_MAX)
        return "it has too many parameters";
    request->parameters[request->count++] = parameter;
    return NULL;
}

static struct span form_decode(struct span text, struct arena *arena)
{
    CLEANUP(buffer_free) struct buffer spaced = {0};
    CLEANUP(buffer_free) struct buffer decoded = {0};

    replace_all(&spaced, text, SPAN("+"), SPAN(" "));
    percent_decode(&decoded, buffer_span(&spaced));
    arena->failed |= spaced.failed || decoded.failed;
    return arena_copy(arena, buffer_span(&decoded));
}

static const char *read_form(struct span body, struct arena *arena,
                             struct token_parameters *request)
{
    const char *fault = NULL;

    while (body.len && !fault) {
        struct span value = span_split(&body, '&');
        struct span name = form_decode(span_split(&value, '='), arena);

        fault = add_parameter(request, name, form_decode(value, arena), arena);
    }
    return fault;
}

static const char *read_json(struct span body, struct arena *arena,
                             struct token_parameters *request)
{
    json_auto_t *root = json_loadb(body.data, body.len, JSON_REJECT_DUPLICATES, NULL);
    const char *name;
    const json_t *value;

    if (!json_is_object(root))
        return "it is no JSON object, or repeats a parameter";
    json_object_foreach (root, name, value) {
        const char *text = json_is_integer(value)
                               ? arena_printf(arena, "%lld", (long long)json_integer_value(value))
                               : json_string_value(value);
        const char *fault = text ? add_parameter(request, span_of(name), span_of(text), arena)
                                 : "a parameter is neither a string nor a whole number";

        if (fault)
            return fault;
        request->parameters[request->count - 1].is_number = json_is_integer(value);
    }
    return NULL;
}

const char *token_request_read(struct span body, enum token_encoding encoding, struct arena *arena,
                               struct token_parameters *request)
{
    *request = (struct token_parameters){.encoding = encoding};
    return encoding == TOKEN_ENCODING_FORM ? read_form(body, arena, request)
                                           : read_json(body, arena, request);
}

void token_request_keep_only(struct token_parameters *request, const char *const *names)
{
    size_t kept = 0;

    for (size_t i = 0; i < request->count; i++)
        if (texts_contain(names, span_of(request->parameters[i].name)))
            request->parameters[kept++] = request->parameters[i];
    request->count = kept;
}

static void write_form(const struct token_parameters *request, struct buffer *out)
{
    for (size_t i = 0; i < request->count; i++) {
        buffer_printf(out, "%s%s=", i ? "&" : "", request->parameters[i].name);
        percent_encode(out, span_of(request->parameters[i].value));
    }
}

static void write_json(const struct token_parameters *request, struct buffer *out)
{
    buffer_add(out, SPAN("{"));
    for (size_t i = 0; i < request->count; i++) {
        const struct token_parameter *parameter = &request->parameters[i];
        const char *quote = parameter->is_number ? "" : "\"";

        buffer_printf(out, "%s\"%s\":%s", i ? "," : "", parameter->name, quote);
        secret_value_for_json(out, span_of(parameter->value));
        buffer_add(out, span_of(quote));
    }
    buffer_add(out, SPAN("}"));
}

void token_request_write(const struct token_parameters *request, struct buffer *out)
{
    if (request->encoding == TOKEN_ENCODING_FORM)
        write_form(request, out);
    else
        write_json(request, out);
}
