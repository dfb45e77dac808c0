/* A bound host's reply: plain, compressed, or as WebSocket frames, in pieces of any size. The
 * client gets exactly what a naive search and overwrite gives, or compressed bytes as they were
 * sent.
 *
 * The first two bytes choose the form and the pieces' size. In the rest, a byte from 0xe0 up stands
 * for a part of a value. For a WebSocket, each step is a frame, whose letter gives its first byte.
 */
#include <brotli/encode.h>
#include <zlib.h>
#include <zstd.h>

#include "base/queue.h"
#include "tests/fuzz/rig/clear_tls.h"
#include "tests/fuzz/rig/witness.h"
#include "vault/forms.h"

enum fuzzed_reply_form {
    FORM_PLAIN,
    FORM_GZIP,
    FORM_DEFLATE,
    FORM_BROTLI,
    FORM_ZSTD,
    FORM_WEBSOCKET,
    FORM_COUNT
};

enum {
    FRAME_FINAL = 0x80,
    FRAME_CONTROL = 0x08,
    CONTROL_PAYLOAD_MAX = 125,
    PIECES_MAX = 48,
};

static void expand(struct buffer *out, struct span text)
{
    static const char *const parts[] = {REAL_VALUE, OLDER_VALUE, "real", "KEY", "realKEY", "OLD"};
    static const char filler[QUEUE_CHUNK_SIZE - 9];

    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.data[i];

        buffer_add(out, byte == 0xff && out->len < 1 << 17 ? span_bytes(filler, sizeof filler)
                        : byte >= 0xe0 ? span_of(parts[byte % 0xe0 % COUNT_OF(parts)])
                                       : span_bytes(&byte, 1));
    }
}

static void add_lowered(struct buffer *out, struct span text)
{
    buffer_add(out, text);
    for (size_t i = 0; i < out->len; i++)
        out->data[i] = ascii_lower(out->data[i]);
}

static void add_masked(struct buffer *out, struct span text)
{
    static struct buffer forms;
    CLEANUP(buffer_free) struct buffer lowered = {0};
    size_t start = out->len;

    if (forms.len == 0) {
        forms_add_all(&forms, SPAN(REAL_VALUE), SPAN(""));
        forms_add_all(&forms, SPAN(OLDER_VALUE), SPAN(""));
    }
    buffer_add(out, text);
    if (!text.data || !out->data)
        return;
    add_lowered(&lowered, text);
    for (struct cursor rest = cursor_over(buffer_span(&forms)); rest.rest.len;) {
        struct form form = forms_next(&rest);
        CLEANUP(buffer_free) struct buffer wanted = {0};
        struct span searched = form.facts.ignores_case ? buffer_span(&lowered) : text;

        (form.facts.ignores_case ? add_lowered : buffer_add)(&wanted, form.text);
        for (const char *at = searched.data;
             (at = span_find(span_after(searched, (size_t)(at - searched.data)),
                             buffer_span(&wanted)));
             at++)
            memset(out->data + start + (at - searched.data), '*', form.text.len);
    }
}

static bool holds_value(struct span text)
{
    CLEANUP(buffer_free) struct buffer masked = {0};

    add_masked(&masked, text);
    return masked.data && text.data && memcmp(masked.data, text.data, text.len) != 0;
}

static void add_compressed(struct buffer *out, enum fuzzed_reply_form form, struct span text)
{
    size_t len = 2 * text.len + 1024;
    uint8_t *room = (uint8_t *)buffer_reserve(out, len);
    z_stream zlib = {.next_in = (Bytef *)text.data,
                     .avail_in = (uInt)text.len,
                     .next_out = room,
                     .avail_out = (uInt)len};

    if (form == FORM_BROTLI) {
        require(BrotliEncoderCompress(1, 16, BROTLI_MODE_GENERIC, text.len,
                                      (const uint8_t *)text.data, &len, room));
    } else if (form == FORM_ZSTD) {
        len = ZSTD_compress(room, len, text.data, text.len, 1);
    } else {
        require(deflateInit2(&zlib, 1, Z_DEFLATED, form == FORM_GZIP ? 16 + 10 : -10, 1,
                             Z_DEFAULT_STRATEGY) == Z_OK &&
                deflate(&zlib, Z_FINISH) == Z_STREAM_END && deflateEnd(&zlib) == Z_OK);
        len = zlib.total_out;
    }
    out->len += len;
}

/* `add` frames each piece: add_chunk(), or buffer_add() for no framing. */
static void send_in_pieces(struct span bytes, size_t size,
                           void (*add)(struct buffer *out, struct span piece))
{
    for (size += bytes.len / PIECES_MAX; bytes.len; bytes = span_after(bytes, size)) {
        CLEANUP(buffer_free) struct buffer piece = {0};

        add(&piece, span_first(bytes, size));
        gate_rig_send(&scene.origins[0], buffer_span(&piece));
    }
}

/* With `is_raw`, the input itself is sent as the compressed bytes, and the only check is that no
 * secret leaks. */
