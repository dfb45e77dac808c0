/* Name-value lists: the encoding of what one keyweir program hands to another.
 *
 * A list is a sequence of fields. A field is its name, a NUL, its value's length in 4 bytes, and
 * its value. A number has 8 bytes, a text ends in a NUL, and a nested list is just a value. Both
 * numbers and lengths are big-endian. A name may repeat. The order of different names means
 * nothing, and a reader skips the names that it does not ask for.
 *
 * A failure marks the buffer or the reader, so the caller checks once, at its end. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

enum {
    NV_LENGTH_SIZE = sizeof(uint32_t)
};

void nv_add_bytes(struct buffer *out, const char *name, struct span bytes);
void nv_add_number(struct buffer *out, const char *name, uint64_t number);
/* NULL adds no field. */
void nv_add_text(struct buffer *out, const char *name, const char *text);
/* One field for each text of a list that ends in NULL. */
void nv_add_texts(struct buffer *out, const char *name, const char *const *texts);

/* Whatever is added to `out` between these two calls is the field's value, such as a nested list.
 * nv_end() takes what nv_begin() returned. */
size_t nv_begin(struct buffer *out, const char *name);
void nv_end(struct buffer *out, size_t value_start);

/* Reading allocates nothing, and is safe on untrusted bytes. Values are borrowed from `list`. */
struct nv_reader {
    struct span list;
    bool failed;
    struct nv_reader *outer; /* of a nested list; it fails too when this one does */
};

/* The reader has failed, and is empty, unless `list` consists of whole fields. */
struct nv_reader nv_read(struct span list);
/* For a caller that finds a value wrong. */
void nv_fail(struct nv_reader *reader);

/* These read the first field of that name. One that is absent gives nothing: no bytes, 0, false,
 * NULL or an empty list. So does a malformed one, or a number above `max`, and the reader fails. */
bool nv_has(struct nv_reader *reader, const char *name);
struct span nv_bytes(struct nv_reader *reader, const char *name);
uint64_t nv_number(struct nv_reader *reader, const char *name, uint64_t max);
bool nv_flag(struct nv_reader *reader, const char *name); /* the number 0 or 1 */
const char *nv_optional_text(struct nv_reader *reader, const char *name);
struct nv_reader nv_list(struct nv_reader *reader, const char *name);

/* These fields must be present. After a failure the text is empty, and the bytes are zero. */
const char *nv_text(struct nv_reader *reader, const char *name);
void nv_copy(struct nv_reader *reader, const char *name, void *to, size_t exact_size);

/* Goes through the fields of one name, in their order:
 *
 *     for (struct nv_iterator hosts = nv_each(reader, "host"); nv_next_text(&hosts, &host);)
 */
struct nv_iterator {
    struct nv_reader *reader;
    const char *name;
    struct span rest;
};

struct nv_iterator nv_each(struct nv_reader *reader, const char *name);
/* Each returns false after the last field, or at a malformed one, which fails the reader. */
bool nv_next_bytes(struct nv_iterator *iterator, struct span *bytes);
bool nv_next_text(struct nv_iterator *iterator, const char **text);
bool nv_next_list(struct nv_iterator *iterator, struct nv_reader *list);
size_t nv_count(struct nv_reader *reader, const char *name);

/* Collects the texts of one name in a list that ends in NULL. Only the list is in the arena. */
const char **nv_texts(struct nv_reader *reader, const char *name, struct arena *arena);
