/* Fields of a name-value list that hold several values: inner lists, and lists of texts. */
#include <endian.h>

#include "base/nvlist.h"
#include "base/texts.h"

size_t nv_begin(struct buffer *out, const char *name)
{
    buffer_add_string(out, name);
    buffer_add_number(out, 0, NV_LENGTH_SIZE);
    return out->len;
}

void nv_end(struct buffer *out, size_t value_start)
{
    size_t len = out->len - value_start;
    uint32_t encoded = htobe32((uint32_t)len);

    out->failed |= len > UINT32_MAX;
    if (!out->failed)
        memcpy(out->data + value_start - NV_LENGTH_SIZE, &encoded, NV_LENGTH_SIZE);
}

void nv_add_texts(struct buffer *out, const char *name, const char *const *texts)
{
    TEXTS_FOREACH (text, texts)
        nv_add_text(out, name, text);
}

bool nv_next_list(struct nv_iterator *iterator, struct nv_reader *list)
{
    struct span value;

    if (!nv_next_bytes(iterator, &value))
        return false;
    *list = nv_read(value);
    list->outer = iterator->reader;
    if (list->failed)
        nv_fail(list->outer);
    return !list->failed;
}

struct nv_reader nv_list(struct nv_reader *reader, const char *name)
{
    struct nv_iterator fields = nv_each(reader, name);
    struct nv_reader list = {.outer = reader};

    nv_next_list(&fields, &list);
    return list;
}

const char **nv_texts(struct nv_reader *reader, const char *name, struct arena *arena)
{
    const char **texts = NULL;
    const char *text;

    for (struct nv_iterator fields = nv_each(reader, name); nv_next_text(&fields, &text);)
        texts_add(arena, &texts, text);
    if (arena->failed)
        nv_fail(reader);
    return texts;
}
