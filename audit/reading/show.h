/* Shows records to a person, on standard output. */
#pragma once

#include "audit/reading/query.h"

MUST_USE struct result audit_show(const struct log_query *query, bool as_json, struct error *err);
/* Shows totals by host, secret, model and so on. */
MUST_USE struct result audit_show_overview(const struct log_query *query, bool as_json,
                                           struct error *err);
