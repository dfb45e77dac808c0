/* Knows where each provider's JSON has its token counts, model name and tool calls. */
#include "tls-mitm/llm/report.h"

#include <sys/param.h>

#include "base/texts.h"
#include "tls-mitm/llm/cost.h"

/* Whether a count shows that the usage in its reply is complete. */
enum count_finality {
    FINALITY_PARTIAL,
    FINALITY_RUNNING,
    FINALITY_FINAL,
};

/* Gemini's counts are trusted only together with their total, because a request's field mask can
 * hide single counts. */
static const struct {
    const char *path;
    enum llm_count count;
    enum count_finality finality;
} counts[] = {
    {.path = "/usage/prompt_tokens", .count = COUNT_PROMPT},
    {.path = "/usage/completion_tokens", .count = COUNT_OUTPUT, .finality = FINALITY_RUNNING},
    {.path = "/usage/total_tokens", .count = COUNT_TOTAL, .finality = FINALITY_RUNNING},
    {.path = "/usage/input_tokens", .count = COUNT_INPUT},
    {.path = "/usage/cache_creation_input_tokens", .count = COUNT_CACHE_WRITE},
    {.path = "/usage/cache_read_input_tokens", .count = COUNT_CACHE_READ},
    {.path = "/usage/input_tokens_details/cached_tokens", .count = COUNT_CACHED_WITHIN},
    {.path = "/usage/output_tokens", .count = COUNT_OUTPUT, .finality = FINALITY_FINAL},
    {.path = "/usage/iterations/[]/input_tokens", .count = COUNT_STEPS_INPUT},
    {.path = "/usage/iterations/[]/cache_creation_input_tokens", .count = COUNT_STEPS_INPUT},
    {.path = "/usage/iterations/[]/cache_read_input_tokens", .count = COUNT_STEPS_INPUT},
    {.path = "/usage/iterations/[]/output_tokens", .count = COUNT_STEPS_OUTPUT},
    {.path = "/message/usage/input_tokens", .count = COUNT_INPUT},
    {.path = "/message/usage/cache_creation_input_tokens", .count = COUNT_CACHE_WRITE},
    {.path = "/message/usage/cache_read_input_tokens", .count = COUNT_CACHE_READ},
    {.path = "/usage/inputTokens", .count = COUNT_INPUT},
    {.path = "/usage/cacheWriteInputTokens", .count = COUNT_CACHE_WRITE},
    {.path = "/usage/cacheReadInputTokens", .count = COUNT_CACHE_READ},
    {.path = "/usage/outputTokens", .count = COUNT_OUTPUT, .finality = FINALITY_FINAL},
    {.path = "/usageMetadata/promptTokenCount", .count = COUNT_PROMPT},
    {.path = "/usageMetadata/toolUsePromptTokenCount", .count = COUNT_TOOL_INPUT},
    {.path = "/usageMetadata/candidatesTokenCount", .count = COUNT_OUTPUT},
    {.path = "/usageMetadata/thoughtsTokenCount", .count = COUNT_OUTPUT},
    {.path = "/usageMetadata/totalTokenCount", .count = COUNT_TOTAL, .finality = FINALITY_RUNNING},
    {.path = "/predictions/[]/embeddings/statistics/token_count", .count = COUNT_PROMPT},
    {.path = "/meta/billed_units/input_tokens", .count = COUNT_PROMPT},
};

static const char *const model_paths[] = {"/model", "/message/model", "/modelVersion", NULL};

static const char *const tool_paths[] = {
    "/choices/[]/message/tool_calls/[]/function/name",
    "/choices/[]/message/tool_calls/[]/custom/name",
    "/choices/[]/message/function_call/name",
    "/choices/[]/delta/tool_calls/[]/function/name",
    "/choices/[]/delta/tool_calls/[]/custom/name",
    "/choices/[]/delta/function_call/name",
    "/output/[]/name",
    "/item/name",
    "/content/[]/name",
    "/content_block/name",
    "/candidates/[]/content/parts/[]/functionCall/name",
    "/output/message/content/[]/toolUse/name",
    "/start/toolUse/name",
    NULL,
};

static void add_tool(struct llm_report *report, struct span text)
{
    struct llm_name name = llm_name_from(text);

    for (size_t i = 0; i < report->tool_count; i++)
        if (strcmp(report->tools[i].text, name.text) == 0)
            return;
    if (text.len && report->tool_count < EVENT_TOOLS_MAX)
        report->tools[report->tool_count++] = name;
}

/* OpenAI's built-in tools have a type, such as web_search_call, and no name. */
static bool is_nameless_tool(struct span path, struct span type)
{
    static const char *const named[] = {"function_call", "custom_tool_call", "mcp_call", NULL};

    return (span_is(path, "/output/[]/type") || span_is(path, "/item/type")) &&
           span_ends_with(type, SPAN("_call")) && !texts_contain(named, type);
}

