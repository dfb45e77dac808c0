/* Chooses logs, and records in them. */
#pragma once

#include "audit/reading/entry.h"

/* The user's filters, as they were typed. A record must match one value of each list that is
 * given, and every label. */
struct log_query {
    const char **names;
    bool all;
    bool follow;
    const char *since;
    const char *until;
    const char *at;
    const char **sandboxes; /* names or IDs */
    const char **labels;
    const char **hosts;
    const char **secrets;
    const char **verdicts;
    const char **events;
};

/* Calls `visit` for each record that matches. A line that is not a whole record is skipped with
 * a notice. */
MUST_USE struct result logs_read(const struct log_query *query, entry_visitor *visit, void *context,
                                 struct error *err);
