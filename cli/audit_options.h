/* What the commands that read logs have in common. */
#pragma once

#include "audit/reading/query.h"
#include "base/options.h"
#include "policy/host_config.h"

/* Starts as zeros. */
struct audit_call {
    struct arguments arguments;
    struct log_query query;
    struct host_config config;
};

/* `own` has the command's own options; --all joins them, and with `has_filters` the filters. */
MUST_USE struct result audit_call_parse(struct audit_call *call, struct usage own, bool has_filters,
                                        int argc, char **argv, struct error *err);
void audit_call_free(struct audit_call *call);

/* audit_evidence.c: each may set `status`. */
typedef struct result audit_command(struct audit_call *call, int argc, char **argv, int *status,
                                    struct error *err);
audit_command audit_key, audit_verify, audit_report, audit_serve;
