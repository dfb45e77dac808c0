/* Checks a log's chain and seals. */
#pragma once

#include "audit/seal.h"
#include "audit/store.h"

/* From best to worst. */
enum log_state {
    LOG_SEALED,
    LOG_OPEN,        /* intact so far, but one of its runs is not closed */
    LOG_UNKNOWN_KEY, /* intact, but sealed with a key that is not trusted */
    LOG_ALTERED,
};

struct trusted_keys {
    struct seal_key *items;
    size_t count;
};

struct log_verdict {
    enum log_state state;
    uint64_t line;        /* the first line that was altered */
    bool is_copy;         /* only its records were checked, and not the bytes around them */
    struct error message; /* a sentence that starts with the file's name */
};

/* "sealed", "open", "unknown key" or "altered". */
const char *log_state_text(enum log_state state);

/* Verifies each file of `sources` once, and checks that it holds the runs that it should. */
MUST_USE struct result
logs_verify(const struct log_sources *sources, const struct trusted_keys *keys,
            void (*on_verdict)(const char *log, const struct log_verdict *verdict, void *context),
            void *context, struct error *err);
