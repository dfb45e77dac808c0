/* The search of the working folder's project for keys. It runs while the gate starts. */
#pragma once

#include "supervisor/inspection.h"

struct project_search {
    const char *project; /* the work tree that holds the working folder; else that folder itself */
    struct inspection inspection;
    struct cover_rules rules;
    uint64_t serial;
};

#define PROJECT_SEARCH_UNSTARTED ((struct project_search){.inspection.socket = -1})

MUST_USE struct result project_search_begin(struct supervisor *supervisor,
                                            struct project_search *search, struct error *err);
/* Waits for `inspection.scan`. */
MUST_USE struct result project_search_finish(struct project_search *search, struct error *err);
void project_search_free(struct project_search *search);
