/* A lenient parser of HTTP/1.1 replies: the status line, the fields, and the body's framing. */
#include "tls-mitm/http/http1_reply.h"

#include <ctype.h>

#include "base/texts.h"
#include "tls-mitm/http/reply_head.h"

#define VERSION_START SPAN("HTTP/")
#define NOT_HTTP "it does not begin with a status line"

enum {
    STATUS_DIGITS = 3
};

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool may_begin_status_line(struct span start)
{
    start = span_first(span_trim(span_split(&start, '\r')), VERSION_START.len);
    return span_equal_nocase(start, span_first(VERSION_START, start.len));
}

static const char *take_status_line(struct http1_reply *reply, struct span line)
{
    struct head *head = &reply->stream->response.head;
    struct span text = span_trim(line);
    size_t version_len = 0;
    uint64_t status;

    reply->is_irregular |=
        !span_starts_with(line, SPAN("HTTP/1.1 ")) && !span_starts_with(line, SPAN("HTTP/1.0 "));
    if (text.len == 0)
        return NULL;
    while (version_len < text.len && !is_blank(text.data[version_len]))
        version_len++;

    struct span rest = span_trim(span_after(text, version_len));
    struct span phrase = span_after(rest, STATUS_DIGITS);

    if (!may_begin_status_line(text) || version_len < VERSION_START.len ||
        !span_to_number(span_first(rest, STATUS_DIGITS), 999, &status))
        return NOT_HTTP;
    if (status < 100 || (phrase.len && isdigit((uint8_t)phrase.data[0])))
        return "its status is not between 100 and 999";
    head->status = (unsigned)status;
    head->phrase = reply_text_join(&reply->stream->arena, SPAN(""), phrase);
    reply->is_http10 = span_is_nocase(span_first(text, version_len), "HTTP/1.0");
    reply->part = REPLY_HEADERS;
    return NULL;
}

static const char *take_field(struct http1_reply *reply, struct fields *fields, struct span line)
{
    struct arena *arena = &reply->stream->arena;

    if (is_blank(line.data[0]) && reply->may_fold) {
        struct span *value = &fields->items[fields->count - 1].value;

        reply->is_irregular = true;
        *value = reply_text_join(arena, *value, line);
        return NULL;
    }
    if (fields->count == FIELD_COUNT_MAX)
        return REPLY_HEAD_TOO_LARGE;
    if (!span_find(line, SPAN(":")) && !is_blank(line.data[0]) && reply->part == REPLY_HEADERS)
        return "a header has no colon";

    struct span name = span_split(&line, ':');

    reply->is_irregular |= !span_is_token(name);
    reply->may_fold = reply_fields_add(fields, arena, name, line);
    return NULL;
}

/* The gate's requests offer no transfer coding but "chunked". A word that names no real coding,
 * such as "identity" or "binary", is ignored. */
static const char *read_codings(struct http1_reply *reply, const struct fields *fields,
                                bool *is_chunked)
{
    static const char *const compressions[] = {"gzip",       "x-gzip", "deflate", "compress",
                                               "x-compress", "br",     "zstd",    NULL};

    for (size_t i = 0; i < fields->count; i++) {
        if (!field_is(&fields->items[i], "transfer-encoding"))
            continue;
        for (struct span rest = fields->items[i].value; rest.len;) {
            struct span coding = span_split(&rest, ',');

            coding = span_trim(span_split(&coding, ';'));
            if (texts_contain_nocase(compressions, coding))
                return "its Transfer-Encoding is a compression that was not asked for";
            reply->is_irregular |= *is_chunked || !span_is_nocase(coding, "chunked");
            *is_chunked |= span_is_nocase(coding, "chunked");
        }
    }
    return NULL;
}

/* RFC 9112, section 6.3. */
static const char *choose_framing(struct http1_reply *reply, struct head *head)
{
    bool is_chunked = false;
    const char *fault = read_codings(reply, &head->fields, &is_chunked);

    if (is_chunked)
        reply->is_irregular |= reply->is_http10 || fields_find(&head->fields, "content-length");
    else if (!fault)
        fault = reply_head_read_length(head, &reply->is_irregular);
    reply->part = is_chunked                       ? REPLY_CHUNK_SIZE
                  : head->length == LENGTH_UNKNOWN ? REPLY_BODY_UNTIL_CLOSE
                                                   : REPLY_BODY_OF_LENGTH;
    reply->unread = (uint64_t)head->length;
    /* Some servers send the body that they announce, even with a status that allows none. */
    reply->is_irregular |= fault || (head->status == 204 && (is_chunked || head->length > 0));
    return head->bodiless ? NULL : fault;
}

static const char *finish_head(struct http1_reply *reply)
{
    struct flow *flow = &reply->stream->response;
    struct head *head = &flow->head;
    const struct field *upgrade = fields_find(&head->fields, "upgrade");

    head->bodiless = stream_reply_is_bodiless(reply->stream);

    const char *fault = choose_framing(reply, head);

    if (fault)
        return fault;
    reply->upgrade = upgrade ? upgrade->value : SPAN("");
    reply->keeps_alive =
        !fields_list_token(&head->fields, "connection", "close") &&
        (!reply->is_http10 || fields_list_token(&head->fields, "connection", "keep-alive")) &&
        (head->bodiless || reply->part != REPLY_BODY_UNTIL_CLOSE);
    reply->may_fold = false;
    fields_drop_framing(&head->fields);
    flow->received = head->bodiless || head->length == 0 ? PROGRESS_WHOLE : PROGRESS_HEAD;
    return NULL;
}

