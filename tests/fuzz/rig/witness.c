/* Parses the gate's output with llhttp and with nghttp2's header decoder. */
#include "tests/fuzz/rig/witness.h"

#include <llhttp.h>
#include <nghttp2/nghttp2.h>

static void end_head(struct witness *witness)
{
    if (witness->judge && witness->head.method.len)
        witness->judge(&witness->head);
    witness->heads += witness->head.method.len || !witness->judge;
    witness->head.method.len = witness->head.target.len = witness->head.host.len = 0;
}

static int on_name(llhttp_t *parser, const char *at, size_t len)
{
    struct witness *witness = parser->data;

    witness->name.len = 0;
    buffer_add(&witness->name, span_bytes(at, len));
    return 0;
}

static void take_field(struct witness *witness, struct span name, struct span value)
{
    buffer_add(&witness->fields, name);
    buffer_add(&witness->fields, SPAN(": "));
    buffer_add(&witness->fields, value);
    buffer_add(&witness->fields, SPAN("\n"));
    if (span_is_nocase(name, "host") || span_is(name, ":authority"))
        buffer_add(&witness->head.host, value);
    if (span_is(name, ":method"))
        buffer_add(&witness->head.method, value);
    if (span_is(name, ":path"))
        buffer_add(&witness->head.target, value);
}

static int on_value(llhttp_t *parser, const char *at, size_t len)
{
    struct witness *witness = parser->data;

    take_field(witness, buffer_span(&witness->name), span_bytes(at, len));
    return 0;
}

static int on_head(llhttp_t *parser)
{
    struct witness *witness = parser->data;

    witness->status = parser->status_code;
    if (witness->judge && !witness->may_upgrade)
        parser->upgrade = 0;
    end_head(witness);
    return 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
    buffer_add(&((struct witness *)parser->data)->bodies, span_bytes(at, len));
    return 0;
}

static int on_end(llhttp_t *parser)
{
    struct witness *witness = parser->data;

    buffer_add(&witness->bodies, SPAN("\n"));
    witness->whole_messages++;
    return witness->judge && !parser->upgrade ? HPE_PAUSED : 0;
}

static bool is_one_word(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.data[i] <= ' ' || text.data[i] == 0x7f)
            return false;
    return text.len;
}

/* llhttp knows only some methods and targets, so it gets a plain line in place of the real one. */
static void take_request_line(struct witness *witness, llhttp_t *parser, struct span line)
{
    struct span plain = SPAN("GET / HTTP/1.1\r\n");
    struct span method = span_split(&line, ' ');
    struct span target = span_split(&line, ' ');

    buffer_add(&witness->head.method, method);
    buffer_add(&witness->head.target, target);
    llhttp_reset(parser);
    witness->fault = is_one_word(method) && is_one_word(target) && span_is(line, "HTTP/1.1\r")
                         ? (int)llhttp_execute(parser, plain.data, plain.len)
                         : HPE_INVALID_URL;
}

void witness_http1(struct witness *witness, struct span bytes)
{
    static const llhttp_settings_t settings = {.on_header_field = on_name,
                                               .on_header_value = on_value,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_end};
    llhttp_t parser;

    llhttp_init(&parser, witness->judge ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    parser.data = witness;
    while (bytes.len && !witness->fault) {
        if (witness->judge && !span_find(bytes, SPAN("\n")))
            return;
        if (witness->judge)
            take_request_line(witness, &parser, span_split(&bytes, '\n'));
        if (!witness->fault)
            witness->fault = llhttp_execute(&parser, bytes.data, bytes.len);
        if (witness->fault != HPE_PAUSED && witness->fault != HPE_PAUSED_UPGRADE)
            return;
        bytes = span_after(bytes, (size_t)(llhttp_get_error_pos(&parser) - bytes.data));
        if (witness->fault == HPE_PAUSED_UPGRADE && witness->may_upgrade) {
            witness->upgraded = bytes;
            bytes = SPAN("");
        }
        witness->fault = HPE_OK;
        llhttp_resume_after_upgrade(&parser);
    }
}

static void take_block(struct witness *witness, nghttp2_hd_inflater *inflater, struct span block,
                       bool is_last)
{
    for (int flags = NGHTTP2_HD_INFLATE_EMIT; flags & NGHTTP2_HD_INFLATE_EMIT;) {
        nghttp2_nv field;
        ssize_t len = nghttp2_hd_inflate_hd2(inflater, &field, &flags, (const uint8_t *)block.data,
                                             block.len, is_last);

        if (len < 0) {
            witness->fault = -1;
            return;
        }
        block = span_after(block, (size_t)len);
        if (flags & NGHTTP2_HD_INFLATE_EMIT)
            take_field(witness, span_bytes(field.name, field.namelen),
                       span_bytes(field.value, field.valuelen));
    }
    if (is_last) {
        nghttp2_hd_inflate_end_headers(inflater);
        end_head(witness);
    }
}

void witness_http2(struct witness *witness, struct span bytes)
{
    struct cursor in =
        cursor_over(span_after(bytes, witness->judge ? NGHTTP2_CLIENT_MAGIC_LEN : 0));
    nghttp2_hd_inflater *inflater;
    uint32_t latest = 0;

    require(nghttp2_hd_inflate_new(&inflater) == 0);
    while (in.rest.len && !witness->fault) {
        size_t len = cursor_number(&in, 3);
        uint8_t type = cursor_u8(&in);
        uint8_t flags = cursor_u8(&in);
        uint32_t stream = cursor_u32(&in);
        struct span payload = cursor_take(&in, len);

        if (in.failed)
            break;
        if (type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION)
            take_block(witness, inflater,
                       span_after(payload, flags & NGHTTP2_FLAG_PRIORITY ? 5 : 0),
                       flags & NGHTTP2_FLAG_END_HEADERS);
        if (type != NGHTTP2_DATA)
            continue;
        buffer_add(&witness->bodies, stream == latest ? SPAN("") : SPAN("\n"));
        buffer_add(&witness->bodies, payload);
        latest = stream;
    }
    nghttp2_hd_inflate_del(inflater);
}

void witness_free(struct witness *witness)
{
    buffer_free(&witness->fields);
    buffer_free(&witness->bodies);
    buffer_free(&witness->head.method);
    buffer_free(&witness->head.target);
    buffer_free(&witness->head.host);
    buffer_free(&witness->name);
}

void add_chunk(struct buffer *out, struct span bytes)
{
    buffer_printf(out, "%zx\r\n", bytes.len);
    buffer_add(out, bytes);
    buffer_add(out, SPAN("\r\n"));
}
