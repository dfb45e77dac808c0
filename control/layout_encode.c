/* Writes a struct as a JSON object, by its layout. */
#include "base/base64.h"
#include "base/json_text.h"
#include "base/texts.h"
#include "control/layout.h"

static json_t *encode_field(const struct layout_field *field, const void *owner);

static const void *member_of(const void *owner, struct layout_member member)
{
    return (const char *)owner + member.offset;
}

static uint64_t read_number(const void *owner, struct layout_member member)
{
    const void *at = member_of(owner, member);

    switch (member.size) {
    case sizeof(uint8_t):
        return *(const uint8_t *)at;
    case sizeof(uint16_t):
        return *(const uint16_t *)at;
    case sizeof(uint32_t):
        return *(const uint32_t *)at;
    default:
        return *(const uint64_t *)at;
    }
}

static const void *read_pointer(const void *owner, struct layout_member member)
{
    const void *pointer;

    memcpy(&pointer, member_of(owner, member), sizeof pointer);
    return pointer;
}

static json_t *encode_bytes(struct span bytes)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};

    base64_encode(&encoded, bytes);

    const char *text = buffer_text(&encoded);

    return encoded.failed ? NULL : json_string(text);
}

static json_t *encode_texts(const struct layout_field *field, const void *owner)
{
    json_auto_t *array = json_array();

    TEXTS_FOREACH (text, read_pointer(owner, field->member)) {
        json_t *item = field->type == LAYOUT_TEXTS ? json_text(text) : encode_bytes(span_of(text));

        if (json_array_append_new(array, item) < 0)
            return NULL;
    }
    return MOVE(array);
}

static json_t *encode_struct(const struct layout *layout, const void *value)
{
    json_auto_t *object = json_object();

    return result_failed(layout_encode(layout, value, object)) ? NULL : MOVE(object);
}

static json_t *encode_list(const struct layout_field *field, const void *owner)
{
    const char *item = read_pointer(owner, field->member);
    json_auto_t *array = json_array();

    for (uint64_t left = read_number(owner, field->count); left; left--, item += field->of->size)
        if (json_array_append_new(array, encode_struct(field->of, item)) < 0)
            return NULL;
    return MOVE(array);
}

static json_t *encode_map(const struct layout_field *field, const void *owner)
{
    const char *item = read_pointer(owner, field->member);
    json_auto_t *object = json_object();

    for (uint64_t left = read_number(owner, field->count); left; left--, item += field->of->size) {
        json_auto_t *key = encode_field(&field->of->fields[0], item);

        if (json_object_set_new(object, json_string_value(key),
                                encode_field(&field->of->fields[1], item)) < 0)
            return NULL;
    }
    return MOVE(object);
}

static json_t *encode_field(const struct layout_field *field, const void *owner)
{
    switch (field->type) {
    case LAYOUT_FLAG:
        return json_boolean(*(const bool *)member_of(owner, field->member));
    case LAYOUT_NUMBER:
        return json_integer((json_int_t)read_number(owner, field->member));
    case LAYOUT_ENUM:
        return json_string(field->words[read_number(owner, field->member)]);
    case LAYOUT_TEXT:
        return json_text(read_pointer(owner, field->member));
    case LAYOUT_RAW_TEXT:
        return encode_bytes(span_of(read_pointer(owner, field->member)));
    case LAYOUT_TEXTS:
    case LAYOUT_RAW_TEXTS:
        return encode_texts(field, owner);
    case LAYOUT_BYTES:
        return encode_bytes(*(const struct span *)member_of(owner, field->member));
    case LAYOUT_STRUCT:
        return encode_struct(field->of, member_of(owner, field->member));
    case LAYOUT_STRUCT_PTR:
        return encode_struct(field->of, read_pointer(owner, field->member));
    case LAYOUT_LIST:
        return encode_list(field, owner);
    case LAYOUT_MAP:
        return encode_map(field, owner);
    }
    return NULL;
}

static bool is_left_out(const struct layout_field *field, const void *owner)
{
    if (field->position)
        return false;
    if (field->type == LAYOUT_TEXT || field->type == LAYOUT_RAW_TEXT ||
        field->type == LAYOUT_STRUCT_PTR)
        return !read_pointer(owner, field->member);
    return field->omits_zero && read_number(owner, field->member) == 0;
}

struct result layout_encode(const struct layout *layout, const void *value, json_t *object)
{
    for (const struct layout_field *field = layout ? layout->fields : NULL; field && field->key;
         field++) {
        if (is_left_out(field, value))
            continue;
        if (field->position == 1 && json_object_set_new(object, field->key, json_array()) < 0)
            return RESULT_FAILED;

        json_t *encoded = encode_field(field, value);

        if (field->position ? json_array_append_new(json_object_get(object, field->key), encoded)
                            : json_object_set_new(object, field->key, encoded))
            return RESULT_FAILED;
    }
    return result_from(object != NULL);
}
