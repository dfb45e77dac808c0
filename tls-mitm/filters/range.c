/* Widens the Range of a request, and trims the masked reply to the part that the client asked
 * for. */
#include "tls-mitm/filters/range.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "base/texts.h"
#include "tls-mitm/http/session.h"

#define OFFSET_MAX ((uint64_t)1 << 61) /* leaves room to add and double */
#define UNKNOWN OFFSET_MAX

#define AZURE_RANGE "x-ms-range" /* like Range, and takes precedence over it */

enum {
    READ_AHEAD_MIN = 1 << 20,
    CLEAN_OBJECTS_MAX = 256,
};

/* Remembers how much of each compressed object is known to hold no secret. A client fetches a large
 * object in many ranges. Reading twice as far as each range needs keeps the total cost proportional
 * to the object's size. */
static struct clean_object {
    uint8_t identity[sizeof((struct range_request *)0)->identity];
    uint64_t len;
} clean_objects[CLEAN_OBJECTS_MAX];

/* The Content-Range of a 206 reply. */
struct content_range {
    uint64_t first;
    uint64_t last;
    uint64_t total;
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static bool take_unit(struct span *text)
{
    bool is_bytes = span_is_nocase(span_first(*text, strlen("bytes")), "bytes");

    *text = span_trim(span_after(*text, strlen("bytes")));
    return is_bytes;
}

static bool read_offset(struct span text, uint64_t *offset)
{
    return span_to_number(span_trim(text), OFFSET_MAX - 1, offset);
}

/* Parses the single range that follows "bytes" (RFC 9110, section 14.1.2). */
static bool read_wanted(struct range_request *range, struct span text)
{
    if (!span_starts_with(text, SPAN("=")) || !span_find(text, SPAN("-")))
        return false;

    struct span last = span_after(text, 1);
    struct span first = span_trim(span_split(&last, '-'));

    range->is_suffix = first.len == 0;
    range->last = UNKNOWN;
    if (range->is_suffix)
        return read_offset(last, &range->last);
    return read_offset(first, &range->first) &&
           (last.len == 0 || (read_offset(last, &range->last) && range->last >= range->first));
}

static void set_field(struct stream *stream, struct fields *fields, struct span name,
                      const char *value)
{
    fields_remove(fields, name);
    fields_add(fields, &stream->arena, name, span_of(value));
}

/* In Azure's storage, a range may also say which bytes to write, to clear or to list. */
static bool may_fetch_bytes(const struct stream *stream)
{
    static const char *const writes[] = {"PUT", "PATCH", "DELETE", NULL};

    return !texts_contain(writes, stream->method) &&
           !span_find(stream->target, SPAN("comp=pagelist")) &&
           !span_find(stream->target, SPAN("comp=rangelist"));
}

static void remove_range(struct fields *fields)
{
    fields_remove(fields, SPAN("range"));
    fields_remove(fields, SPAN(AZURE_RANGE));
    fields_remove(fields, SPAN(AZURE_RANGE "-get-content-md5"));
    fields_remove(fields, SPAN(AZURE_RANGE "-get-content-crc64"));
}

void range_widen(struct range_request *range, struct stream *stream, const struct mask *mask)
{
    struct fields *fields = &stream->request.head.fields;
    const char *name = fields_find(fields, AZURE_RANGE) ? AZURE_RANGE : "Range";
    const struct field *field = fields_find(fields, name);
    struct span text = field ? span_trim(field->value) : SPAN("");
    const char *wider;

    if (range->is_prepared)
        return;
    range->is_prepared = true;
    range->is_not_for_bytes = field && !(may_fetch_bytes(stream) && take_unit(&text));
    fields_remove(fields, SPAN("request-range")); /* an old name for Range, which Apache accepts */
    if (!field || range->is_not_for_bytes)
        return;
    /* A request for several ranges, or a malformed one, is sent without a range. HTTP lets a server
     * answer either with the whole body. */
    remove_range(fields);
    if (!(range->is_widened = read_wanted(range, text)))
        return;
    range->margin = mask_reach(mask);

    uint64_t first = range->first - smaller(range->first, range->margin);

    if (range->is_suffix)
        wider = arena_printf(&stream->arena, "bytes=-%" PRIu64, range->last + range->margin);
    else if (range->last == UNKNOWN)
        wider = arena_printf(&stream->arena, "bytes=%" PRIu64 "-", first);
    else
        wider = arena_printf(&stream->arena, "bytes=%" PRIu64 "-%" PRIu64, first,
                             range->last + range->margin);
    set_field(stream, fields, span_of(name), wider);
}

static bool read_content_range(const struct head *head, struct content_range *piece)
{
    const struct field *field = fields_find(&head->fields, "content-range");
    struct span total = field ? field->value : SPAN("");

    if (!take_unit(&total))
        return false;

    struct span last = span_split(&total, '/');
    struct span first = span_split(&last, '-');

    piece->total = UNKNOWN;
    if (!read_offset(first, &piece->first) || !read_offset(last, &piece->last) ||
        !(span_is(total, "*") || read_offset(total, &piece->total)) || piece->total == 0)
        return false;
    /* Some servers repeat the requested end, although the body ends before it. */
    piece->last = smaller(piece->last, piece->total - 1);
    return piece->first <= piece->last;
}

/* Computes the object's key in the cache. Only a strong ETag guarantees that the bytes are the
 * same. */
static void identify(struct range_request *range, struct stream *stream, const struct mask *mask)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const struct field *etag = fields_find(&stream->response.head.fields, "etag");