static void check_body(enum fuzzed_reply_form form, bool is_raw, struct span input,
                       size_t piece_size)
{
    static const char *const codings[] = {"identity", "gzip", "deflate", "br", "zstd"};
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(buffer_free) struct buffer sent = {0};
    CLEANUP(buffer_free) struct buffer expected = {0};
    CLEANUP(witness_free) struct witness client = {0};

    gate_rig_send(&scene.client, SPAN("GET / HTTP/1.1\r\nHost: " HOST_API "\r\n\r\n"));
    buffer_printf(&sent,
                  "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Encoding: %s\r\n\r\n",
                  codings[form]);
    gate_rig_send(&scene.origins[0], buffer_span(&sent));
    sent.len = 0;
    expand(&text, input);
    if (form == FORM_PLAIN || is_raw)
        buffer_add(&sent, is_raw ? input : buffer_span(&text));
    else
        add_compressed(&sent, form, buffer_span(&text));
    send_in_pieces(buffer_span(&sent), piece_size, add_chunk);
    gate_rig_send(&scene.origins[0], SPAN("0\r\n\r\n"));
    witness_http1(&client, buffer_span(&scene.client.received));
    require(!client.fault && !holds_value(buffer_span(&client.bodies)));
    if (is_raw)
        return;
    if (form != FORM_PLAIN &&
        (holds_value(buffer_span(&text)) || holds_value(buffer_span(&sent)))) {
        require(client.status == 502 || client.whole_messages == 0);
        return;
    }
    add_masked(&expected, buffer_span(&sent));
    buffer_add(&expected, SPAN("\n"));
    require(client.bodies.data && span_equal(buffer_span(&client.bodies), buffer_span(&expected)));
}

static void add_frame(struct buffer *out, uint8_t first, struct span payload)
{
    size_t width = payload.len > UINT16_MAX ? 8 : payload.len > CONTROL_PAYLOAD_MAX ? 2 : 0;

    buffer_add_number(out, first, 1);
    buffer_add_number(out, width == 8 ? 127 : width ? 126 : payload.len, 1);
    if (width)
        buffer_add_number(out, payload.len, width);
    buffer_add(out, payload);
}

/* Adds the frames of a script. It is called twice. With an empty `masked`, it writes the frames to
 * send, and fills `masked` with each message's masked payloads. The second call uses those payloads
 * to write the expected frames. */
static void add_frames(struct buffer *out, struct span script, struct buffer *masked)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    struct cursor ready = cursor_over(buffer_span(masked));
    bool is_expected = masked->len;
    struct script_step step;

    for (bool goes_on = true; goes_on;) {
        CLEANUP(buffer_free) struct buffer payload = {0};
        CLEANUP(buffer_free) struct buffer control = {0};

        if (!(goes_on = script_next(&script, &step)))
            step = (struct script_step){.letter = 'P', .bytes = SPAN("the last message ends")};

        uint8_t first = (step.letter & 0x0f) | (step.letter & 0x20 ? 0 : FRAME_FINAL);

        expand(&payload, span_first(step.bytes, out->len < 1 << 18 ? SIZE_MAX : 1));
        if (first & FRAME_CONTROL) {
            (is_expected ? add_masked : buffer_add)(
                &control, span_first(buffer_span(&payload), CONTROL_PAYLOAD_MAX));
            add_frame(out, first, buffer_span(&control));
            continue;
        }
        add_frame(out, first,
                  is_expected ? cursor_take(&ready, payload.len) : buffer_span(&payload));
        buffer_add(&message, buffer_span(&payload));
        if (first & FRAME_FINAL && !is_expected) {
            add_masked(masked, buffer_span(&message));
            message.len = 0;
        }
    }
}

static void check_websocket(bool is_raw, struct span input, size_t piece_size)
{
    CLEANUP(buffer_free) struct buffer sent = {0};
    CLEANUP(buffer_free) struct buffer masked = {0};
    CLEANUP(buffer_free) struct buffer expected = {0};

    gate_rig_send(&scene.client, SPAN("GET / HTTP/1.1\r\nHost: " HOST_API "\r\n"
                                      "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"));
    gate_rig_send(&scene.origins[0],
                  SPAN("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"));
    require(span_starts_with(buffer_span(&scene.client.received), SPAN("HTTP/1.1 101")));
    scene.client.received.len = 0;
    if (is_raw) {
        send_in_pieces(input, piece_size, buffer_add);
        require(scene.client.received.len <= input.len);
        return;
    }
    add_frames(&sent, input, &masked);
    add_frames(&expected, input, &masked);
    send_in_pieces(buffer_span(&sent), piece_size, buffer_add);
    require(span_equal(buffer_span(&scene.client.received), buffer_span(&expected)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(span_bytes(data, size));
    uint8_t choice = cursor_u8(&in) % (2 * FORM_COUNT);
    size_t piece_size = 1 + cursor_u8(&in);

    clear_tls_connect(HOST_API, HTTP_VERSION_1, HTTP_VERSION_1);
    if (choice % FORM_COUNT == FORM_WEBSOCKET)
        check_websocket(choice >= FORM_COUNT, in.rest, piece_size);
    else
        check_body(choice % FORM_COUNT, choice >= FORM_COUNT, in.rest, piece_size);
    gate_rig_hang_up();
    gate_rig_clear();
    return 0;
}
