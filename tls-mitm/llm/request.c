#include "tls-mitm/llm/request.h"

#include "base/texts.h"

enum setting {
    SETTING_CAP,
    SETTING_CHOICES,
};

/* By route, since a cap that the provider ignores must not lower the estimate. */
static const struct {
    enum llm_route route;
    enum setting setting;
    const char *path;
} settings[] = {
    {ROUTE_CHAT, SETTING_CAP, "/max_tokens"},
    {ROUTE_CHAT, SETTING_CAP, "/max_completion_tokens"},
    {ROUTE_CHAT, SETTING_CHOICES, "/n"},
    {ROUTE_CHAT, SETTING_CHOICES, "/best_of"},
    {ROUTE_RESPONSES, SETTING_CAP, "/max_output_tokens"},
    {ROUTE_MESSAGES, SETTING_CAP, "/max_tokens"},
    {ROUTE_GEMINI, SETTING_CAP, "/generationConfig/maxOutputTokens"},
    {ROUTE_GEMINI, SETTING_CAP, "/generationConfig/max_output_tokens"},
    {ROUTE_GEMINI, SETTING_CAP, "/generation_config/maxOutputTokens"},
    {ROUTE_GEMINI, SETTING_CAP, "/generation_config/max_output_tokens"},
    {ROUTE_GEMINI, SETTING_CHOICES, "/generationConfig/candidateCount"},
    {ROUTE_GEMINI, SETTING_CHOICES, "/generationConfig/candidate_count"},
    {ROUTE_GEMINI, SETTING_CHOICES, "/generation_config/candidateCount"},
    {ROUTE_GEMINI, SETTING_CHOICES, "/generation_config/candidate_count"},
    {ROUTE_CONVERSE, SETTING_CAP, "/inferenceConfig/maxTokens"},
};

static void take_setting(struct llm_order *order, enum setting setting, const struct scanned *value)
{
    uint32_t *kept = setting == SETTING_CAP ? &order->output_cap : &order->choices;
    uint64_t number = 0;

    /* Providers may make anything of 1e5 or "9 ". */
    if (value->kind != SCAN_NOTHING && !span_to_number(value->text, UINT32_MAX, &number))
        number = UINT32_MAX;
    if (number > *kept)
        *kept = (uint32_t)number;
    order->lifts_cap |= setting == SETTING_CAP && number == 0;
}

/* Numbers in the list are the tokens of a single prompt. */
static bool is_listed_prompt(const struct scanned *value)
{
    return value->kind != SCAN_NUMBER && span_is_nocase(value->path, "/prompt/[]");
}

/* A data: URL is in the request, whose size already counts. */
static bool is_remote_media(const struct scanned *value)
{
    static const char *const endings[] = {
        "/image_url", "/image_url/url", "/audio_url",    "/audio_url/url",
        "/video_url", "/video_url/url", "/document_url", NULL};

    TEXTS_FOREACH (ending, endings)
        if (span_ends_with(value->path, span_of(ending)))
            return !span_starts_with(value->text, SPAN("data:"));
    return false;
}

static bool points_to_stored_input(const struct scanned *value)
{
    static const char *const paths[] = {"/previous_response_id",
                                        "/conversation",
                                        "/conversation/id",
                                        "/prompt/id",
                                        "/cachedContent",
                                        "/cached_content",
                                        NULL};
    static const char *const endings[] = {"/file_id",    "/file_url",       "/fileUri", "/file_uri",
                                          "/source/url", "/s3Location/uri", NULL};

    TEXTS_FOREACH (ending, endings)
        if (span_ends_with(value->path, span_of(ending)))
            return true;
    return texts_contain(paths, value->path) || is_remote_media(value) ||
           (span_is(value->path, "/input/[]/type") && span_is(value->text, "item_reference"));
}

static void visit(const struct scanned *scanned, void *context)
{
    struct llm_request *request = context;
    struct llm_order *order = &request->order;
    struct scanned unwrapped = *scanned;
    const struct scanned *value = &unwrapped;

    /* Gemini Code Assist wraps the usual request. */
    if (request->route == ROUTE_GEMINI && span_starts_with(value->path, SPAN("/request/")))
        unwrapped.path = span_after(value->path, strlen("/request"));
    if (value->path.len == 0 && value->kind == SCAN_END)
        request->is_whole = true;
    else if (value->path.len == 0)
        request->is_unreadable |= value->kind != SCAN_OBJECT || request->is_whole;
    if (value->kind == SCAN_KEY || value->kind == SCAN_END)
        return;
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (settings[i].route == request->route && span_is(value->path, settings[i].path))
            take_setting(order, settings[i].setting, value);
    if (request->route == ROUTE_CHAT && is_listed_prompt(value) && order->prompts < UINT32_MAX)
        order->prompts++;
    if (span_is_nocase(value->path, "/background"))
        order->in_background |= value->kind != SCAN_NOTHING;
    if (value->kind != SCAN_TEXT)
        return;
    order->has_stored_input |= points_to_stored_input(value);
    if (span_is(value->path, "/model"))
        order->model = llm_name_from(value->text);
    if (span_is(value->path, "/type")) {
        request->has_type = true;
        request->creates_response |= span_is_nocase(value->text, "response.create");
    }
}

void llm_request_feed(struct llm_request *request, struct span bytes)
{
    request->order.size += bytes.len;
    scanner_feed(&request->scanner, bytes, visit, request);
    request->is_unreadable |= request->scanner.failed;
}

void llm_request_end(struct llm_request *request)
{
    request->is_unreadable |= !request->is_whole;
    scanner_free(&request->scanner);
}

void llm_request_free(struct llm_request *request)
{
    scanner_free(&request->scanner);
    *request = (struct llm_request){request->route};
}
