/* Checks a call against the token limit, reserves its tokens, and charges and records it at its
 * end. */
#include "tls-mitm/llm/call.h"

#include "base/clock.h"
#include "base/texts.h"

static bool find_budget(struct stream *stream, struct budget *budget)
{
    const struct connection *connection = stream->connection;
    const struct rule *rule = policy_token_rule(connection->proxy->policy, &connection->destination,
                                                stream->decision.rule);

    return stream_find_budget(stream, rule, budget);
}

bool llm_check_budget(struct stream *stream)
{
    struct budget budget;

    if (!find_budget(stream, &budget))
        return false;

    struct limit_refusal refusal =
        budget_check_tokens(&budget, connection_spender(stream->connection));

    if (refusal.reason)
        stream_deny_over_limit(stream, refusal);
    return !refusal.reason;
}

bool llm_pass_uncounted(struct stream *stream, const char *what)
{
    struct budget budget;

    if (find_budget(stream, &budget) && budget_limits_tokens(&budget))
        stream_deny(stream, 403, budget.accounts[1].rule,
                    reason_with(REASON_TOKENS_UNCOUNTABLE, what));
    return !stream_is_halted(stream);
}

bool llm_check_request(struct stream *stream, const struct llm_request *request)
{
    if (request->is_unreadable)
        return llm_pass_uncounted(stream, "a call that is not one readable JSON object");
    return !request->params.in_background || llm_pass_uncounted(stream, "a call in the background");
}

void llm_call_start(struct llm_call *call, struct stream *stream,
                    const struct llm_call_params *params)
{
    struct llm_cost cost = llm_worst_case_cost(params);
    struct budget budget;

    *call = (struct llm_call){.params = *params, .started_ms = clock_ms()};
    if (find_budget(stream, &budget))
        call->reservation = budget_reserve_tokens(&budget);
    token_reservation_resize(&call->reservation, cost.input + cost.output);
}

struct llm_cost llm_call_cost(const struct llm_call *call, const struct llm_report *report,
                              bool has_ended)
{
    return llm_cost_of(&call->params, report, has_ended, clock_ms() - call->started_ms);
}

void llm_call_settle(struct llm_call *call, struct stream *stream, const struct llm_report *report,
                     struct llm_cost cost, unsigned status)
{
    /* A WebSocket may carry any number of calls, so their texts stay out of the stream's arena. */
    CLEANUP(arena_free) struct arena scratch = {0};
    struct audit_event event = stream_event_in(stream, EVENT_LLM, &scratch);

    event.status = (uint16_t)status;
    event.llm = (struct event_llm){
        .model = report->model.text[0] ? report->model.text : call->params.model.text,
        .input_tokens = cost.input,
        .output_tokens = cost.output,
        .estimated = cost.estimated,
        .tool_count = report->tool_count,
    };
    for (size_t i = 0; i < report->tool_count; i++)
        event.llm.tools[i] = report->tools[i].text;
    token_reservation_settle(&call->reservation, cost.input + cost.output);
    uplink_record(&stream->connection->proxy->uplink, &event);
}
