/* The JSON of answers, and the HTTP status of each error code. */
#include "api/daemon/common/request.h"
#include "base/text.h"
#include "control/json.h"

static const enum http_status status_of_error[ERROR_CODE_COUNT] = {
    [ERROR_FAILED] = HTTP_FAILED,           [ERROR_USAGE] = HTTP_BAD_REQUEST,
    [ERROR_NOT_FOUND] = HTTP_NOT_FOUND,     [ERROR_EXISTS] = HTTP_CONFLICT,
    [ERROR_STALE_REVISION] = HTTP_CONFLICT, [ERROR_UNAUTHENTICATED] = HTTP_UNAUTHORIZED,
    [ERROR_NOT_GRANTED] = HTTP_FORBIDDEN,   [ERROR_WRONG_METHOD] = HTTP_WRONG_METHOD,
    [ERROR_TOO_LARGE] = HTTP_TOO_LARGE,     [ERROR_TOO_MANY] = HTTP_TOO_MANY,
    [ERROR_NO_SUCH_FILE] = HTTP_NOT_FOUND,  [ERROR_IS_A_FOLDER] = HTTP_BAD_REQUEST,
    [ERROR_NO_MEMORY] = HTTP_FAILED,        [ERROR_UNSUPPORTED_VERSION] = HTTP_FAILED,
    [ERROR_UNAVAILABLE] = HTTP_UNAVAILABLE, [ERROR_SANDBOX_ENDED] = HTTP_CONFLICT,
    [ERROR_NO_ANSWER] = HTTP_TIMED_OUT,     [ERROR_TIME_LIMIT] = HTTP_FAILED,
};

static void answer_json(struct exchange *exchange, enum http_status status, json_t *answer)
{
    json_auto_t *owned = answer;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT);

    exchange_answer(exchange, text || status == HTTP_NO_CONTENT ? status : HTTP_FAILED,
                    "application/json", span_of(text));
}

static void answer_error(struct exchange *exchange, enum http_status status, enum error_code code,
                         const char *text)
{
    answer_json(exchange, status,
                json_pack("{s:o, s:s}", "error", json_text(text), "code", error_code_word(code)));
}

void answer_refusal(struct exchange *exchange, enum http_status status, const char *text)
{
    enum error_code code = ERROR_USAGE;

    if (status == HTTP_TOO_LARGE || status == HTTP_HEAD_TOO_LARGE)
        code = ERROR_TOO_LARGE;
    else if (status == HTTP_UNAVAILABLE)
        code = ERROR_UNAVAILABLE;
    answer_error(exchange, status, code, text);
}

void request_answer(struct daemon_request *request, enum http_status status, json_t *answer)
{
    answer_json(request->exchange, status, answer);
}

/* The position in the Sandboxfile is left out, because the daemon wrote that file and the client
 * never saw it. The path of the host's state folder is hidden too. */
void request_fail(struct daemon_request *request, const struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    if (request->exchange->status)
        return;
    replace_all(&text, span_of(error_cause(err)), span_of(request->daemon->state.text),
                SPAN("STATE"));
    answer_error(request->exchange, status_of_error[err->code], err->code, buffer_text(&text));
}

json_t *sandbox_describe(const struct control_status *status)
{
    /* The other keys would tell a tenant the host's paths and pids. */
    static const char *const shown[] = {"id",           "sandbox",    "state",    "link",
                                        "started",      "labels",     "revision", "secrets",
                                        "idle_timeout", "attachment", "counts",   NULL};
    json_auto_t *whole = control_status_as_json(status);
    json_t *description = whole ? json_object() : NULL;

    TEXTS_FOREACH (key, shown)
        json_object_set(description, key, json_object_get(whole, key));
    return description;
}
