/* What a call has cost in tokens: the provider's own counts, or else an estimate that errs high. */
#pragma once

#include "tls-mitm/llm/report.h"
#include "tls-mitm/llm/request.h"

struct llm_cost {
    uint64_t input;
    uint64_t output;
    bool estimated;
};

uint64_t llm_tokens_in(uint64_t bytes);

/* Unless the reply `has_ended`, the estimate assumes the most output that the request allows. */
struct llm_cost llm_cost_of(const struct llm_call_params *params, const struct llm_report *report,
                            bool has_ended, uint64_t ms);
/* The cost of a call that has only just started. */
struct llm_cost llm_worst_case_cost(const struct llm_call_params *params);
