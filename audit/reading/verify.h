/* Checks a log's chain and seals. */
#pragma once

#include "audit/seal.h"
#include "audit/store.h"

/* From best to worst. */
enum log_state {
    LOG_SEALED,
    LOG_OPEN,        /* whole so far, but some run of it is not closed */
    LOG_UNKNOWN_KEY, /* whole, but nothing shows who sealed it */
    LOG_ALTERED,
};

struct trusted_keys {
    struct seal_key *items;
    size_t count;
};

struct verdict_on_log {
    enum log_state state;
    uint64_t line;      /* the first that was altered */
    bool is_copy;       /* only its records were checked, and not the bytes around them */
    struct error words; /* a sentence that starts with the file's name */
};

/* "sealed", "open", "unknown key" or "altered". */
const char *log_state_text(enum log_state state);

/* Each file of `sources` once, with the runs that it must hold. */
MUST_USE struct result
logs_verify(const struct log_sources *sources, const struct trusted_keys *keys,
            void (*judged)(const char *log, const struct verdict_on_log *verdict, void *context),
            void *context, struct error *err);
