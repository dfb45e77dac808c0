/* Matches paths against patterns, and finds paths that origins read in different ways. */
#include "policy/path.h"

#include "base/percent.h"
#include "base/texts.h"

enum {
    PATH_LEN_MAX = 16384
};

/* What origins are known to do to a path before they route it. A reading is any set of these. */
enum {
    READ_DECODED = 1,
    READ_DECODED_AGAIN = 2, /* by a second server behind the first */
    READ_BACKSLASH_AS_SLASH = 4,
    READ_WITHOUT_PARAMETERS = 8, /* ";name=value" in a segment */
    READ_SLASHES_MERGED = 16,
    READING_COUNT = 32,
    READ_LOOSELY = 32, /* without case or a final slash; only ever used to deny */
};

enum decoding {
    DECODE_UNRESERVED,
    DECODE_RESERVED_TOO,
};

struct path_buffer {
    char bytes[PATH_LEN_MAX];
    size_t len;
};

bool path_pattern_matches(struct span pattern, struct span path)
{
    for (const char *any; (any = span_find(pattern, SPAN(ANY_SEGMENT)));) {
        struct span start = span_first(pattern, (size_t)(any - pattern.data));
        struct span rest = span_after(path, start.len);
        size_t segment_len = span_split(&rest, '/').len;

        if (!span_starts_with(path, start) || segment_len == 0)
            return false;
        pattern = span_after(pattern, start.len + strlen(ANY_SEGMENT));
        path = span_after(path, start.len + segment_len);
    }
    return pattern_matches(pattern, path);
}

bool path_pattern_is_valid(struct span pattern)
{
    for (bool after_star = false; pattern.len;) {
        struct span segment = span_split(&pattern, '/');

        if (span_find(segment, SPAN(ANY_SEGMENT)) && (after_star || !span_is(segment, ANY_SEGMENT)))
            return false;
        after_star |= span_find(segment, SPAN("*")) != NULL;
    }
    return true;
}

struct span path_of(struct span target)
{
    return span_split(&target, '?');
}

/* Decodes percent escapes in place. Some origins keep reserved characters encoded. "*" always stays
 * encoded, or it would turn into a wildcard in a pattern. An escape that stays gets lower-case
 * digits, because origins ignore their case. */
static void decode(struct path_buffer *path, enum decoding decoding)
{
    size_t len = 0;

    for (size_t i = 0; i < path->len; i++) {
        int byte = percent_byte(span_bytes(path->bytes + i, path->len - i));

        if (byte < 0) {
            path->bytes[len++] = path->bytes[i];
        } else if (percent_is_unreserved(byte) ||
                   (decoding == DECODE_RESERVED_TOO && byte != '*')) {
            path->bytes[len++] = (char)byte;
            i += 2;
        } else {
            path->bytes[len++] = path->bytes[i++];
            path->bytes[len++] = ascii_lower(path->bytes[i++]);
            path->bytes[len++] = ascii_lower(path->bytes[i]);
        }
    }
    path->len = len;
}

static struct span read_as(struct span text, unsigned how, struct path_buffer *path)
{
    bool in_parameters = false;
    size_t len = 0;

    path->len = span_first(text, PATH_LEN_MAX).len;
    memcpy(path->bytes, text.data, path->len);
    decode(path, how & READ_DECODED ? DECODE_RESERVED_TOO : DECODE_UNRESERVED);
    if (how & READ_DECODED_AGAIN)
        decode(path, DECODE_RESERVED_TOO);
    for (size_t i = 0; i < path->len; i++) {
        char c = path->bytes[i];

        if (c == '\\' && how & READ_BACKSLASH_AS_SLASH)
            c = '/';
        in_parameters = c != '/' && (in_parameters || (c == ';' && how & READ_WITHOUT_PARAMETERS));
        if (in_parameters ||
            (c == '/' && len && path->bytes[len - 1] == '/' && how & READ_SLASHES_MERGED))
            continue;
        path->bytes[len++] = how & READ_LOOSELY ? ascii_lower(c) : c;
    }
    return span_bytes(path->bytes, len);
}

bool path_is_plain(struct span path)
{
    for (size_t i = 0; i < path.len; i++) {
        char c = path.data[i];

        if (c == '%' || c == '\\' || c == ';' || (c == '/' && i && path.data[i - 1] == '/'))
            return false;
    }
    return true;
}

/* Windows drops spaces at a segment's end. */
static bool is_dot_segment(struct span segment)
{
    segment = span_trim(segment);
    return span_is(segment, ".") || span_is(segment, "..");
}

enum reason_code path_fault(struct span path)
{
    struct path_buffer buffer;

    if (path.len > PATH_LEN_MAX)
        return REASON_PATH_TOO_LONG;
    if (span_find(path, SPAN("#")))
        return REASON_PATH_FRAGMENT;
    /* Outside a UTF-8 sequence these are spaces of Latin-1, which Python and Node trim off. */
    for (size_t i = 1; i < path.len; i++)
        if ((path.data[i] == '\x85' || path.data[i] == '\xa0') && (uint8_t)path.data[i - 1] < 0x80)
            return REASON_PATH_RAW_BYTE;

    struct span decoded =
        read_as(path, READ_DECODED | READ_DECODED_AGAIN | READ_BACKSLASH_AS_SLASH, &buffer);

    for (size_t i = 0; i < decoded.len; i++) {
        struct span rest = span_after(decoded, i);
        uint8_t byte = (uint8_t)decoded.data[i];
        int still_encoded = percent_byte(rest);

        /* 0xc0 and 0xc1 start overlong UTF-8, and %u is IIS's: both can spell a dot. */
        if (byte < ' ' || byte == 0xc0 || byte == 0xc1 || span_starts_with(rest, SPAN("%u0")) ||
            still_encoded == '.' || still_encoded == '%')
            return REASON_PATH_ENCODING;
    }
    while (decoded.len) {
        struct span segment = span_split(&decoded, '/');

        if (is_dot_segment(span_split(&segment, ';')))
            return REASON_PATH_DOT_SEGMENT;
    }
    return REASON_NONE;
}

static bool matches_as(const char *const *patterns, struct span path, unsigned how)
{
    struct path_buffer path_buffer;
    struct path_buffer pattern_buffer;
    struct span read = read_as(path, how, &path_buffer);
    struct span unslashed = span_first(read, read.len - span_ends_with(read, SPAN("/")));

    TEXTS_FOREACH (text, patterns) {
        struct span pattern = read_as(span_of(text), how, &pattern_buffer);

        if (path_pattern_matches(pattern, read) ||
            (how & READ_LOOSELY && path_pattern_matches(pattern, unslashed)))
            return true;
    }
    return false;
}

bool path_always_matches(const char *const *patterns, struct span path)
{
    unsigned count = path_is_plain(path) ? 1 : READING_COUNT;

    for (unsigned how = 0; how < count; how++)
        if (!matches_as(patterns, path, how))
            return false;
    return true;
}

bool path_may_match(const char *const *patterns, struct span path)
{
    /* A plain path still meets the other readings of a pattern. */
    for (unsigned how = path_is_plain(path) ? READING_COUNT - 1 : 0; how < READING_COUNT; how++)
        if (matches_as(patterns, path, how | READ_LOOSELY))
            return true;
    return false;
}
