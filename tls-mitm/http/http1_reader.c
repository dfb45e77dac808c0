#include "tls-mitm/http/http1.h"

enum {
    SKIP_BODY = 1 /* from on_headers_complete */
};

static struct http1 *http1_of(const llhttp_t *parser)
{
    return parser->data;
}

static bool reads_request(const struct http1 *http1)
{
    return http1->incoming == &http1->stream->request;
}

static int refuse(struct http1 *http1, unsigned status, const char *fault)
{
    if (!http1->fault) {
        http1->fault = fault;
        http1->fault_status = status;
    }
    return -1;
}

static int extend(llhttp_t *parser, struct span *text, const char *bytes, size_t len)
{
    *text = arena_join(&http1_of(parser)->stream->arena, *text, span_bytes(bytes, len));
    return 0;
}

static int on_url(llhttp_t *parser, const char *bytes, size_t len)
{
    http1_of(parser)->incoming->head.method = span_of(llhttp_method_name(parser->method));
    return extend(parser, &http1_of(parser)->incoming->head.target, bytes, len);
}

static int on_status(llhttp_t *parser, const char *bytes, size_t len)
{
    return extend(parser, &http1_of(parser)->incoming->head.phrase, bytes, len);
}

static int on_name(llhttp_t *parser, const char *bytes, size_t len)
{
    return extend(parser, &http1_of(parser)->field.name, bytes, len);
}

static int on_value(llhttp_t *parser, const char *bytes, size_t len)
{
    return extend(parser, &http1_of(parser)->field.value, bytes, len);
}

static int on_field_complete(llhttp_t *parser)
{
    struct http1 *http1 = http1_of(parser);
    struct flow *flow = http1->incoming;
    struct fields *fields = flow->received == PROGRESS_NONE ? &flow->head.fields : &flow->trailers;

    if (fields->count == FIELD_COUNT_MAX)
        return refuse(http1, 431, "it has more than 1024 headers");
    if (http1->field.name.len == 0 || span_find(http1->field.name, SPAN(" ")))
        return refuse(http1, 400, "a header's name is empty or has a space");
    fields_add(fields, &http1->stream->arena, http1->field.name, span_trim(http1->field.value));
    http1->field = (struct field){0};
    return 0;
}

static size_t count_fields(const struct fields *fields, const char *name)
{
    struct span wanted = span_of(name);
    size_t count = 0;

    for (size_t i = 0; i < fields->count; i++)
        count += span_equal_nocase(fields->items[i].name, wanted);
    return count;
}

/* Only "chunked" by itself, and never beside a length: anything else can be read in two ways. */
static bool framing_is_plain(const llhttp_t *parser, const struct fields *fields)
{
    const struct field *coding = fields_find(fields, "transfer-encoding");

    if (!coding)
        return !(parser->flags & F_CONTENT_LENGTH) || parser->content_length <= INT64_MAX;
    return span_is_nocase(coding->value, "chunked") && parser->flags & F_CHUNKED &&
           count_fields(fields, "transfer-encoding") == 1 && parser->http_minor == 1 &&
           !fields_find(fields, "content-length");
}

static int finish_request_head(struct http1 *http1, struct head *head)
{
    const struct field *host = fields_find(&head->fields, "host");

    if (count_fields(&head->fields, "host") > 1 || (!host && !http1->is_http10))
        return refuse(http1, 400, "it needs exactly one Host header");
    head->authority = host ? host->value : SPAN("");
    fields_remove(&head->fields, SPAN("host"));
    head->bodiless = !(http1->parser.flags & F_CHUNKED) && head->length <= 0;
    http1->stream->wants_websocket =
        http1->asks_upgrade && head->bodiless && span_is(head->method, "GET");
    return 0;
}

static int finish_reply_head(struct http1 *http1, struct head *head)
{
    head->status = http1->parser.status_code;
    if (head->status < 100)
        return refuse(http1, 502, "its status is below 100");
    head->bodiless = stream_reply_is_bodiless(http1->stream);
    return head->bodiless ? SKIP_BODY : 0;
}

static int on_head_complete(llhttp_t *parser)
{
    struct http1 *http1 = http1_of(parser);
    struct head *head = &http1->incoming->head;

    if (parser->http_major != 1 || !framing_is_plain(parser, &head->fields))
        return refuse(http1, 400, "its version or framing is ambiguous");
    http1->in_fields = false;
    http1->is_http10 = parser->http_minor == 0;
    http1->asks_upgrade = fields_list_token(&head->fields, "connection", "upgrade") &&
                          fields_list_token(&head->fields, "upgrade", "websocket");
    http1->keeps_alive = http1->is_http10 ? parser->flags & F_CONNECTION_KEEP_ALIVE
                                          : !(parser->flags & F_CONNECTION_CLOSE);
    head->length =
        parser->flags & F_CONTENT_LENGTH ? (int64_t)parser->content_length : LENGTH_UNKNOWN;
    parser->upgrade = 0; /* whether the connection changes hands is ours to say */

    int next =
        reads_request(http1) ? finish_request_head(http1, head) : finish_reply_head(http1, head);

    if (next >= 0 && !fields_drop_hop_by_hop(&head->fields))
        return refuse(http1, 400, "its Connection header names too many others");
    if (next >= 0)
        http1->incoming->received = PROGRESS_HEAD;
    return next;
}

