/* Turns a struct into a JSON object and back, by a table of its fields. Only for messages.c. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/error.h"

/* Each comment gives the member's type in C, and then its form in JSON. */
enum layout_type {
    LAYOUT_FLAG,       /* bool; true or false */
    LAYOUT_NUMBER,     /* any unsigned integer; a number */
    LAYOUT_ENUM,       /* an enum; one of `words`. An unknown word is read as 0. */
    LAYOUT_TEXT,       /* const char *; a string, in which bytes that are not UTF-8 are escaped */
    LAYOUT_TEXTS,      /* a list of such strings; an array */
    LAYOUT_RAW_TEXT,   /* const char *; Base64, so every byte arrives as it was */
    LAYOUT_RAW_TEXTS,  /* a list of such strings; an array */
    LAYOUT_BYTES,      /* struct span; Base64 */
    LAYOUT_STRUCT,     /* a struct of the layout `of`; an object */
    LAYOUT_STRUCT_PTR, /* a pointer to such a struct; an object */
    LAYOUT_LIST,       /* a pointer to such structs, and their `count`; an array of objects */
    LAYOUT_MAP,        /* the same; an object. The two fields of `of` are a key and its value. */
};

struct layout_member {
    size_t offset;
    size_t size;
};

#define MEMBER(tag, name)                                                           \
    {                                                                               \
        .offset = offsetof(struct tag, name), .size = sizeof((struct tag *)0)->name \
    }

/* A string or a LAYOUT_STRUCT_PTR that is NULL is left out of the object. */
struct layout_field {
    const char *key;
    enum layout_type type;
    struct layout_member member;
    struct layout_member count;
    const struct layout *of;
    const char *const *words; /* by the enum's value; ends in NULL */
    bool omits_zero;          /* a number that is 0 is left out */
    unsigned position;        /* if set, the key has an array, and this is its nth item, from 1 */
};

struct layout {
    size_t size;
    const struct layout_field *fields; /* ends in one without a key */
};

#define LAYOUT(tag, ...)                                                                       \
    {                                                                                          \
        .size = sizeof(struct tag), .fields = (const struct layout_field[]){__VA_ARGS__, {0}}, \
    }

/* Adds the fields of `value` to `object`. A NULL layout has none. Fails only for lack of memory. */
MUST_USE struct result layout_encode(const struct layout *layout, const void *value,
                                     json_t *object);

/* `value` must be zeroed, and borrows only from `arena`. A missing key leaves its member at zero,
 * and an unknown key is ignored. A value of the wrong type or range is an error. */
MUST_USE struct result layout_decode(const struct layout *layout, const json_t *object,
                                     struct arena *arena, void *value, struct error *err);