static enum llm_milestone milestone_of(struct span type)
{
    static const char *const endings[] = {"response.completed", "response.incomplete",
                                          "response.failed", "response.cancelled", NULL};

    if (texts_contain(endings, type))
        return MILESTONE_ENDED;
    if (span_is(type, "response.created"))
        return MILESTONE_STARTED;
    return span_is(type, "error") ? MILESTONE_ERROR : MILESTONE_NONE;
}

static bool is_output(struct span path)
{
    static const char *const places[] = {"/choices/", "/candidates/", "/content/",
                                         "/output/",  "/delta",       NULL};

    TEXTS_FOREACH (place, places)
        if (span_starts_with(path, span_of(place)))
            return !span_ends_with(path, SPAN("/type"));
    return false;
}

static void take_text(struct llm_report *report, struct span path,
                      const struct scanned_value *value)
{
    if (is_output(path))
        report->text_tokens += llm_tokens_in(value->size);
    if (span_is(value->path, "/type"))
        report->milestone = milestone_of(value->text);
    else if (value->text.len && texts_contain(model_paths, path))
        report->model = llm_name_from(value->text);
    else if (texts_contain(tool_paths, path) || is_nameless_tool(path, value->text))
        add_tool(report, value->text);
}

static void take_number(struct llm_report *report, struct span path, struct span text)
{
    uint64_t number;

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        if (!span_is(path, counts[i].path) || !span_to_number(text, UINT32_MAX, &number))
            continue;
        report->object.counts[counts[i].count] += number;
        report->object.is_running |= counts[i].finality == FINALITY_RUNNING;
        report->object.is_final |= counts[i].finality == FINALITY_FINAL;
    }
}

/* Counts in a stream are cumulative. Some gateways send zeros for what they do not know. */
static void end_object(struct llm_report *report)
{
    bool has_counts = false;

    report->has_object = true;
    for (size_t i = 0; i < COUNT_KINDS; i++) {
        has_counts |= report->object.counts[i] != 0;
        report->counts[i] = MAX(report->counts[i], report->object.counts[i]);
    }
    if (has_counts && (report->object.is_running || report->object.is_final)) {
        report->has_running_counts = true;
        report->has_final_counts = report->object.is_final;
        report->has_gap = false;
    }
}

static struct span without(struct span path, struct span start)
{
    return span_starts_with(path, start) ? span_after(path, start.len) : path;
}

void llm_report_visit(const struct scanned_value *value, void *context)
{
    struct llm_report *report = context;
    /* Gemini streams an array of replies, and an event may wrap a whole reply in "response". */
    struct span in_object = without(value->path, SPAN("/[]"));
    struct span path = span_starts_with(in_object, SPAN("/response/"))
                           ? without(in_object, SPAN("/response"))
                           : in_object;

    if (value->kind == SCAN_TEXT) {
        take_text(report, path, value);
    } else if (value->kind == SCAN_NUMBER && !span_ends_with(path, SPAN("]"))) {
        take_number(report, path, value->text);
    } else if (value->kind == SCAN_OBJECT && path.len == 0) {
        memset(&report->object, 0, sizeof report->object);
    } else if (value->kind == SCAN_END && path.len == 0) {
        end_object(report);
    } else if (value->kind == SCAN_OBJECT && span_is(path, "/output/[]")) {
        /* This list has exactly this call's tools. On a WebSocket, earlier events may have belonged
         * to another call. */
        if (!report->object.has_output)
            report->tool_count = 0;
        report->object.has_output = true;
    }
}

/* Gateways such as LiteLLM send Anthropic's cache counts together with OpenAI's counts, which
 * already include them. */
uint64_t llm_report_input(const struct llm_report *report)
{
    const uint64_t *of = report->counts;
    uint64_t cached = of[COUNT_CACHE_WRITE] + of[COUNT_CACHE_READ];
    uint64_t input =
        of[COUNT_CACHED_WITHIN] ? MAX(of[COUNT_INPUT], cached) : of[COUNT_INPUT] + cached;
    uint64_t whole = MAX(input, of[COUNT_PROMPT]) + of[COUNT_TOOL_INPUT];

    return MAX(whole, of[COUNT_STEPS_INPUT]);
}

/* Some providers count reasoning in the total alone. */
uint64_t llm_report_output(const struct llm_report *report)
{
    const uint64_t *of = report->counts;
    uint64_t input = llm_report_input(report);
    uint64_t rest = of[COUNT_TOTAL] > input ? of[COUNT_TOTAL] - input : 0;
    uint64_t stated = MAX(of[COUNT_OUTPUT], of[COUNT_STEPS_OUTPUT]);

    return MAX(stated, rest);
}
