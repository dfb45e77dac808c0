/* Computes a call's tokens, and estimates the counts that the provider did not report. */
#include "tls-mitm/llm/cost.h"

#include <sys/param.h>

enum {
    BYTES_PER_TOKEN = 2, /* prose has about four, so this errs high */
    STORED_INPUT_TOKENS = 128 << 10,
    UNCAPPED_OUTPUT_TOKENS = 32 << 10,
    OUTPUT_TOKENS_MAX = 128 << 10,
    CHOICES_MAX = 128,
    HIDDEN_TOKENS_PER_S = 250, /* hidden reasoning produces no text, but takes time */
};

uint64_t llm_tokens_in(uint64_t bytes)
{
    return howmany(bytes, BYTES_PER_TOKEN);
}

static uint64_t estimate_output(const struct llm_call_params *params,
                                const struct llm_report *report, bool is_finished, uint64_t ms)
{
    bool is_capped = params->output_cap && !params->lifts_cap;
    uint64_t prompts = MAX(params->prompts, 1);
    uint64_t choices = prompts * (params->choices ? MIN(params->choices, CHOICES_MAX) : 1);
    uint64_t cap = MIN(params->output_cap, OUTPUT_TOKENS_MAX);
    uint64_t most = choices * (is_capped ? cap : OUTPUT_TOKENS_MAX);
    uint64_t hidden = MIN(ms * HIDDEN_TOKENS_PER_S / 1000, OUTPUT_TOKENS_MAX);
    uint64_t so_far = report->text_tokens + choices * hidden;

    if (is_finished)
        return MIN(so_far, most);
    if (is_capped)
        return most;
    return MAX(MIN(so_far, most), choices * MAX(cap, UNCAPPED_OUTPUT_TOKENS));
}

struct llm_cost llm_cost_of(const struct llm_call_params *params, const struct llm_report *report,
                            bool has_ended, uint64_t ms)
{
    struct llm_cost cost = {.input = llm_report_input(report), .output = llm_report_output(report)};
    bool is_finished = has_ended && report->has_object && !report->has_gap;
    bool has_output = report->has_final_counts || (is_finished && report->has_running_counts);

    if (params->is_input_only) {
        /* Some providers report the total alone. */
        cost = (struct llm_cost){.input = cost.input + cost.output};
        has_output = true;
    }
    cost.estimated = !has_output || cost.input == 0;
    if (cost.input == 0)
        cost.input =
            llm_tokens_in(params->size) + (params->has_stored_input ? STORED_INPUT_TOKENS : 0);
    if (!has_output)
        cost.output = MAX(cost.output, estimate_output(params, report, is_finished, ms));
    return cost;
}

struct llm_cost llm_worst_case_cost(const struct llm_call_params *params)
{
    static const struct llm_report no_report;
    const bool has_ended = false;

    return llm_cost_of(params, &no_report, has_ended, 0);
}
