/* The timeline: one HTML file that holds its records, and needs nothing else. */
#pragma once

#include "audit/reading/query.h"
#include "audit/reading/verify.h"

MUST_USE struct result page_write(const struct log_query *query, const struct trusted_keys *keys,
                                  struct buffer *out, struct error *err);
