/* Any bytes as a request, a reply and a WebSocket. Whole or in pieces, they must read the same. */
#include "tests/fuzz/fuzz.h"
#include "tls-mitm/content/websocket_reader.h"
#include "tls-mitm/llm/cost.h"
#include "tls-mitm/llm/reply.h"

/* A byte of 0x80 and up stands for one of these, so that short runs get past the JSON parser. */
static const char *const phrases[] = {
    "data: ",
    "\n\n",
    "[DONE]",
    "{\"usage\":{\"prompt_tokens\":5,\"total_tokens\":9}}",
    "{\"type\":\"response.completed\",\"response\":",
    "{\"output\":[{\"name\":\"",
    "\"}]}",
    "{\"model\":\"",
    "\",\"max_tokens\":",
    "{\"delta\":\"",
    "\"}",
    "\\ud83d",
    "\\\\",
    "\\u",
    "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[",
    "1111111111111111111111111111111111111111111111111111111111111111111111111111111111111111",
};

struct llm_readers {
    struct llm_request request;
    struct llm_reply reply;
    struct websocket_reader frames;
    struct llm_reply messages;
};

static void take_message_part(struct span part, bool is_last, void *messages)
{
    llm_reply_feed(messages, part);
    if (is_last)
        llm_reply_end(messages);
}

static void read_in_pieces(struct llm_readers *readers, struct span text, struct span raw,
                           size_t size)
{
    for (; text.len; text = span_after(text, size)) {
        llm_request_feed(&readers->request, span_first(text, size));
        llm_reply_feed(&readers->reply, span_first(text, size));
    }
    for (; raw.len; raw = span_after(raw, size))
        websocket_reader_feed(&readers->frames, span_first(raw, size), take_message_part,
                              &readers->messages);
    llm_request_end(&readers->request);
    llm_reply_end(&readers->reply);
}

static void require_alike(const struct llm_call_params *params_a, const struct llm_report *a,
                          const struct llm_call_params *params_b, const struct llm_report *b)
{
    const bool has_ended = true;
    struct llm_cost cost_a = llm_cost_of(params_a, a, has_ended, 0);
    struct llm_cost cost_b = llm_cost_of(params_b, b, has_ended, 0);

    require(cost_a.input == cost_b.input && cost_a.output == cost_b.output &&
            cost_a.estimated == cost_b.estimated && a->tool_count == b->tool_count);
    require(strcmp(a->model.text, b->model.text) == 0 &&
            strcmp(params_a->model.text, params_b->model.text) == 0);
    for (size_t i = 0; i < a->tool_count; i++)
        require(a->tools[i].text[0] && strcmp(a->tools[i].text, b->tools[i].text) == 0);
}

static void readers_free(struct llm_readers *readers)
{
    llm_request_free(&readers->request);
    llm_reply_free(&readers->reply);
    llm_reply_free(&readers->messages);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(readers_free) struct llm_readers whole = {.request = {.route = ROUTE_CHAT}};
    CLEANUP(readers_free) struct llm_readers split = {.request = {.route = ROUTE_CHAT}};
    CLEANUP(buffer_free) struct buffer text = {0};
    struct cursor in = cursor_over(span_bytes(data, size));
    size_t piece_size = 1 + cursor_u8(&in) % 32;

    for (size_t i = 1; i < size; i++)
        buffer_add(&text, data[i] >= 0x80 && data[i] < 0xf0
                              ? span_of(phrases[data[i] % COUNT_OF(phrases)])
                              : span_bytes(data + i, 1));
    read_in_pieces(&whole, buffer_span(&text), in.rest, SIZE_MAX);
    read_in_pieces(&split, buffer_span(&text), in.rest, piece_size);
    require(whole.request.is_unreadable == split.request.is_unreadable);
    require_alike(&whole.request.params, &whole.reply.report, &split.request.params,
                  &split.reply.report);
    require_alike(&whole.request.params, &whole.messages.report, &split.request.params,
                  &split.messages.report);
    return 0;
}
