/* One call to a model, from its admission under `limits.tokens` to its `llm` record. */
#pragma once

#include "tls-mitm/http/stream.h"
#include "tls-mitm/llm/cost.h"

struct llm_call {
    struct llm_call_params params;
    struct token_reservation reservation;
    uint64_t started_ms;
};

/* These three functions return false after denying the stream. */
bool llm_check_budget(struct stream *stream);
/* Lets a request whose tokens cannot be counted pass only if no token limit applies. */
bool llm_pass_uncounted(struct stream *stream, const char *what);
bool llm_check_request(struct stream *stream, const struct llm_request *request);

/* Reserves the call's worst-case tokens, so that parallel calls cannot all spend the same
 * tokens. */
void llm_call_start(struct llm_call *call, struct stream *stream,
                    const struct llm_call_params *params);
struct llm_cost llm_call_cost(const struct llm_call *call, const struct llm_report *report,
                              bool has_ended);
/* Charges `cost`, releases the reservation, and writes the record. `status` may be 0. */
void llm_call_settle(struct llm_call *call, struct stream *stream, const struct llm_report *report,
                     struct llm_cost cost, unsigned status);
