#include "api/fields.h"

struct result json_body_parse(struct span body, json_t **parsed, struct error *err)
{
    json_error_t fault;

    body = span_without_bom(body);
    if (body.len == 0)
        return error_usage(err, "this request needs a JSON body");
    if ((*parsed =
             json_loadb(body.data, body.len, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &fault)))
        return RESULT_OK;

    const char *excerpt = strstr(fault.text, " near ");

    return error_usage(err, "the body is not JSON in UTF-8: %.*s, at line %d, column %d",
                       excerpt ? (int)(excerpt - fault.text) : (int)strlen(fault.text), fault.text,
                       fault.line, fault.column);
}

/* Returns NULL if the value is of this kind. Otherwise returns the kind in words, for an error. */
static const char *expected_kind(const json_t *value, char kind)
{
    bool are_texts = json_is_array(value);

    for (size_t i = 0; i < json_array_size(value); i++)
        are_texts &= json_is_string(json_array_get(value, i));
    switch (kind) {
    case 's':
        return json_is_string(value) ? NULL : "a string";
    case 'i':
        return json_is_integer(value) && json_integer_value(value) >= 0 ? NULL : "a whole number";
    case 'o':
        return json_is_object(value) ? NULL : "an object";
    case 'a':
        return json_is_array(value) ? NULL : "a list";
    default:
        return are_texts ? NULL : "a list of strings";
    }
}

struct result json_shape_check(const json_t *object, const char *what, const char *shape,
                               struct error *err)
{
    json_auto_t *unknown = json_is_object(object) ? json_copy((json_t *)object) : NULL;
    struct result result = RESULT_OK;

    if (!unknown)
        return error_usage(err, "%s must be a JSON object", what);
    for (struct span rest = span_of(shape); rest.len;) {
        struct span entry = span_split(&rest, ' ');
        bool is_needed = span_ends_with(entry, SPAN("!"));
        struct span name = span_after(span_first(entry, entry.len - is_needed), 2);
        const json_t *value = json_object_getn(object, name.data, name.len);
        const char *wanted = expected_kind(value, entry.data[0]);

        if (wanted && (is_needed || (value && !json_is_null(value))))
            result = error_usage(err, "%s needs \"%.*s\" as %s", what, SPAN_FORMAT(name), wanted);
        json_object_deln(unknown, name.data, name.len);
    }
    /* Unknown fields are reported first, because a misspelt field is often why another is
     * missing. */
    if (json_object_size(unknown))
        return error_usage(err, "%s has no field \"%.64s\"; remove it, or correct its spelling",
                           what, json_object_iter_key(json_object_iter(unknown)));
    return result;
}

json_t *json_field(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);

    return json_is_null(value) ? NULL : value;
}

const char *json_field_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

const char *json_item_text(const json_t *array, size_t index)
{
    return json_string_value(json_array_get(array, index));
}
