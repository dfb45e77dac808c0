/* One call to a model, from its admission under `limits.tokens` to its `llm` record. */
#pragma once

#include "tls-mitm/http/stream.h"
#include "tls-mitm/llm/cost.h"

struct llm_call {
    struct llm_order order;
    struct token_hold hold;
    uint64_t started_ms;
};

/* Each of these three returns false after denying the stream. */
bool llm_check_budget(struct stream *stream);
/* For what cannot be counted, which passes only where tokens have no limit. */
bool llm_pass_uncounted(struct stream *stream, const char *what);
bool llm_check_request(struct stream *stream, const struct llm_request *request);

/* Sets aside what the call may cost, so that calls in parallel cannot all spend the same tokens. */
void llm_call_start(struct llm_call *call, struct stream *stream, const struct llm_order *order);
struct llm_cost llm_call_cost(const struct llm_call *call, const struct llm_report *report,
                              bool has_ended);
/* Charges and records it. `status` may be 0. */
void llm_call_settle(struct llm_call *call, struct stream *stream, const struct llm_report *report,
                     struct llm_cost cost, unsigned status);
