#include "vm-launcher/store/disk/label.h"

#include <jansson.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/percent.h"

enum {
    VERSION = 1,
    LABEL_SIZE_MAX = 8 << 20,
};

/* Paths are percent-encoded, since JSON cannot hold every byte that they can. */
static const char *decoded(struct arena *arena, const json_t *value)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    percent_decode(&text, span_of(json_string_value(value)));
    return text.len ? arena_printf(arena, "%s", buffer_text(&text)) : NULL;
}

static json_t *encoded(const char *text)
{
    CLEANUP(buffer_free) struct buffer out = {0};

    percent_encode(&out, span_of(text));
    return json_string(buffer_text(&out));
}

struct result label_read(const char *folder, struct arena *arena, struct disk_label *label,
                         struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    const char *path = arena_printf(arena, "%s/disk.json", folder);

    TRY(file_read(path, LABEL_SIZE_MAX, &bytes, err));

    json_auto_t *json = json_loads(buffer_text(&bytes), 0, NULL);
    json_int_t version = json_integer_value(json_object_get(json, "version"));

    if (version != VERSION)
        return error_set(err, "%s %s", path,
                         version > VERSION ? "was made by a newer keyweir; use that one"
                                           : "is damaged");
    *label = (struct disk_label){.file = decoded(arena, json_object_get(json, "file")),
                                 .image = decoded(arena, json_object_get(json, "image"))};

    const json_t *marks = json_object_get(json, "setup");

    for (size_t i = 0; i < json_array_size(marks); i++)
        texts_add(arena, &label->setup_marks,
                  arena_string(arena, span_of(json_string_value(json_array_get(marks, i)))));
    TRY(placeholder_store_read(&label->placeholders, arena, json_object_get(json, "placeholders"),
                               PLACEHOLDERS_OF_DISK));
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

/* NULL without memory. */
static json_t *list_of(const char *const *texts)
{
    json_auto_t *list = json_array();

    TEXTS_FOREACH (text, texts)
        if (json_array_append_new(list, json_string(text)) < 0)
            return NULL;
    return json_incref(list);
}

struct result label_write(const char *folder, const struct disk_label *label, struct error *err)
{
    json_auto_t *json =
        json_pack("{s:i, s:o, s:o, s:o, s:o}", "version", VERSION, "file", encoded(label->file),
                  "image", encoded(label->image), "setup", list_of(label->setup_marks),
                  "placeholders", placeholder_store_write(&label->placeholders));
    struct path path;

    AUTO_FREE char *text = json ? json_dumps(json, JSON_INDENT(2)) : NULL;

    TRY(path_format(&path, err, "%s/disk.json", folder));
    return text ? file_replace(path.text, span_of(text), 0600, err) : error_no_memory(err);
}