static void finish_trailers(struct flow *flow)
{
    fields_drop_framing(&flow->trailers);
    flow->received = PROGRESS_WHOLE;
}

/* Ignores chunk extensions, and any other text after the number. */
static const char *take_chunk_size(struct http1_reply *reply, struct span line)
{
    struct span text = span_trim(line);
    size_t digits = 0;

    reply->is_irregular |= text.len != line.len || text.len == 0;
    if (text.len == 0)
        return NULL;
    for (reply->unread = 0; digits < text.len && isalnum((uint8_t)text.data[digits]); digits++) {
        char digit = ascii_lower(text.data[digits]);

        if (digit > 'f' || reply->unread > INT64_MAX / 16)
            return "a chunk's size is not a number";
        reply->unread =
            reply->unread * 16 + (uint64_t)(digit > '9' ? digit - 'a' + 10 : digit - '0');
    }
    if (digits == 0)
        return "a chunk's size is not a number";
    reply->part = reply->unread ? REPLY_CHUNK : REPLY_TRAILERS;
    return NULL;
}

static const char *take_line(struct http1_reply *reply, struct span line)
{
    struct flow *flow = &reply->stream->response;

    switch (reply->part) {
    case REPLY_STATUS_LINE:
        return take_status_line(reply, line);
    case REPLY_HEADERS:
        return line.len ? take_field(reply, &flow->head.fields, line) : finish_head(reply);
    case REPLY_CHUNK_SIZE:
        return take_chunk_size(reply, line);
    case REPLY_CHUNK_END:
        reply->part = REPLY_CHUNK_SIZE;
        return line.len ? "a chunk is longer than its size says" : NULL;
    default:
        if (line.len)
            return take_field(reply, &flow->trailers, line);
        finish_trailers(flow);
        return NULL;
    }
}

static struct span without_line_end(struct http1_reply *reply, struct span line)
{
    size_t len = line.len - 1;

    while (len && line.data[len - 1] == '\r')
        len--;
    reply->is_irregular |= line.len - len != strlen("\r\n");
    return span_first(line, len);
}

static const char *read_line(struct http1_reply *reply, struct queue *in)
{
    struct flow *flow = &reply->stream->response;
    struct span front = queue_front(in);
    const char *end = span_find(front, SPAN("\n"));
    struct span piece = end ? span_first(front, (size_t)(end - front.data) + 1) : front;
    struct span line = piece;
    const char *fault = NULL;

    if (reply->part != REPLY_CHUNK_SIZE && reply->part != REPLY_CHUNK_END)
        flow->field_bytes += piece.len;
    if (flow->field_bytes > REPLY_HEAD_SIZE_MAX || reply->line.len > REPLY_HEAD_SIZE_MAX)
        return REPLY_HEAD_TOO_LARGE;
    if (!end || reply->line.len) {
        buffer_add(&reply->line, piece);
        line = buffer_span(&reply->line);
    }
    if (reply->line.failed)
        return reason_template(REASON_GATE_NO_MEMORY);
    if (end) {
        fault = take_line(reply, without_line_end(reply, line));
        buffer_free(&reply->line);
    } else if (reply->part == REPLY_STATUS_LINE &&
               !may_begin_status_line(span_first(line, VERSION_START.len))) {
        fault = NOT_HTTP;
    }
    queue_drop(in, piece.len);
    return fault;
}

static void read_body(struct http1_reply *reply, struct queue *in)
{
    struct flow *flow = &reply->stream->response;
    bool is_counted = reply->part != REPLY_BODY_UNTIL_CLOSE;
    size_t len = queue_front(in).len;

    if (is_counted && len > reply->unread)
        len = (size_t)reply->unread;
    queue_move_some(in, &flow->input, len);
    flow->bytes_received += len;
    if (!is_counted)
        return;
    reply->unread -= len;
    if (reply->unread == 0 && reply->part == REPLY_CHUNK)
        reply->part = REPLY_CHUNK_END;
    else if (reply->unread == 0)
        flow->received = PROGRESS_WHOLE;
}

bool http1_reply_read(struct http1_reply *reply, struct queue *in)
{
    const struct flow *flow = &reply->stream->response;
    size_t before = in->len;

    while (in->len && !reply->fault && !reply->stream->arena.failed &&
           flow->received != PROGRESS_WHOLE && flow->input.len < BACKLOG_MAX) {
        if (reply->part == REPLY_BODY_OF_LENGTH || reply->part == REPLY_BODY_UNTIL_CLOSE ||
            reply->part == REPLY_CHUNK)
            read_body(reply, in);
        else
            reply->fault = read_line(reply, in);
    }
    return in->len != before || reply->fault;
}

void http1_reply_read_end(struct http1_reply *reply)
{
    struct flow *flow = &reply->stream->response;

    /* The empty line after the headers or trailers may be missing. A line that was cut off is an
     * error. */
    if (!reply->fault && !reply->line.len && flow->received != PROGRESS_WHOLE) {
        if (reply->part == REPLY_HEADERS && flow->head.status >= 200)
            reply->fault = finish_head(reply);
        else if (reply->part == REPLY_TRAILERS)
            finish_trailers(flow);
    }
    if (flow->received == PROGRESS_HEAD && reply->part == REPLY_BODY_UNTIL_CLOSE)
        flow->received = PROGRESS_WHOLE;
    reply->keeps_alive = false;
}

void http1_reply_expect(struct http1_reply *reply, struct stream *stream)
{
    buffer_free(&reply->line);
    *reply = (struct http1_reply){.stream = stream, .is_irregular = reply->is_irregular};
}

void http1_reply_free(struct http1_reply *reply)
{
    buffer_free(&reply->line);
}