    range->has_identity = false;
    if (!etag || span_starts_with(etag->value, SPAN("W/")))
        return;
    buffer_add(&text, span_bytes(mask->leases, mask->count * sizeof *mask->leases));
    buffer_printf(&text, "%" PRIu64 " %.*s %.*s %.*s", finder_revision(mask->leases[0]->finder),
                  SPAN_FORMAT(stream->request.head.authority), SPAN_FORMAT(stream->target),
                  SPAN_FORMAT(etag->value));
    range->has_identity =
        !text.failed && EVP_Digest(text.data, text.len, range->identity, NULL, EVP_sha256(), NULL);
}

static struct clean_object *slot_of(const struct range_request *range)
{
    return &clean_objects[range->identity[0] % CLEAN_OBJECTS_MAX];
}

static uint64_t clean_len(const struct range_request *range)
{
    const struct clean_object *object = slot_of(range);

    return range->has_identity &&
                   memcmp(object->identity, range->identity, sizeof range->identity) == 0
               ? object->len
               : 0;
}

static void note_clean(const struct range_request *range)
{
    if (!range->has_identity || range->position <= clean_len(range))
        return;
    memcpy(slot_of(range)->identity, range->identity, sizeof range->identity);
    slot_of(range)->len = range->position;
}

/* These checksums cover the bytes that the origin sent, which are more than the client gets. */
static void remove_checksums(struct fields *fields)
{
    for (size_t i = 0; i < fields->count;) {
        struct span name = fields->items[i].name;

        if (span_is_nocase(name, "content-md5") || span_is_nocase(name, "content-digest") ||
            span_is_nocase(span_first(name, strlen("x-amz-checksum-")), "x-amz-checksum-"))
            fields_remove(fields, name);
        else
            i++;
    }
}

/* `position` is the offset in the object at which the origin's body starts. */
static void begin_trimming(struct range_request *range, struct stream *stream, uint64_t position)
{
    struct head *head = &stream->response.head;
    bool is_beyond = range->first > range->last;
    const char *total =
        range->total == UNKNOWN ? "*" : arena_printf(&stream->arena, "%" PRIu64, range->total);

    range->trims = true;
    range->position = position;
    head->status = is_beyond ? 416 : 206;
    head->phrase = is_beyond ? SPAN("Range Not Satisfiable") : SPAN("Partial Content");
    head->length = is_beyond ? 0 : (int64_t)(range->last - range->first + 1);
    set_field(stream, &head->fields, SPAN("Content-Range"),
              is_beyond ? arena_printf(&stream->arena, "bytes */%s", total)
                        : arena_printf(&stream->arena, "bytes %" PRIu64 "-%" PRIu64 "/%s",
                                       range->first, range->last, total));
    if (is_beyond)
        fields_remove(&head->fields, SPAN("content-encoding"));
    remove_checksums(&head->fields);
}

static enum range_reply fail(struct stream *stream)
{
    stream_fail(stream, reason_of(REASON_RANGE_UNSEARCHABLE));
    return RANGE_NO_REPLY;
}

/* Drops the reply, of which the client has seen nothing. The session then sends the request again,
 * without a range. */
static void ask_again(struct stream *stream)
{
    leg_detach(&stream->origin, stream);
    queue_clear(&stream->response.input);
    stream->response = (struct flow){.head.length = LENGTH_UNKNOWN};
    remove_range(&stream->request.head.fields);
    stream->request.sent = PROGRESS_NONE;
}

