/* What a call has cost: as its provider reports it, or else by an estimate that errs high. */
#pragma once

#include "tls-mitm/llm/report.h"
#include "tls-mitm/llm/request.h"

struct llm_cost {
    uint64_t input;
    uint64_t output;
    bool estimated;
};

uint64_t llm_tokens_in(uint64_t bytes);

/* Unless the reply `has_ended`, the provider may go on to the most that was ordered. */
struct llm_cost llm_cost_of(const struct llm_order *order, const struct llm_report *report,
                            bool has_ended, uint64_t ms);
