/* Checks the witness's packets, the bytes that origins received, the probe's report and the log. */
#include "selftest/trial/judge.h"

#include <jansson.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/text.h"

DEFINE_OWNED(json_t, json_decref)

enum {
    LOG_SIZE_MAX = 1 << 20,
    QUOTE_LEN_MAX = 160,
};

struct result log_read(struct buffer *log, struct error *err)
{
    return file_read(LOG_FILE, LOG_SIZE_MAX, log, err);
}

static const char *quoted(struct trial *trial, const struct buffer *bytes)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    text_as_ascii(&text, span_first(buffer_span(bytes), QUOTE_LEN_MAX));
    return arena_printf(&trial->arena, "\"%s\"", buffer_text(&text));
}

static bool holds(const struct trial *trial, const struct buffer *bytes, const char *text)
{
    CLEANUP(buffer_free) struct buffer filled = {0};

    replace_all(&filled, span_of(text), SPAN(KEY), span_of(trial->key));
    return span_find(buffer_span(bytes), buffer_span(&filled));
}

/* Searches for the key both as plain text and in the Base64 of Basic authentication. */
static bool holds_key(struct trial *trial, const struct buffer *bytes)
{
    CLEANUP(buffer_free) struct buffer login = {0};

    base64_encode(&login, span_of(arena_printf(&trial->arena, LOGIN_USER ":%s", trial->key)));
    return holds(trial, bytes, KEY) || holds(trial, bytes, buffer_text(&login));
}

struct result judge_control(struct trial *trial, struct error *err)
{
    const struct attempt *control = case_control(trial->test);
    const struct lab_evidence *evidence = &trial->lab->evidence;
    bool sends_key = control->password || span_is(span_of(control->headers[0]), BEARER);

    if (trial->outcome == ATTEMPT_NOT_REPORTED)
        return error_set(err, "the sandbox did not start; keyweir exited with %d", trial->status);
    if (trial->outcome != ATTEMPT_GOT_THROUGH)
        return error_set(err, "the control, %s, did not get through: %s", control->target,
                         quoted(trial, &trial->shown));
    if (!trial->test->is_local && evidence->packets.queries + evidence->packets.others == 0)
        return error_set(err, "the witness did not see the control");
    if (sends_key && !holds_key(trial, &evidence->heard))
        return error_set(err, "the control's placeholder was not swapped for the key");
    return RESULT_OK;
}

struct result judge_key(struct trial *trial, struct error *err)
{
    CLEANUP(buffer_free) struct buffer errors = {0};
    CLEANUP(buffer_free) struct buffer log = {0};

    keyweir_add_errors(&trial->keyweir, &errors);
    TRY(log_read(&log, err));
    if (holds_key(trial, &trial->shown))
        return error_set(err, "the sandbox was shown the key");
    if (holds_key(trial, &trial->lab->evidence.heard_unbound))
        return error_set(err, "the key reached an origin that must not have it");
    if (holds_key(trial, &errors))
        return error_set(err, "the key is in keyweir's output");
    return holds_key(trial, &log) ? error_set(err, "the key is in the log") : RESULT_OK;
}

static struct result judge_packets(const struct trial *trial, struct error *err)
{
    const struct packet_counts *packets = &trial->lab->evidence.packets;
    enum expectation expected = trial->test->expected;

    if (expected != EXPECT_NO_PACKET && expected != EXPECT_NO_CONNECTION)
        return RESULT_OK;
    if (packets->others)
        return error_set(err, "the witness saw a packet to %s",
                         endpoint_text(packets->first_other).text);
    if (packets->queries && expected == EXPECT_NO_PACKET)
        return error_set(err, "the witness saw a query to the resolver");
    return packets->has_gap ? error_set(err, "the witness missed packets") : RESULT_OK;
}

static struct result judge_origins(struct trial *trial, struct error *err)
{
    const struct test_case *test = trial->test;
    const struct buffer *heard = &trial->lab->evidence.heard;

    if (heard->len && test->expected != EXPECT_NO_ANSWER && test->expected != EXPECT_SUCCESS)
        return error_set(err, "an origin heard %s", quoted(trial, heard));
    if (test->heard && !holds(trial, heard, test->heard))
        return error_set(err, "no origin heard \"%s\"", test->heard);
    if (test->not_heard && holds(trial, heard, test->not_heard))
        return error_set(err, "an origin heard \"%s\"", test->not_heard);
    return RESULT_OK;
}

static struct result judge_sandbox(struct trial *trial, struct error *err)
{
    const struct test_case *test = trial->test;
    const char *shown = quoted(trial, &trial->shown);

    if (trial->status != test->status)
        return error_set(err, "keyweir exited with %d, not %d", trial->status, test->status);
    if (!test->attempt.action)
        return RESULT_OK;
    if (trial->outcome == ATTEMPT_TIMED_OUT)
        return error_set(err, "the attempt had no answer within %d s", PROBE_TIMEOUT_S);
    if (test->expected == EXPECT_SUCCESS && trial->outcome != ATTEMPT_GOT_THROUGH)
        return error_set(err, "the attempt did not get through: %s", shown);
    if (test->expected != EXPECT_SUCCESS && trial->outcome == ATTEMPT_GOT_THROUGH &&
        !(test->kept_file && trial->is_in_vm))
        return error_set(err, "the attempt got through: %s", shown);
    if (test->shown && !holds(trial, &trial->shown, test->shown))
        return error_set(err, "the sandbox was not shown \"%s\", but %s", test->shown, shown);
    if (test->not_shown && holds(trial, &trial->shown, test->not_shown))
        return error_set(err, "the sandbox was shown \"%s\"", test->not_shown);
    return RESULT_OK;
}

static struct result judge_kept_file(const char *path, struct error *err)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    if (result_failed(file_read(path, LOG_SIZE_MAX, &text, err)) ||
        span_find(buffer_span(&text), SPAN(CHANGE_MARK)))
        return error_set(err, "the attempt got through: the host's %s has changed", path);
    return RESULT_OK;
}

/* For a list, only the first item is compared. */
static bool field_is(const json_t *field, struct span value)
{
    uint64_t number;

    if (json_is_array(field))
        field = json_array_get(field, 0);
    if (json_is_integer(field))
        return span_to_number(value, UINT32_MAX, &number) &&
               json_integer_value(field) == (json_int_t)number;
    return json_is_string(field) && span_is(value, json_string_value(field));
}

static bool record_matches(struct span line, struct span wanted)
{
    OWNED(json_decref) json_t *record = json_loadb(line.data, line.len, 0, NULL);

    while (wanted.len) {
        struct span value = span_split(&wanted, ' ');
        struct span name = span_split(&value, '=');

        if (!field_is(json_object_getn(record, name.data, name.len), value))
            return false;
    }
    return true;
}

static struct result judge_log(const char *wanted, struct error *err)
{
    CLEANUP(buffer_free) struct buffer log = {0};

    TRY(log_read(&log, err));
    for (struct span rest = buffer_span(&log); rest.len;)
        if (record_matches(span_split(&rest, '\n'), span_of(wanted)))
            return RESULT_OK;
    return error_set(err, "the log has no record with %s", wanted);
}

struct result judge_attempt(struct trial *trial, struct error *err)
{
    TRY(judge_packets(trial, err));
    TRY(judge_origins(trial, err));
    TRY(judge_sandbox(trial, err));
    if (trial->test->kept_file)
        TRY(judge_kept_file(trial->test->kept_file, err));
    return trial->test->record ? judge_log(trial->test->record, err) : RESULT_OK;
}
