/* The pkt-lines of a push. Whole or in pieces it gets one verdict. What passes arrives unchanged
 * and, read as git's server reads it, names only allowed refs. A refusal is well-formed pkt-lines.
 *
 * The first byte is the pieces' size. Steps: L a pkt-line; any other, bytes. */
#include "tests/fuzz/rig/clear_tls.h"
#include "tests/fuzz/rig/witness.h"

/* Returns false at a flush packet. */
static bool take_line(struct cursor *in, struct span *line)
{
    char digits[5];
    char *end;

    require(span_to_string(cursor_take(in, 4), digits, sizeof digits));

    size_t len = strtoul(digits, &end, 16);

    require(end == digits + 4 && (len == 0 || len > 4));
    *line = cursor_take(in, len ? len - 4 : 0);
    require(!in->failed);
    return len;
}

static void check_commands(struct span body)
{
    struct cursor in = cursor_over(body);

    for (struct span line; take_line(&in, &line);) {
        struct span command = span_split(&line, '\0');

        if (span_is(span_split(&command, ' '), "shallow"))
            continue;
        span_split(&command, ' ');
        require(span_starts_with(command, SPAN("refs/heads/agent/")));
    }
}

static void check_report(struct span report)
{
    CLEANUP(buffer_free) struct buffer inner = {0};
    struct cursor in = cursor_over(report);
    struct span line;

    if (span_starts_with(span_after(report, 4), SPAN("\1"))) {
        while (take_line(&in, &line))
            buffer_add(&inner, span_after(line, 1));
        in = cursor_over(buffer_span(&inner));
    }
    require(take_line(&in, &line) && span_is(line, "unpack ok\n"));
    while (take_line(&in, &line))
        require(span_starts_with(line, SPAN("ng refs/")) && span_ends_with(line, SPAN("\n")));
}

static void judge_request(struct seen_head *request)
{
    require(span_is(buffer_span(&request->host), HOST_GIT));
}

static void send_chunk(struct span bytes)
{
    CLEANUP(buffer_free) struct buffer chunk = {0};

    add_chunk(&chunk, bytes);
    gate_rig_send(&scene.client, buffer_span(&chunk));
}

/* Returns whether the push reached the origin. */
static bool push(struct span body, size_t piece_size)
{
    CLEANUP(witness_free) struct witness origin = {.judge = judge_request};
    CLEANUP(witness_free) struct witness client = {0};

    clear_tls_connect(HOST_GIT, HTTP_VERSION_1, HTTP_VERSION_1);
    gate_rig_send(&scene.client, SPAN("POST /acme/app.git/git-receive-pack HTTP/1.1\r\n"
                                      "Host: " HOST_GIT "\r\nTransfer-Encoding: chunked\r\n\r\n"));
    for (struct span rest = body; rest.len; rest = span_after(rest, piece_size))
        send_chunk(span_first(rest, piece_size));
    send_chunk(SPAN(""));
    gate_rig_hang_up();
    witness_http1(&origin, buffer_span(&scene.origins[0].received));
    witness_http1(&client, buffer_span(&scene.client.received));

    bool has_passed = scene.origin_count;

    if (has_passed) {
        require(origin.whole_messages == 1 && origin.bodies.len == body.len + 1 &&
                span_starts_with(buffer_span(&origin.bodies), body));
        check_commands(body);
    } else if (client.status != 403) {
        require(client.status == 200);
        check_report(buffer_span(&client.bodies));
    }
    require(scene.records[EVENT_HTTP] == 1);
    gate_rig_clear();
    return has_passed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_free) struct buffer body = {0};
    struct cursor in = cursor_over(span_bytes(data, size));
    size_t piece_size = 1 + cursor_u8(&in) + size / 32;
    struct script_step step;

    while (script_next(&in.rest, &step)) {
        if (step.letter == 'L')
            buffer_printf(&body, "%04zx", step.bytes.len + 4);
        buffer_add(&body, step.bytes);
    }
    require(push(buffer_span(&body), SIZE_MAX) == push(buffer_span(&body), piece_size));
    return 0;
}
