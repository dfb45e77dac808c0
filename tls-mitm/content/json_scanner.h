/* Parses streaming JSON in bounded memory, and calls a visitor with each value and its path. */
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

struct scanned_value {
    enum scan_kind kind;
    struct span path; /* such as /choices/[]/delta, cut at SCAN_PATH_MAX; empty at the top */
    struct span text; /* of a key, string or number; only the start of a long one */
    uint64_t size;    /* the approximate size of the whole text */
};

typedef void scan_visitor(const struct scanned_value *value, void *context);

/* It starts zeroed. */
struct json_scanner {
    size_t text_max; /* how much of a long string the visitor gets; 0 for the default */
    /* The input is not JSON, nests too deeply, or has an endless number. The rest is ignored. */
    bool failed;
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
    uint64_t skipped; /* bytes skipped in the current string */
};

/* The input may have several top-level values, one after another. */
void json_scanner_feed(struct json_scanner *scanner, struct span bytes, scan_visitor *visit,
                       void *context);
/* Returns whether the input so far is valid and ends with a complete value. */
bool json_scanner_is_complete(const struct json_scanner *scanner);
/* Leaves the struct zeroed, ready for new input. */
void json_scanner_free(struct json_scanner *scanner);
