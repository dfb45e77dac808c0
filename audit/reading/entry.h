/* One record, as readers get it. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/span.h"

struct entry {
    json_t *record;
    const json_t *start; /* its run's `start` record, or NULL */
    struct span line;
};

typedef struct result entry_visitor(const struct entry *entry, void *context, struct error *err);

/* NULL, or 0, if the record has no such field. */
const char *entry_text(const struct entry *entry, const char *key);
json_int_t entry_number(const struct entry *entry, const char *key);
bool entry_says(const struct entry *entry, const char *key, const char *text);
/* How many events it stands for. */
json_int_t entry_count(const struct entry *entry);
/* Its name, else its address, else NULL. */
const char *entry_host(const struct entry *entry);
/* Since 1970; 0 if it has no time. */
json_int_t entry_time_ms(const struct entry *entry);

/* A copy of the record, with who ran it. */
json_t *entry_in_full(const struct entry *entry);
