/* The policy that each run of a log ended under. No suggestion may go beyond it. */
#pragma once

#include "audit/reading/query.h"
#include "policy/sandbox.h"

struct bound {
    struct sandbox sandbox;
    /* Else the log lacks `rules`, and this has only the rules and secrets that its records name. */
    bool is_recorded;
    size_t number;
    struct bound *next;
};

/* Zeroed but for `config`, it is empty. */
struct bounds {
    const struct host_config *config;
    json_t *runs; /* what is known of each one's policy */
    struct table by_run;
    struct table by_text; /* runs with the same policy share a bound */
    struct bound *first;  /* of those that bounds_find() has given */
    size_t count;
};

/* Must be shown every record of the logs, before bounds_find(). */
MUST_USE struct result bounds_note(const struct entry *entry, void *bounds, struct error *err);
MUST_USE struct result bounds_find(struct bounds *bounds, const struct entry *entry,
                                   const struct bound **bound, struct error *err);
void bounds_free(struct bounds *bounds);
