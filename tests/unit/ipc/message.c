/* Which messages between the gate and netd decode, and which are refused. */
#include "ipc/message.h"
#include "tests/unit/unit.h"

static bool decodes(struct message message)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};

    message_encode(&message, &bytes);
    for (size_t len = 0; len < bytes.len; len++)
        assert_fails(message_decode(span_first(buffer_span(&bytes), len), &message));
    return !result_failed(message_decode(buffer_span(&bytes), &message));
}

static struct message dial(struct destination destination)
{
    return (struct message){
        .type = MESSAGE_DIAL, .id = 1, .dial = {.conn = 1, .destination = destination}};
}

/* A compromised gate must not be able to have one destination decided and another dialled. */
TEST(a_dial_names_one_canonical_destination)
{
    struct address address = address_from_ipv4("\1\2\3\4");

    assert_true(decodes(dial((struct destination){.name = "example.com", .port = 443})));
    assert_true(decodes(dial((struct destination){.name = "", .address = address, .port = 443})));
    assert_false(decodes(
        dial((struct destination){.name = "example.com", .address = address, .port = 443})));
    assert_false(decodes(dial((struct destination){.name = "Example.com.", .port = 443})));
    assert_false(decodes(dial((struct destination){.name = "127.0.0.1", .port = 443})));
    assert_false(decodes(dial((struct destination){.name = "example.com"})));
}

TEST(a_call_to_a_model_has_short_names)
{
    char name[EVENT_LLM_NAME_MAX + 2] = "";
    struct message call = {
        .type = MESSAGE_RECORD,
        .record = {.kind = EVENT_LLM, .llm = {.tools = {name}, .tool_count = 1}}};

    memset(name, 'a', EVENT_LLM_NAME_MAX);
    assert_true(decodes(call));
    name[EVENT_LLM_NAME_MAX] = 'a';
    assert_false(decodes(call));
}

/* These numbers index tables in netd, and a gate that was taken over chooses them. */
TEST(a_record_has_only_known_codes)
{
    struct message record = {.type = MESSAGE_RECORD,
                             .record = {.kind = EVENT_FINDING,
                                        .reason = reason_with(REASON_COUNT - 1, "a detail"),
                                        .finding = FINDING_KIND_LIMIT - 1,
                                        .severity = SEVERITY_HIGH}};
    struct message unknown[] = {record, record, record, {.type = MESSAGE_DIALED}};

    assert_true(decodes(record) && decodes(unknown[3]));
    unknown[0].record.reason.code = REASON_COUNT;
    unknown[1].record.finding = FINDING_KIND_LIMIT;
    unknown[2].record.severity = SEVERITY_HIGH + 1;
    unknown[3].dialed.reason.code = REASON_COUNT;
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        assert_false(decodes(unknown[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_record_has_only_known_codes),
                                       cmocka_unit_test(a_call_to_a_model_has_short_names),
                                       cmocka_unit_test(a_dial_names_one_canonical_destination)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
