/* Parses requests with llhttp, and adds the checks against request smuggling that llhttp lacks. */
#include "tls-mitm/http/http1_reader.h"

#include "tls-mitm/http/upgrade.h"

static struct http1_reader *reader_of(const llhttp_t *parser)
{
    return parser->data;
}

static int refuse(struct http1_reader *reader, unsigned status, const char *fault)
{
    if (!reader->fault) {
        reader->fault = fault;
        reader->fault_status = status;
    }
    return -1;
}

static int extend(llhttp_t *parser, struct span *text, const char *bytes, size_t len)
{
    *text = arena_join(&reader_of(parser)->stream->arena, *text, span_bytes(bytes, len));
    return 0;
}

static int on_name(llhttp_t *parser, const char *bytes, size_t len)
{
    return extend(parser, &reader_of(parser)->field.name, bytes, len);
}

static int on_value(llhttp_t *parser, const char *bytes, size_t len)
{
    return extend(parser, &reader_of(parser)->field.value, bytes, len);
}

static int on_field_complete(llhttp_t *parser)
{
    struct http1_reader *reader = reader_of(parser);
    struct flow *flow = &reader->stream->request;
    struct fields *fields = flow->received == PROGRESS_NONE ? &flow->head.fields : &flow->trailers;

    if (fields->count == FIELD_COUNT_MAX)
        return refuse(reader, 431, "it has more than 1024 headers");
    if (reader->field.name.len == 0 || span_find(reader->field.name, SPAN(" ")))
        return refuse(reader, 400, "a header's name is empty or has a space");
    fields_add(fields, &reader->stream->arena, reader->field.name, span_trim(reader->field.value));
    reader->field = (struct field){0};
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

/* HTTP/1.0 may leave the Host field out. */
static bool has_one_host(const struct fields *fields, bool is_http10)
{
    size_t count = count_fields(fields, "host");

    return count == 1 || (count == 0 && is_http10);
}

/* Accepts "chunked" only as the sole coding, and never together with a Content-Length. Parsers
 * disagree about anything else. */
static bool framing_is_plain(const llhttp_t *parser, const struct fields *fields)
{
    const struct field *coding = fields_find(fields, "transfer-encoding");

    if (!coding)
        return !(parser->flags & F_CONTENT_LENGTH) || parser->content_length <= INT64_MAX;
    return span_is_nocase(coding->value, "chunked") && parser->flags & F_CHUNKED &&
           count_fields(fields, "transfer-encoding") == 1 && parser->http_minor == 1 &&
           !fields_find(fields, "content-length");
}

static int on_head_complete(llhttp_t *parser)
{
    struct http1_reader *reader = reader_of(parser);
    struct head *head = &reader->stream->request.head;
    const struct field *host = fields_find(&head->fields, "host");

    if (!framing_is_plain(parser, &head->fields))
        return refuse(reader, 400, "its framing is ambiguous");
    if (!has_one_host(&head->fields, reader->is_http10))
        return refuse(reader, 400, "it needs exactly one Host header");
    reader->in_fields = false;
    reader->keeps_alive = reader->is_http10 ? parser->flags & F_CONNECTION_KEEP_ALIVE
                                            : !(parser->flags & F_CONNECTION_CLOSE);
    parser->upgrade = 0; /* the gate decides about upgrades, not llhttp */
    head->authority = host ? host->value : SPAN("");
    head->length =
        parser->flags & F_CONTENT_LENGTH ? (int64_t)parser->content_length : LENGTH_UNKNOWN;
    head->bodiless = !(parser->flags & F_CHUNKED) && head->length <= 0;
    fields_remove(&head->fields, SPAN("host"));
    /* A chunked request gets no upgrade, because the gate's own chunks could not end before the
     * switch. */
    if (!(parser->flags & F_CHUNKED))
        upgrade_note_request(reader->stream);
    if (!fields_drop_hop_by_hop(&head->fields))
        return refuse(reader, 400, "its Connection header names too many others");
    reader->stream->request.received = PROGRESS_HEAD;
    return 0;
}

static int on_chunk_header(llhttp_t *parser)
{
    if (parser->content_length)
        return 0;
    reader_of(parser)->in_fields = true;
    reader_of(parser)->last_byte = '\n';
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *bytes, size_t len)
{
    struct flow *flow = &reader_of(parser)->stream->request;

    queue_add(&flow->input, span_bytes(bytes, len));
    flow->bytes_received += len;
    return 0;
}

static int on_message_complete(llhttp_t *parser)
{
    struct http1_reader *reader = reader_of(parser);

    if (!fields_drop_hop_by_hop(&reader->stream->request.trailers))
        return refuse(reader, 400, "its trailers are malformed");
    reader->is_done = true;
    return HPE_PAUSED;
}

void http1_reader_expect(struct http1_reader *reader, struct stream *stream)
{
    static const llhttp_settings_t settings = {
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_header_value_complete = on_field_complete,
        .on_headers_complete = on_head_complete,
        .on_chunk_header = on_chunk_header,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };

    *reader = (struct http1_reader){.stream = stream, .in_fields = true, .last_byte = '\n'};
    llhttp_init(&reader->parser, HTTP_REQUEST, &settings);
    reader->parser.data = reader;
}

/* llhttp lets folded lines and bare line feeds pass, which other parsers may read differently. */
static struct span take_line(struct http1_reader *reader, struct span bytes)
{
    struct flow *flow = &reader->stream->request;
    const char *end = memchr(bytes.data, '\n', bytes.len);
    struct span line = end ? span_first(bytes, (size_t)(end - bytes.data) + 1) : bytes;

    if (reader->last_byte == '\n' && (line.data[0] == ' ' || line.data[0] == '\t'))
        refuse(reader, 400, "it has a folded header");
    if (end && (line.len > 1 ? end[-1] : reader->last_byte) != '\r')
        refuse(reader, 400, "a line of it ends without a carriage return");
    reader->last_byte = line.data[line.len - 1];
    flow->field_bytes += line.len;
    if (flow->field_bytes > HEAD_SIZE_MAX)
        refuse(reader, 431, "its headers are longer than 128 KiB");
    return line;
}

/* Returns how many of the bytes it used. */
static size_t parse(struct http1_reader *reader, struct span bytes)
{
    llhttp_errno_t status = llhttp_execute(&reader->parser, bytes.data, bytes.len);

    if (status == HPE_PAUSED) {
        bytes.len = (size_t)(llhttp_get_error_pos(&reader->parser) - bytes.data);
        llhttp_resume(&reader->parser);
    } else if (status != HPE_OK) {
        refuse(reader, 400, llhttp_get_error_reason(&reader->parser));
    }
    return bytes.len;
}

/* The gate parses the request line itself, because llhttp accepts only a fixed list of methods and
 * only ASCII targets. Neither affects the framing, so llhttp gets a simple line of the same HTTP
 * version instead. */
static void finish_request_line(struct http1_reader *reader)
{
    struct head *head = &reader->stream->request.head;
    struct span rest = reader->request_line;
    struct span method = span_split(&rest, ' ');
    struct span target = span_split(&rest, ' ');

    reader->has_request_line = true;
    reader->is_http10 = span_is(rest, "HTTP/1.0\r\n");
    if (!span_is_token(method) || target.len == 0 ||
        !(reader->is_http10 || span_is(rest, "HTTP/1.1\r\n"))) {
        refuse(reader, 400,
               "its first line is not a method, a target without spaces, and HTTP/1.0 or HTTP/1.1");
        return;
    }
    head->method = method;
    head->target = target;
    parse(reader, reader->is_http10 ? SPAN("GET / HTTP/1.0\r\n") : SPAN("GET / HTTP/1.1\r\n"));
}

static void read_request_line(struct http1_reader *reader, struct span piece)
{
    /* A client of another protocol may never send a line feed, so it is refused at its first
     * control character. */
    for (size_t i = 0; i < piece.len; i++)
        if (is_control_byte(piece.data[i]) && piece.data[i] != '\r' && piece.data[i] != '\n')
            refuse(reader, 400, "it is not HTTP, or has a control character in its first line");
    reader->request_line = arena_join(&reader->stream->arena, reader->request_line, piece);
    if (span_is(reader->request_line, "\r\n"))
        reader->request_line = SPAN("");
    else if (!reader->fault && reader->last_byte == '\n')
        finish_request_line(reader);
}

bool http1_reader_read(struct http1_reader *reader, struct queue *in)
{
    size_t before = in->len;

    while (in->len && !reader->fault && !reader->is_done &&
           reader->stream->request.input.len < BACKLOG_MAX) {
        struct span bytes = queue_front(in);

        if (reader->in_fields)
            bytes = take_line(reader, bytes);
        if (reader->fault)
            break;
        if (reader->has_request_line)
            bytes.len = parse(reader, bytes);
        else
            read_request_line(reader, bytes);
        queue_drop(in, bytes.len);
    }
    return in->len != before || reader->fault;
}
