/* Reading the usage from models' replies, and estimating it for replies that are cut off. */
#include "tests/unit/unit.h"
#include "tls-mitm/content/websocket_reader.h"
#include "tls-mitm/llm/cost.h"
#include "tls-mitm/llm/reply.h"

enum {
    ROUNDS = 300
};

/* In `text`, ' stands for " and ~ for the contents of a string. */
static const struct sample {
    const char *text;
    uint64_t input;
    uint64_t output;
    const char *tool;
} samples[] = {
    {.text = ": hello\r\n\r\ndata: {'model':'m','choices':[{'delta':{'content':'~','tool_calls':[{"
             "'function':{'name':'r\\u0075n','arguments':'~'}}]}}],'usage':null}\r\n\r\n"
             "data: {'choices':[],\r\ndata: "
             "'usage':{'prompt_tokens':120,'completion_tokens':34}}\r\n\r\n"
             "data: [DONE]\r\n\r\n",
     .input = 120,
     .output = 34,
     .tool = "run"},
    {.text = "event: message_start\ndata: {'message':{'model':'m','usage':{'input_tokens':10,"
             "'cache_read_input_tokens':200,'output_tokens':1}}}\n\ndata: {'broken\n\n"
             "data:{'content_block':{'name':'edit'}}\n\ndata: {'delta':{'partial_json':'~'}}\n\n"
             "data: {'usage':{'output_tokens':55}}\n\n",
     .input = 210,
     .output = 55,
     .tool = "edit"},
    {.text = " [{'candidates':[{'content':{'parts':[{'text':'~'}]}}],'usageMetadata':{'"
             "promptTokenCount':7,"
             "'totalTokenCount':9}},\n{'modelVersion':'m','candidates':[{'content':{'parts':[{"
             "'functionCall':{'name':'find','args':{'name':'~','~':1}}}]}}],'usageMetadata':{"
             "'promptTokenCount':7,'totalTokenCount':1007}}]",
     .input = 7,
     .output = 1000,
     .tool = "find"},
    {.text = "{'type':'response.completed','response':{'model':'m','tools':[{'name':'unused'}],'"
             "output':[{"
             "'type':'web_search_call','id':'~'}],'usage':{'input_tokens':3,'output_tokens':4},"
             "'usage/input_tokens':99,'metadata':{'usage':{'input_tokens':99}}}}",
     .input = 3,
     .output = 4,
     .tool = "web_search_call"},
};

static void add_string_contents(struct buffer *out, uint32_t *seed)
{
    static const char *const parts[] = {"a",       "\\\"", "\\\\",  "\\u00e9",         "u",
                                        "\\ud83d", "}]",   "data:", "\xf0\x9f\x99\x82"};

    for (uint32_t left = next_random(seed) % 400; left; left--)
        buffer_add(out, span_of(parts[next_random(seed) % COUNT_OF(parts)]));
}

static void write_sample(struct buffer *out, const char *text, uint32_t *seed)
{
    for (; *text; text++) {
        if (*text == '~')
            add_string_contents(out, seed);
        else
            buffer_add(out, *text == '\'' ? SPAN("\"") : span_bytes(text, 1));
    }
}

static struct span take_piece(struct span *rest, uint32_t *seed)
{
    uint32_t most = next_random(seed) % 4 ? 4 : 600;
    struct span piece = span_first(*rest, 1 + next_random(seed) % most);

    *rest = span_after(*rest, piece.len);
    return piece;
}

/* Writes the text as one WebSocket message in masked fragments, with a ping after each. */
static void write_frames(struct buffer *out, struct span text, uint32_t *seed)
{
    for (bool is_first = true; text.len; is_first = false) {
        struct span piece = take_piece(&text, seed);
        uint32_t key = next_random(seed);

        buffer_add_number(out, (text.len ? 0 : 0x80) | is_first, 1);
        buffer_add_number(out, 0x80 | (piece.len < 126 ? piece.len : 126 + key % 2), 1);
        if (piece.len >= 126)
            buffer_add_number(out, piece.len, key % 2 ? 8 : 2);
        buffer_add_number(out, key, 4);
        for (size_t i = 0; i < piece.len; i++)
            buffer_add_number(out, (uint8_t)(piece.data[i] ^ key >> (24 - i % 4 * 8)), 1);
        buffer_add(out, SPAN("\x89\x01{"));
    }
}

