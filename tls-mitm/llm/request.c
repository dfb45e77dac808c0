/* Knows where each provider's requests have their output cap and other settings that affect
 * cost. */
#include "tls-mitm/llm/request.h"

#include "base/texts.h"

enum llm_setting {
    SETTING_CAP,
    SETTING_CHOICES,
};

/* The settings are listed by route, because a cap that the provider ignores must not lower the
 * estimate. */
static const struct {
    enum llm_route route;
    enum llm_setting setting;
    const char *path;
} settings[] = {
    {.route = ROUTE_CHAT, .setting = SETTING_CAP, .path = "/max_tokens"},
    {.route = ROUTE_CHAT, .setting = SETTING_CAP, .path = "/max_completion_tokens"},
    {.route = ROUTE_CHAT, .setting = SETTING_CHOICES, .path = "/n"},
    {.route = ROUTE_CHAT, .setting = SETTING_CHOICES, .path = "/best_of"},
    {.route = ROUTE_RESPONSES, .setting = SETTING_CAP, .path = "/max_output_tokens"},
    {.route = ROUTE_MESSAGES, .setting = SETTING_CAP, .path = "/max_tokens"},
    {.route = ROUTE_GEMINI, .setting = SETTING_CAP, .path = "/generationConfig/maxOutputTokens"},
    {.route = ROUTE_GEMINI, .setting = SETTING_CAP, .path = "/generationConfig/max_output_tokens"},
    {.route = ROUTE_GEMINI, .setting = SETTING_CAP, .path = "/generation_config/maxOutputTokens"},
    {.route = ROUTE_GEMINI, .setting = SETTING_CAP, .path = "/generation_config/max_output_tokens"},
    {.route = ROUTE_GEMINI, .setting = SETTING_CHOICES, .path = "/generationConfig/candidateCount"},
    {.route = ROUTE_GEMINI,
     .setting = SETTING_CHOICES,
     .path = "/generationConfig/candidate_count"},
    {.route = ROUTE_GEMINI,
     .setting = SETTING_CHOICES,
     .path = "/generation_config/candidateCount"},
    {.route = ROUTE_GEMINI,
     .setting = SETTING_CHOICES,
     .path = "/generation_config/candidate_count"},
    {.route = ROUTE_CONVERSE, .setting = SETTING_CAP, .path = "/inferenceConfig/maxTokens"},
};

static void take_setting(struct llm_call_params *params, enum llm_setting setting,
                         const struct scanned_value *value)
{
    uint32_t *kept = setting == SETTING_CAP ? &params->output_cap : &params->choices;
    uint64_t number = 0;

    /* Providers could read 1e5 or "9 " as any number, so assume the largest. */
    if (value->kind != SCAN_NOTHING && !span_to_number(value->text, UINT32_MAX, &number))
        number = UINT32_MAX;
    if (number > *kept)
        *kept = (uint32_t)number;
    params->lifts_cap |= setting == SETTING_CAP && number == 0;
}

/* Numbers in the list are the tokens of a single prompt. */
static bool is_listed_prompt(const struct scanned_value *value)
{
    return value->kind != SCAN_NUMBER && span_is_nocase(value->path, "/prompt/[]");
}

/* A data: URL is not remote. Its bytes are in the request, whose size is already counted. */
static bool is_remote_media(const struct scanned_value *value)
{
    static const char *const endings[] = {
        "/image_url", "/image_url/url", "/audio_url",    "/audio_url/url",
        "/video_url", "/video_url/url", "/document_url", NULL};

    TEXTS_FOREACH (ending, endings)
        if (span_ends_with(value->path, span_of(ending)))
            return !span_starts_with(value->text, SPAN("data:"));
    return false;
}

static bool points_to_stored_input(const struct scanned_value *value)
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

static void visit(const struct scanned_value *scanned, void *context)
{
    struct llm_request *request = context;
    struct llm_call_params *params = &request->params;
    struct scanned_value unwrapped = *scanned;
    const struct scanned_value *value = &unwrapped;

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
            take_setting(params, settings[i].setting, value);
    if (request->route == ROUTE_CHAT && is_listed_prompt(value) && params->prompts < UINT32_MAX)
        params->prompts++;
    if (span_is_nocase(value->path, "/background"))
        params->in_background |= value->kind != SCAN_NOTHING;
    if (value->kind != SCAN_TEXT)
        return;
    params->has_stored_input |= points_to_stored_input(value);
    if (span_is(value->path, "/model"))
        params->model = llm_name_from(value->text);
    if (span_is(value->path, "/type")) {
        request->has_type = true;
        request->creates_response |= span_is_nocase(value->text, "response.create");
    }
}

void llm_request_feed(struct llm_request *request, struct span bytes)
{
    request->params.size += bytes.len;
    json_scanner_feed(&request->scanner, bytes, visit, request);
    request->is_unreadable |= request->scanner.failed;
}

void llm_request_end(struct llm_request *request)
{
    request->is_unreadable |= !request->is_whole;
    json_scanner_free(&request->scanner);
}

void llm_request_free(struct llm_request *request)
{
    json_scanner_free(&request->scanner);
    *request = (struct llm_request){.route = request->route};
}
