/* The last policy of each run in a log. A suggestion may not allow more than that policy. */
#pragma once

#include "audit/reading/query.h"
#include "policy/sandbox.h"

struct run_policy {
    struct sandbox sandbox;
    /* The log has the run's `rules`. If not, `sandbox` has only the rules and secrets that
     * single records name. */
    bool is_recorded;
    size_t number;
    struct run_policy *next;
};

/* Set `config`, and zero the rest. */
struct run_policies {
    const struct host_config *config;
    json_t *runs; /* by run: its `rules`, or what its records show of them */
    struct table by_run;
    struct table by_text;     /* so that runs with equal rules share one policy */
    struct run_policy *first; /* the policies that run_policies_find() has returned */
    size_t count;
};

/* An entry_visitor. Pass it every record before the first call of run_policies_find(). */
MUST_USE struct result run_policies_collect(const struct entry *entry, void *policies,
                                            struct error *err);
MUST_USE struct result run_policies_find(struct run_policies *policies, const struct entry *entry,
                                         const struct run_policy **run_policy, struct error *err);
void run_policies_free(struct run_policies *policies);