static int on_chunk_header(llhttp_t *parser)
{
    if (parser->content_length)
        return 0;
    http1_of(parser)->in_fields = true;
    http1_of(parser)->last_byte = '\n';
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *bytes, size_t len)
{
    struct flow *flow = http1_of(parser)->incoming;

    queue_add(&flow->input, span_bytes(bytes, len));
    flow->bytes_received += len;
    return 0;
}

static int on_message_complete(llhttp_t *parser)
{
    struct flow *flow = http1_of(parser)->incoming;

    if (!fields_drop_hop_by_hop(&flow->trailers))
        return refuse(http1_of(parser), 400, "its trailers are malformed");
    flow->received = PROGRESS_WHOLE;
    return HPE_PAUSED;
}

void http1_expect(struct http1 *http1, struct stream *stream, struct flow *flow)
{
    static const llhttp_settings_t settings = {
        .on_url = on_url,
        .on_status = on_status,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_header_value_complete = on_field_complete,
        .on_headers_complete = on_head_complete,
        .on_chunk_header = on_chunk_header,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };

    llhttp_init(&http1->parser, flow == &stream->request ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    http1->parser.data = http1;
    http1->stream = stream;
    http1->incoming = flow;
    http1->field = (struct field){0};
    http1->in_fields = true;
    http1->last_byte = '\n';
}

/* llhttp lets folded lines and bare line feeds pass, which other parsers may read differently. */
static struct span take_line(struct http1 *http1, struct span bytes)
{
    const char *end = memchr(bytes.data, '\n', bytes.len);
    struct span line = end ? span_first(bytes, (size_t)(end - bytes.data) + 1) : bytes;

    if (http1->last_byte == '\n' && (line.data[0] == ' ' || line.data[0] == '\t'))
        refuse(http1, 400, "it has a folded header");
    if (end && (line.len > 1 ? end[-1] : http1->last_byte) != '\r')
        refuse(http1, 400, "a line of it ends without a carriage return");
    http1->last_byte = line.data[line.len - 1];
    http1->incoming->field_bytes += line.len;
    if (http1->incoming->field_bytes > HEAD_SIZE_MAX)
        refuse(http1, 431, "its headers are longer than 128 KiB");
    return line;
}

bool http1_read(struct http1 *http1, struct wire *wire)
{
    struct flow *flow = http1->incoming;
    size_t before = wire->in.len;

    while (wire->in.len && !http1->fault && flow->received != PROGRESS_WHOLE &&
           flow->input.len < BACKLOG_MAX) {
        struct span bytes = queue_front(&wire->in);

        if (http1->in_fields)
            bytes = take_line(http1, bytes);
        if (http1->fault)
            break;

        llhttp_errno_t status = llhttp_execute(&http1->parser, bytes.data, bytes.len);

        if (status == HPE_PAUSED) {
            bytes.len = (size_t)(llhttp_get_error_pos(&http1->parser) - bytes.data);
            llhttp_resume(&http1->parser);
        } else if (status != HPE_OK) {
            refuse(http1, 400, llhttp_get_error_reason(&http1->parser));
        }
        queue_drop(&wire->in, bytes.len);
    }
    return wire->in.len != before || http1->fault;
}

void http1_read_end(struct http1 *http1)
{
    if (http1->incoming->received == PROGRESS_HEAD && llhttp_message_needs_eof(&http1->parser))
        http1->incoming->received = PROGRESS_WHOLE;
    http1->keeps_alive = false;
}

bool http1_tunnel(struct wire *wire, struct flow *flow)
{
    bool moved = wire->in.len && flow->input.len < BACKLOG_MAX;

    if (moved) {
        flow->bytes_received += wire->in.len;
        queue_move(&wire->in, &flow->input);
    }
    if (wire->ended && !wire->fault && wire->in.len == 0 && flow->received != PROGRESS_WHOLE) {
        flow->received = PROGRESS_WHOLE;
        moved = true;
    }
    return moved;
}

struct result http1_open(struct peer *peer)
{
    peer->state = calloc(1, sizeof(struct http1));
    return result_from(peer->state);
}

void http1_close(struct peer *peer)
{
    free(MOVE(peer->state));
}