static enum range_reply take_whole(struct range_request *range, struct stream *stream,
                                   const struct mask *mask)
{
    const struct head *head = &stream->response.head;

    /* If the object has changed in between, the client gets all of it, as with If-Range. */
    if (!range->was_asked_again || head->status != 200 ||
        (head->length != LENGTH_UNKNOWN && range->total != UNKNOWN &&
         (uint64_t)head->length != range->total))
        return RANGE_TO_SEARCH;
    identify(range, stream, mask);
    range->read_to = range->has_identity ? 2 * range->last + READ_AHEAD_MIN : 0;
    begin_trimming(range, stream, 0);
    return RANGE_TO_SEARCH;
}

/* Narrows the client's range to what can be safely served from the origin's part. Returns false if
 * nothing can be served although the object has more bytes. */
static bool fit_to(struct range_request *range, const struct content_range *piece)
{
    bool is_as_wanted = piece->first == range->first && piece->last == range->last;
    /* An origin that caps its ranges may have ended this one in the middle of a secret. */
    bool ends_early = !range->is_suffix && !is_as_wanted && piece->total != UNKNOWN &&
                      piece->last + 1 < piece->total;

    range->total = piece->total;
    if (range->is_suffix) {
        range->first = piece->last + 1 - smaller(range->last, piece->last + 1);
        range->last = piece->last;
        range->is_suffix = false;
    }
    if (ends_early && piece->last < range->first + range->margin)
        return false;
    range->last = smaller(range->last, piece->last - (ends_early ? range->margin : 0));
    return true;
}

static enum range_reply withhold_compressed_part(struct stream *stream)
{
    stream_fail(stream, reason_of(REASON_RANGE_COMPRESSED));
    return RANGE_NO_REPLY;
}

enum range_reply range_take_reply(struct range_request *range, struct stream *stream,
                                  const struct mask *mask, bool is_compressed)
{
    const struct head *head = &stream->response.head;
    const struct field *type = fields_find(&head->fields, "content-type");
    struct content_range piece;

    if (head->status != 206)
        return take_whole(range, stream, mask);
    /* Range units other than bytes count whole items, so they cannot split a secret. */
    if (!read_content_range(head, &piece))
        return range->is_widened ||
                       (type && span_starts_with(type->value, SPAN("multipart/byteranges")))
                   ? fail(stream)
                   : RANGE_TO_SEARCH;
    if (range->is_not_for_bytes)
        return fail(stream);

    enum range_reply reply = RANGE_TO_SEARCH;
    bool is_undecodable = is_compressed && (piece.first || piece.last + 1 != piece.total);

    /* The origin has selected the part without a Range header, as S3 does for part numbers. */
    if (!range->is_widened && is_undecodable)
        return withhold_compressed_part(stream);
    if (!range->is_widened)
        return reply;
    if (!fit_to(range, &piece) || piece.first > range->first)
        return fail(stream);
    identify(range, stream, mask);
    if (range->first > range->last || range->last < clean_len(range)) {
        reply = RANGE_CLEAN;
    } else if (is_undecodable) {
        if (range->was_asked_again || !stream_is_repeatable(stream))
            return fail(stream);
        range->was_asked_again = true;
        ask_again(stream);
        return RANGE_NO_REPLY;
    }
    /* Little follows the client's part, and reading it to the end keeps the connection reusable. */
    range->read_to = range->first > range->last ? 0 : OFFSET_MAX;
    range->has_identity = false;
    begin_trimming(range, stream, piece.first);
    return reply;
}

bool range_trim(struct range_request *range, struct queue *masked, bool ended, struct queue *out)
{
    if (range->first > range->last)
        return true;
    while (masked->len) {
        uint64_t at = range->position;
        uint64_t stop = at < range->first   ? range->first
                        : at < range->last  ? range->last
                        : at == range->last ? at + 1
                                            : OFFSET_MAX;
        size_t len = smaller(masked->len, stop - at);

        if (at < range->first || at > range->last)
            queue_drop(masked, len);
        else /* with its last byte, the client would hang up and end the read-ahead */
            queue_move_some(masked, at == range->last ? &range->last_byte : out, len);
        range->position += len;
    }
    out->failed |= masked->failed || range->last_byte.failed;
    if (range->position <= range->last || (!ended && range->position < range->read_to))
        return false;
    note_clean(range);
    queue_move(&range->last_byte, out);
    return true;
}

void range_free(struct range_request *range)
{
    queue_clear(&range->last_byte);
}
