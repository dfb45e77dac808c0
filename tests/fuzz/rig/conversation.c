/* Encodes the steps of a script as HTTP, and checks that no rule was broken and no secret
 * leaked. */
#include "tests/fuzz/rig/conversation.h"

#include <nghttp2/nghttp2.h>
#include <sys/socket.h>

#include "tests/fuzz/rig/witness.h"

enum origin_transport {
    TRANSPORT_PLAIN,
    TRANSPORT_TLS_HTTP1,
    TRANSPORT_TLS_HTTP2,
    TRANSPORT_COUNT,
};

static const struct fuzzed_host {
    const char *name;
    bool is_bound;
    bool has_blocks;
} hosts[] = {{.name = HOST_API, .is_bound = true, .has_blocks = true},
             {.name = HOST_BODY, .is_bound = true, .has_blocks = true},
             {.name = HOST_AWS, .is_bound = true, .has_blocks = false},
             {.name = HOST_OTHER, .is_bound = false, .has_blocks = true}};

static const struct fuzzed_host *host;
static bool has_tls;

static void expand(struct buffer *out, struct span text, bool knows_value)
{
    static char filler[20000];
    struct span value = knows_value ? SPAN(REAL_VALUE) : SPAN("");

    memset(filler, 'a', filler[0] ? 0 : sizeof filler);
    for (buffer_add(out, span_split(&text, '$')); text.len;
         buffer_add(out, span_split(&text, '$'))) {
        char name = text.data[0];

        buffer_add(out, name == 'S'                         ? value
                        : name == '1'                       ? span_first(value, value.len / 2)
                        : name == '2'                       ? span_after(value, value.len / 2)
                        : name == 'B' && out->len < 1 << 17 ? span_bytes(filler, sizeof filler)
                                                            : span_first(text, 1));
        text = span_after(text, 1);
    }
}

static void add_frame(struct buffer *out, uint8_t type, uint8_t flags, uint8_t stream,
                      struct span payload)
{
    buffer_add_number(out, payload.len, 3);
    buffer_add_number(out, type, 1);
    buffer_add_number(out, flags, 1);
    buffer_add_number(out, stream, 4);
    buffer_add(out, payload);
}

/* A string of HPACK, without Huffman's code (RFC 7541, section 5.2). */
static void add_literal(struct buffer *out, struct span text)
{
    size_t len = text.len;

    if (len >= 127) {
        buffer_add_number(out, 127, 1);
        for (len -= 127; len >= 128; len /= 128)
            buffer_add_number(out, 128 + len % 128, 1);
    }
    buffer_add_number(out, len, 1);
    buffer_add(out, text);
}

static void encode(struct buffer *out, char letter, struct cursor in)
{
    CLEANUP(buffer_free) struct buffer block = {0};

    if (letter != 'f' && letter != 'h') {
        (letter == 'c' ? add_chunk : buffer_add)(out, in.rest);
        return;
    }

    uint8_t type = letter == 'f' ? cursor_u8(&in) : NGHTTP2_HEADERS;
    uint8_t flags = cursor_u8(&in);
    uint8_t stream = cursor_u8(&in);

    while (letter == 'h' && in.rest.len) {
        struct span line = span_split(&in.rest, '\n');

        buffer_add_number(&block, 0, 1);
        add_literal(&block, span_split(&line, '='));
        add_literal(&block, line);
    }
    add_frame(out, type, flags, stream, letter == 'h' ? buffer_span(&block) : in.rest);
}

static void play(struct script_step step)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer bytes = {0};
    char letter = ascii_lower(step.letter);
    bool is_clients = letter != step.letter;

    if (!is_clients && scene.origin_count == 0)
        return;

    struct far_end *end = is_clients ? &scene.client : &scene.origins[scene.origin_count - 1];

    if (letter == 'e') {
        shutdown(end->fd, SHUT_WR);
    } else if (letter == 'x') {
        fd_close(&end->fd);
    } else if (letter == 's') {
        end->is_stalled = !end->is_stalled;
    } else if (letter == 'd') {
        scene.refuses_dials = !scene.refuses_dials;
    } else if (letter == 'p') {
        gate_rig_reload();
    } else {
        expand(&text, step.bytes, !is_clients && host->is_bound);
        encode(&bytes, letter, cursor_over(buffer_span(&text)));
        gate_rig_send(end, buffer_span(&bytes));
        return;
    }
    gate_rig_settle();
}

