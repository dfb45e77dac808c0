/* Reads a struct from a JSON object, by its layout. The layouts are not recursive, so the peer
 * cannot choose how deep these calls go. */
#include "base/base64.h"
#include "base/texts.h"
#include "control/layout.h"

/* Each function below returns false if the JSON does not fit, or if the arena has failed. */
static bool decode_field(const struct layout_field *field, const json_t *json, struct arena *arena,
                         void *owner);

static void write_member(void *owner, struct layout_member member, const void *value)
{
    memcpy((char *)owner + member.offset, value, member.size);
}

static bool write_number(void *owner, struct layout_member member, uint64_t number)
{
    switch (member.size) {
    case sizeof(uint8_t):
        write_member(owner, member, &(uint8_t){(uint8_t)number});
        return number <= UINT8_MAX;
    case sizeof(uint16_t):
        write_member(owner, member, &(uint16_t){(uint16_t)number});
        return number <= UINT16_MAX;
    case sizeof(uint32_t):
        write_member(owner, member, &(uint32_t){(uint32_t)number});
        return number <= UINT32_MAX;
    default:
        write_member(owner, member, &number);
        return number <= INT64_MAX;
    }
}

static bool write_pointer(void *owner, struct layout_member member, const void *pointer)
{
    write_member(owner, member, &pointer);
    return pointer != NULL;
}

static uint64_t find_word(const char *const *words, const char *word)
{
    for (size_t i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return 0;
}

/* A NUL follows the bytes. */
static bool decode_bytes(const json_t *json, struct arena *arena, struct span *bytes)
{
    CLEANUP(buffer_free) struct buffer decoded = {0};
    struct span encoded = span_of(json_string_value(json));

    if (!json_is_string(json) || (encoded.len && !base64_decode(&decoded, encoded)))
        return false;
    *bytes = span_bytes(arena_string(arena, span_bytes(buffer_text(&decoded), decoded.len)),
                        decoded.len);
    return bytes->data != NULL;
}

/* NULL if it does not fit. */
static const char *decode_text(enum layout_type type, const json_t *json, struct arena *arena)
{
    struct span bytes;

    if (type == LAYOUT_TEXT || type == LAYOUT_TEXTS)
        return json_is_string(json) ? arena_string(arena, span_of(json_string_value(json))) : NULL;
    return decode_bytes(json, arena, &bytes) && strlen(bytes.data) == bytes.len ? bytes.data : NULL;
}

static bool decode_texts(const struct layout_field *field, const json_t *array, struct arena *arena,
                         void *owner)
{
    const char **texts = arena_alloc(arena, (json_array_size(array) + 1) * sizeof *texts);

    for (size_t i = 0; texts && i < json_array_size(array); i++)
        if (!(texts[i] = decode_text(field->type, json_array_get(array, i), arena)))
            return false;
    return json_is_array(array) && write_pointer(owner, field->member, texts);
}

/* Returns the first field that does not fit, or NULL. */
static const struct layout_field *decode_fields(const struct layout *layout, const json_t *object,
                                                struct arena *arena, void *value)
{
    for (const struct layout_field *field = layout->fields; field->key; field++) {
        const json_t *json = json_object_get(object, field->key);

        if (json && field->position) {
            if (!json_is_array(json))
                return field;
            json = json_array_get(json, field->position - 1);
        }
        if (json && !decode_field(field, json, arena, value))
            return field;
    }
    return NULL;
}

static bool decode_struct(const struct layout *layout, const json_t *object, struct arena *arena,
                          void *value)
{
    return value && json_is_object(object) && !decode_fields(layout, object, arena, value);
}

/* Makes room for the items of a list or a map. */
static char *make_items(const struct layout_field *field, size_t count, struct arena *arena,
                        void *owner)
{
    char *items = arena_alloc(arena, (count ? count : 1) * field->of->size);

    return write_pointer(owner, field->member, items) && write_number(owner, field->count, count)
               ? items
               : NULL;
}

static bool decode_list(const struct layout_field *field, const json_t *array, struct arena *arena,
                        void *owner)
{
    char *items = make_items(field, json_array_size(array), arena, owner);

    for (size_t i = 0; items && i < json_array_size(array); i++)
        if (!decode_struct(field->of, json_array_get(array, i), arena, items + i * field->of->size))
            return false;
    return items && json_is_array(array);
}

static bool decode_map(const struct layout_field *field, const json_t *object, struct arena *arena,
                       void *owner)
{
    char *item = make_items(field, json_object_size(object), arena, owner);
    const char *key;
    json_t *value;

    if (!item || !json_is_object(object))
        return false;
    json_object_foreach ((json_t *)object, key, value) {
        if (!write_pointer(item, field->of->fields[0].member, arena_string(arena, span_of(key))) ||
            !decode_field(&field->of->fields[1], value, arena, item))
            return false;
        item += field->of->size;
    }
    return true;
}

static bool decode_field(const struct layout_field *field, const json_t *json, struct arena *arena,
                         void *owner)
{
    void *member = (char *)owner + field->member.offset;
    void *pointed_to;

    switch (field->type) {
    case LAYOUT_FLAG:
        *(bool *)member = json_is_true(json);
        return json_is_boolean(json);
    case LAYOUT_NUMBER:
        return json_is_integer(json) &&
               write_number(owner, field->member, (uint64_t)json_integer_value(json));
    case LAYOUT_ENUM:
        return json_is_string(json) &&
               write_number(owner, field->member, find_word(field->words, json_string_value(json)));
    case LAYOUT_TEXT:
    case LAYOUT_RAW_TEXT:
        return write_pointer(owner, field->member, decode_text(field->type, json, arena));
    case LAYOUT_TEXTS:
    case LAYOUT_RAW_TEXTS:
        return decode_texts(field, json, arena, owner);
    case LAYOUT_BYTES:
        return decode_bytes(json, arena, member);
    case LAYOUT_STRUCT:
        return decode_struct(field->of, json, arena, member);
    case LAYOUT_STRUCT_PTR:
        pointed_to = arena_alloc(arena, field->of->size);
        return decode_struct(field->of, json, arena, pointed_to) &&
               write_pointer(owner, field->member, pointed_to);
    case LAYOUT_LIST:
        return decode_list(field, json, arena, owner);
    case LAYOUT_MAP:
        return decode_map(field, json, arena, owner);
    }
    return false;
}

struct result layout_decode(const struct layout *layout, const json_t *object, struct arena *arena,
                            void *value, struct error *err)
{
    const struct layout_field *misfit = layout ? decode_fields(layout, object, arena, value) : NULL;

    if (arena->failed)
        return error_no_memory(err);
    if (misfit)
        return error_usage(err, "'%s' in a control message has the wrong type or is out of range",
                           misfit->key);
    return RESULT_OK;
}
