/* Reads JSON as it streams by, in bounded memory, and tells a visitor each value and its place. */
#pragma once

#include "base/span.h"

enum {
    SCAN_DEPTH_MAX = 256,
    SCAN_PATH_MAX = 128,
};

enum scan_kind {
    SCAN_KEY,
    SCAN_TEXT,
    SCAN_NUMBER,
    SCAN_TRUE,
    SCAN_NOTHING, /* null or false */
    SCAN_OBJECT,
    SCAN_ARRAY,
    SCAN_END, /* of an object or array */
};

struct scanned {
    enum scan_kind kind;
    struct span path; /* such as /choices/[]/delta, cut at SCAN_PATH_MAX; empty at the top */
    struct span text; /* of a key, string or number; only the start of a long one */
    uint64_t size;    /* of all of that text, near enough */
};

typedef void scan_visitor(const struct scanned *value, void *context);

/* Starts as zeros. */
struct scanner {
    size_t text_max; /* may be set, to be told more of a long string than its usual start */
    bool
        failed; /* it is not JSON, nests too deeply or has an endless number; the rest is ignored */
    size_t depth;

    struct yajl_handle_t *parser;
    scan_visitor *visit;
    void *context;
    char path[SCAN_PATH_MAX];
    uint8_t path_len;
    uint8_t parent_lens[SCAN_DEPTH_MAX];
    bool in_string;
    bool after_backslash;
    uint8_t hex_digits_left;
    size_t token_len;
    uint64_t skipped; /* of the string that is coming in */
};

/* One value may follow another. */
void scanner_feed(struct scanner *scanner, struct span bytes, scan_visitor *visit, void *context);
/* All that it was fed is whole. */
bool scanner_is_at_rest(const struct scanner *scanner);
/* Leaves it as new. */
void scanner_free(struct scanner *scanner);
