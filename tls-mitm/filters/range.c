#include "tls-mitm/filters/range.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "base/texts.h"
#include "tls-mitm/http/session.h"

#define PLACE_MAX ((uint64_t)1 << 61) /* leaves room to add and double */
#define UNKNOWN PLACE_MAX

#define AZURE_RANGE "x-ms-range" /* means the same as Range, and counts before it */

enum {
    READ_AHEAD_MIN = 1 << 20,
    CLEAN_OBJECTS_MAX = 256,
};

/* How far each compressed object was found clean. A client fetches a large one in many ranges, and
 * reading twice as far as each needs keeps the cost of all of them in step with its size. */
static struct clean_object {
    uint8_t identity[sizeof((struct range *)0)->identity];
    uint64_t len;
} clean_objects[CLEAN_OBJECTS_MAX];

/* What a 206 holds. */
struct piece {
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

static bool read_place(struct span text, uint64_t *place)
{
    return span_to_number(span_trim(text), PLACE_MAX - 1, place);
}

/* One range, after "bytes" (RFC 9110, section 14.1.2). */
static bool read_wanted(struct range *range, struct span text)
{
    if (!span_starts_with(text, SPAN("=")) || !span_find(text, SPAN("-")))
        return false;

    struct span last = span_after(text, 1);
    struct span first = span_trim(span_split(&last, '-'));

    range->is_suffix = first.len == 0;
    range->last = UNKNOWN;
    if (range->is_suffix)
        return read_place(last, &range->last);
    return read_place(first, &range->first) &&
           (last.len == 0 || (read_place(last, &range->last) && range->last >= range->first));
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

void range_widen(struct range *range, struct stream *stream, const struct mask *mask)
{
    struct fields *fields = &stream->request.head.fields;
    const char *name = fields_find(fields, AZURE_RANGE) ? AZURE_RANGE : "Range";
    const struct field *field = fields_find(fields, name);
    struct span text = field ? span_trim(field->value) : SPAN("");
    const char *wider;

    if (range->is_prepared)
        return;
    range->is_prepared = true;
    range->is_left_alone = field && !(may_fetch_bytes(stream) && take_unit(&text));
    fields_remove(fields, SPAN("request-range")); /* Apache's older name for it */
    if (!field || range->is_left_alone)
        return;
    /* Any server may answer several ranges, or a malformed one, with the whole body. */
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

static bool read_piece(const struct head *head, struct piece *piece)
{
    const struct field *field = fields_find(&head->fields, "content-range");
    struct span total = field ? field->value : SPAN("");

    if (!take_unit(&total))
        return false;

    struct span last = span_split(&total, '/');
    struct span first = span_split(&last, '-');

    piece->total = UNKNOWN;
    if (!read_place(first, &piece->first) || !read_place(last, &piece->last) ||
        !(span_is(total, "*") || read_place(total, &piece->total)) || piece->total == 0)
        return false;
    /* Some servers repeat the end that they were asked for, though the body ends before it. */
    piece->last = smaller(piece->last, piece->total - 1);
    return piece->first <= piece->last;
}

/* Only a strong ETag vouches for the bytes. */
static void identify(struct range *range, struct stream *stream, const struct mask *mask)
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

static struct clean_object *slot_of(const struct range *range)
{
    return &clean_objects[range->identity[0] % CLEAN_OBJECTS_MAX];
}

static uint64_t clean_len(const struct range *range)
{
    const struct clean_object *object = slot_of(range);

    return range->has_identity &&
                   memcmp(object->identity, range->identity, sizeof range->identity) == 0
               ? object->len
               : 0;
}

static void note_clean(const struct range *range)
{
    if (!range->has_identity || range->position <= clean_len(range))
        return;
    memcpy(slot_of(range)->identity, range->identity, sizeof range->identity);
    slot_of(range)->len = range->position;
}

/* These describe the bytes that the origin sent, which are more than the client gets. */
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

/* The body that comes starts at `position`. */
static void begin_trimming(struct range *range, struct stream *stream, uint64_t position)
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

/* Drops the reply, of which the client has seen nothing, and has the session send the request anew,
 * for the whole body. */
static void ask_again(struct stream *stream)
{
    leg_detach(&stream->origin, stream);
    queue_clear(&stream->response.input);
    stream->response = (struct flow){.head.length = LENGTH_UNKNOWN};
    remove_range(&stream->request.head.fields);
    stream->request.sent = PROGRESS_NONE;
}

static enum range_reply take_whole(struct range *range, struct stream *stream,
                                   const struct mask *mask)
{
    const struct head *head = &stream->response.head;

    /* If it has changed meanwhile, the client is given all of it, as If-Range would have it. */
    if (!range->was_asked_again || head->status != 200 ||
        (head->length != LENGTH_UNKNOWN && range->total != UNKNOWN &&
         (uint64_t)head->length != range->total))
        return RANGE_TO_SEARCH;
    identify(range, stream, mask);
    range->read_to = range->has_identity ? 2 * range->last + READ_AHEAD_MIN : 0;
    begin_trimming(range, stream, 0);
    return RANGE_TO_SEARCH;
}

/* Narrows what the client wants to what the piece lets us give. False if that is nothing, though
 * the object has more. */
static bool fit_to(struct range *range, const struct piece *piece)
{
    bool is_as_wanted = piece->first == range->first && piece->last == range->last;
    /* An origin that caps its ranges may have ended this one inside a value. */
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

enum range_reply range_take_reply(struct range *range, struct stream *stream,
                                  const struct mask *mask, bool is_compressed)
{
    const struct head *head = &stream->response.head;
    const struct field *type = fields_find(&head->fields, "content-type");
    struct piece piece;

    if (head->status != 206)
        return take_whole(range, stream, mask);
    /* Other units count a list's items, say, and leave each whole. */
    if (!read_piece(head, &piece))
        return range->is_widened ||
                       (type && span_starts_with(type->value, SPAN("multipart/byteranges")))
                   ? fail(stream)
                   : RANGE_TO_SEARCH;
    if (range->is_left_alone)
        return fail(stream);

    enum range_reply reply = RANGE_TO_SEARCH;
    bool is_undecodable = is_compressed && (piece.first || piece.last + 1 != piece.total);

    /* The origin has cut it by a means of its own, such as S3's part numbers. */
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
    /* Little is left after the client's part, and reading it keeps the connection. */
    range->read_to = range->first > range->last ? 0 : PLACE_MAX;
    range->has_identity = false;
    begin_trimming(range, stream, piece.first);
    return reply;
}

bool range_trim(struct range *range, struct queue *masked, bool ended, struct queue *out)
{
    if (range->first > range->last)
        return true;
    while (masked->len) {
        uint64_t at = range->position;
        uint64_t stop = at < range->first   ? range->first
                        : at < range->last  ? range->last
                        : at == range->last ? at + 1
                                            : PLACE_MAX;
        size_t len = smaller(masked->len, stop - at);

        if (at < range->first || at > range->last)
            queue_drop(masked, len);
        else /* a client that had its last byte would hang up, and end the reading */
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

void range_free(struct range *range)
{
    queue_clear(&range->last_byte);
}
