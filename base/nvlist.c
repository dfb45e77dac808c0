/* Writes and reads name-value lists. nvlist.h describes the format. */
#include "base/nvlist.h"

#include <endian.h>

#include "base/cursor.h"

enum {
    NUMBER_SIZE = sizeof(uint64_t)
};

void nv_add_bytes(struct buffer *out, const char *name, struct span bytes)
{
    buffer_add_string(out, name);
    buffer_add_prefixed(out, bytes, NV_LENGTH_SIZE);
}

void nv_add_number(struct buffer *out, const char *name, uint64_t number)
{
    uint64_t encoded = htobe64(number);

    nv_add_bytes(out, name, span_bytes(&encoded, NUMBER_SIZE));
}

void nv_add_text(struct buffer *out, const char *name, const char *text)
{
    if (text)
        nv_add_bytes(out, name, span_bytes(text, strlen(text) + 1));
}

struct nv_reader nv_read(struct span list)
{
    struct cursor in = cursor_over(list);

    while (in.rest.len) {
        cursor_string(&in);
        cursor_prefixed(&in, NV_LENGTH_SIZE);
    }
    return (struct nv_reader){.list = in.failed ? SPAN("") : list, .failed = in.failed};
}

void nv_fail(struct nv_reader *reader)
{
    for (; reader; reader = reader->outer)
        reader->failed = true;
}

struct nv_iterator nv_each(struct nv_reader *reader, const char *name)
{
    return (struct nv_iterator){.reader = reader, .name = name, .rest = reader->list};
}

bool nv_next_bytes(struct nv_iterator *iterator, struct span *bytes)
{
    while (iterator->rest.len) {
        struct cursor in = cursor_over(iterator->rest);
        const char *name = cursor_string(&in);
        struct span value = cursor_prefixed(&in, NV_LENGTH_SIZE);

        iterator->rest = in.rest;
        if (strcmp(name, iterator->name) == 0) {
            *bytes = value;
            return true;
        }
    }
    return false;
}

static bool require(struct nv_iterator *iterator, bool is_well_formed)
{
    if (!is_well_formed)
        nv_fail(iterator->reader);
    return is_well_formed;
}

static bool nv_next_number(struct nv_iterator *iterator, uint64_t max, uint64_t *number)
{
    struct cursor value = {0};

    if (!nv_next_bytes(iterator, &value.rest))
        return false;

    uint64_t found = cursor_u64(&value);

    if (!require(iterator, cursor_done(&value) && found <= max))
        return false;
    *number = found;
    return true;
}

bool nv_next_text(struct nv_iterator *iterator, const char **text)
{
    struct cursor value = {0};

    if (!nv_next_bytes(iterator, &value.rest))
        return false;

    const char *found = cursor_string(&value);

    if (!require(iterator, cursor_done(&value)))
        return false;
    *text = found;
    return true;
}

size_t nv_count(struct nv_reader *reader, const char *name)
{
    struct span value;
    size_t count = 0;

    for (struct nv_iterator fields = nv_each(reader, name); nv_next_bytes(&fields, &value);)
        count++;
    return count;
}

bool nv_has(struct nv_reader *reader, const char *name)
{
    return nv_count(reader, name) > 0;
}

struct span nv_bytes(struct nv_reader *reader, const char *name)
{
    struct nv_iterator fields = nv_each(reader, name);
    struct span bytes = SPAN("");

    nv_next_bytes(&fields, &bytes);
    return bytes;
}

uint64_t nv_number(struct nv_reader *reader, const char *name, uint64_t max)
{
    struct nv_iterator fields = nv_each(reader, name);
    uint64_t number = 0;

    nv_next_number(&fields, max, &number);
    return number;
}

bool nv_flag(struct nv_reader *reader, const char *name)
{
    return nv_number(reader, name, 1) == 1;
}

const char *nv_optional_text(struct nv_reader *reader, const char *name)
{
    struct nv_iterator fields = nv_each(reader, name);
    const char *text = NULL;

    nv_next_text(&fields, &text);
    return text;
}

const char *nv_text(struct nv_reader *reader, const char *name)
{
    const char *text = nv_optional_text(reader, name);

    if (!text)
        nv_fail(reader);
    return text ? text : "";
}

void nv_copy(struct nv_reader *reader, const char *name, void *to, size_t exact_size)
{
    struct span bytes = nv_bytes(reader, name);

    if (bytes.len == exact_size) {
        memcpy(to, bytes.data, exact_size);
    } else {
        memset(to, 0, exact_size);
        nv_fail(reader);
    }
}