static void take_message_part(struct span part, bool is_last, void *reply)
{
    llm_reply_feed(reply, part);
    if (is_last)
        llm_reply_end(reply);
}

static void assert_reads_as(const struct llm_reply *reply, const struct sample *sample)
{
    struct llm_cost cost =
        llm_cost_of(&(struct llm_call_params){0}, &reply->report, reply->has_ended, 0);

    assert_false(cost.estimated);
    assert_int_equal(cost.input, sample->input);
    assert_int_equal(cost.output, sample->output);
    assert_string_equal(reply->report.model.text, "m");
    assert_int_equal(reply->report.tool_count, 1);
    assert_string_equal(reply->report.tools[0].text, sample->tool);
}

TEST(a_reply_reads_the_same_however_it_is_split)
{
    uint32_t seed = 1;

    for (size_t round = 0; round < ROUNDS * COUNT_OF(samples); round++) {
        const struct sample *sample = &samples[round % COUNT_OF(samples)];
        CLEANUP(buffer_free) struct buffer text = {0};
        CLEANUP(buffer_free) struct buffer framed = {0};
        struct llm_reply replies[3] = {0};
        struct websocket_reader frames = {0};

        write_sample(&text, sample->text, &seed);
        write_frames(&framed, buffer_span(&text), &seed);
        take_message_part(buffer_span(&text), true, &replies[0]);
        for (struct span rest = buffer_span(&text); rest.len;)
            llm_reply_feed(&replies[1], take_piece(&rest, &seed));
        llm_reply_end(&replies[1]);
        for (struct span rest = buffer_span(&framed); rest.len;)
            websocket_reader_feed(&frames, take_piece(&rest, &seed), take_message_part,
                                  &replies[2]);

        uint64_t text_tokens = replies[0].report.text_tokens;

        for (size_t i = 0; i < COUNT_OF(replies); i++) {
            assert_reads_as(&replies[i], sample);
            assert_int_equal(replies[i].report.text_tokens, text_tokens);
            llm_reply_free(&replies[i]);
        }
    }
}

TEST(hanging_up_at_any_byte_costs_no_less)
{
    const struct llm_call_params params = {.size = 1000, .output_cap = 1000};
    uint32_t seed = 2;

    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        CLEANUP(buffer_free) struct buffer text = {0};
        CLEANUP(llm_reply_free) struct llm_reply reply = {0};

        write_sample(&text, samples[i].text, &seed);
        for (size_t at = 0; at < text.len; at++) {
            struct llm_cost cost = llm_cost_of(&params, &reply.report, reply.has_ended, 0);

            assert_true(cost.input >= samples[i].input && cost.output >= samples[i].output);
            llm_reply_feed(&reply, span_bytes(text.data + at, 1));
        }
    }
}

static uint64_t output_held_for(const char *text)
{
    CLEANUP(llm_request_free) struct llm_request request = {.route = ROUTE_CHAT};
    CLEANUP(buffer_free) struct buffer json = {0};

    write_sample(&json, text, &(uint32_t){3});
    llm_request_feed(&request, buffer_span(&json));
    llm_request_end(&request);
    assert_false(request.is_unreadable);
    return llm_worst_case_cost(&request.params).output;
}

TEST(only_a_cap_that_the_provider_keeps_lowers_the_estimate)
{
    assert_int_equal(output_held_for("{'max_tokens':50,'n':3}"), 150);
    assert_int_equal(output_held_for("{'max_tokens':1,'max_completion_tokens':900}"), 900);
    assert_int_equal(output_held_for("{'max_tokens':900,'max_tokens':1}"), 900);
    assert_int_equal(output_held_for("{'max_tokens':1,'max_tokens':null}"), 32768);
    assert_int_equal(output_held_for("{'max_output_tokens':1,'x':{'max_tokens':1}}"), 32768);
    assert_int_equal(output_held_for("{'max_tokens':1e5}"), 131072);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_reads_the_same_however_it_is_split),
        cmocka_unit_test(hanging_up_at_any_byte_costs_no_less),
        cmocka_unit_test(only_a_cap_that_the_provider_keeps_lowers_the_estimate)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