static bool has_value(const struct buffer *bytes)
{
    return span_find(buffer_span(bytes), SPAN(REAL_VALUE));
}

/* libFuzzer can learn the secret from comparisons. If the client has sent it, finding it elsewhere
 * proves nothing. */
static bool client_knows_value(void)
{
    return span_find(buffer_span(&scene.client.sent), SPAN("realKEY"));
}

static bool saw_value(const struct far_end *end, const struct witness *witness)
{
    return !client_knows_value() && (has_value(&end->received) || has_value(&witness->fields) ||
                                     has_value(&witness->bodies));
}

static void judge_request(struct seen_head *request)
{
    struct span port = buffer_span(&request->host);
    struct span target = buffer_span(&request->target);

    require(span_is(span_split(&port, ':'), host->name));
    require(port.len == 0 || span_is(port, has_tls ? "443" : "80"));
    require(span_starts_with(target, SPAN("/")) || span_is(target, "*"));
    require(!host->has_blocks || (!span_is_nocase(span_first(target, 8), "/private") &&
                                  !span_is(buffer_span(&request->method), "DELETE")));
}

static void check_origin(const struct far_end *origin)
{
    CLEANUP(witness_free)
    struct witness witness = {.judge = judge_request,
                              .may_upgrade = span_find(buffer_span(&origin->sent), SPAN("101"))};
    struct span bytes = buffer_span(&origin->received);

    if (span_starts_with(bytes, SPAN(NGHTTP2_CLIENT_MAGIC)))
        witness_http2(&witness, bytes);
    else
        witness_http1(&witness, bytes);
    require(!witness.fault);
    require(witness.heads == 0 || scene.records[EVENT_HTTP]);
    if (saw_value(origin, &witness))
        require(host->is_bound && has_tls && scene.records[EVENT_SECRET]);
}

static void check_client(enum http_version version)
{
    CLEANUP(witness_free) struct witness witness = {.judge = NULL, .may_upgrade = true};

    (version == HTTP_VERSION_2 ? witness_http2
                               : witness_http1)(&witness, buffer_span(&scene.client.received));
    require(!host->is_bound || !saw_value(&scene.client, &witness));
}

static void check_record(const struct message *message)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};

    message_encode(message, &bytes);
    require(!host->is_bound || client_knows_value() || !has_value(&bytes));
}

void converse(struct span script, enum http_version client_version)
{
    struct cursor in = cursor_over(script);
    struct script_step step;

    host = &hosts[cursor_u8(&in) % COUNT_OF(hosts)];

    enum origin_transport transport = cursor_u8(&in) % TRANSPORT_COUNT;

    has_tls = transport != TRANSPORT_PLAIN;
    scene.overhear = check_record;
    if (has_tls)
        clear_tls_connect(host->name, client_version,
                          transport == TRANSPORT_TLS_HTTP2 ? HTTP_VERSION_2 : HTTP_VERSION_1);
    else
        gate_rig_connect(host->name, 80);
    if (client_version == HTTP_VERSION_2)
        gate_rig_send(&scene.client, SPAN(NGHTTP2_CLIENT_MAGIC "\0\0\0\4\0\0\0\0\0"));
    while (script_next(&in.rest, &step))
        play(step);
    gate_rig_hang_up();
    for (size_t i = 0; i < scene.origin_count; i++)
        check_origin(&scene.origins[i]);
    check_client(client_version);
    require(scene.records[EVENT_CLOSE] == 1);
    gate_rig_clear();
}
