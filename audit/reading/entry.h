/* One record, as readers get it. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/span.h"
#include "policy/reason.h"

struct entry {
    json_t *record;
    const json_t *start; /* its run's `start` record, or NULL */
    struct span line;
};

typedef struct result entry_visitor(const struct entry *entry, void *context, struct error *err);

/* NULL, or 0, if the record has no such field. */
const char *entry_text(const struct entry *entry, const char *key);
json_int_t entry_number(const struct entry *entry, const char *key);
/* The field is exactly this text. */
bool entry_has(const struct entry *entry, const char *key, const char *text);
bool entry_is_true(const struct entry *entry, const char *key);
/* The code of its reason, also in a record from before `reason_code`. REASON_NONE if it has no
 * reason, or one that only a newer keyweir knows. */
enum reason_code entry_reason(const struct entry *entry);
/* The same as a word, which may be a newer keyweir's; or NULL. */
const char *entry_reason_word(const struct entry *entry);
/* The ref of a push that no rule allowed, or NULL. */
const char *entry_git_ref(const struct entry *entry);
/* The number of events that the record stands for: its `count`, or 1. */
json_int_t entry_count(const struct entry *entry);
/* The record's `host`, else its `ip`, else NULL. */
const char *entry_host(const struct entry *entry);
/* Milliseconds since 1970, or 0 if the record has no time. */
json_int_t entry_time_ms(const struct entry *entry);

/* A copy of the record, with the `node`, `user`, `tenant` and `labels` of its run. */
json_t *entry_with_context(const struct entry *entry);
