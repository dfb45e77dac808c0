/* A YAML text's nodes as they are written, with the bytes that each takes up. Unlike in document.h,
 * aliases and merges stay as they are. It serves to edit a text in place. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum outline_kind {
    OUTLINE_SCALAR,
    OUTLINE_ALIAS,
    OUTLINE_LIST,
    OUTLINE_MAP,
};

struct outline {
    enum outline_kind kind;
    const char *text; /* of a scalar */
    bool is_flow;     /* a list or a map in brackets */
    size_t start;
    size_t end;                /* of a list or map without brackets: that of its last value */
    const struct outline *key; /* for a map's child */
    struct outline *first;
    struct outline *last;
    struct outline *next;
};

/* `text` is UTF-8, and document_parse() has accepted it. Gives the document that is a map. */
MUST_USE struct result outline_parse(struct span text, struct arena *arena,
                                     const struct outline **root);
/* The value that `map` itself has for `key`, or NULL. */
const struct outline *outline_get(const struct outline *map, const char *key);
