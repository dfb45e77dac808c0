/* Feeds JSON to yajl with long strings cut short, and tracks the path of each value. */
#include "tls-mitm/content/json_scanner.h"

#include <yajl/yajl_parse.h>

/* yajl buffers each token whole, and a string may hold an entire image. So yajl gets only the start
 * of a long string. */
enum {
    TOKEN_LEN_MAX = 256,
    BATCH_SIZE = 4096,
};

static int visit_value(struct json_scanner *scanner, enum scan_kind kind, struct span text)
{
    struct scanned_value value = {.kind = kind,
                                  .path = span_bytes(scanner->path, scanner->path_len),
                                  .text = text,
                                  .size = text.len};

    if (kind == SCAN_KEY || kind == SCAN_TEXT) {
        value.size += scanner->skipped;
        scanner->skipped = 0;
    }
    scanner->visit(&value, scanner->context);
    return true;
}

static void extend_path(struct json_scanner *scanner, struct span step)
{
    if (scanner->path_len < SCAN_PATH_MAX)
        scanner->path[scanner->path_len++] = '/';
    /* A slash in a key is replaced, so that the key cannot imitate a nested path. */
    for (size_t i = 0; i < step.len && scanner->path_len < SCAN_PATH_MAX; i++)
        scanner->path[scanner->path_len++] = step.data[i] == '/' ? '?' : step.data[i];
}

static int descend(struct json_scanner *scanner, enum scan_kind kind)
{
    if (scanner->depth == SCAN_DEPTH_MAX)
        return false;
    visit_value(scanner, kind, SPAN(""));
    scanner->parent_lens[scanner->depth++] = scanner->path_len;
    if (kind == SCAN_ARRAY)
        extend_path(scanner, SPAN("[]"));
    return true;
}

static int on_null(void *scanner)
{
    return visit_value(scanner, SCAN_NOTHING, SPAN(""));
}

static int on_boolean(void *scanner, int value)
{
    return visit_value(scanner, value ? SCAN_TRUE : SCAN_NOTHING, SPAN(""));
}

static int on_number(void *scanner, const char *text, size_t len)
{
    return visit_value(scanner, SCAN_NUMBER, span_bytes(text, len));
}

static int on_string(void *scanner, const unsigned char *text, size_t len)
{
    return visit_value(scanner, SCAN_TEXT, span_bytes(text, len));
}

static int on_object(void *scanner)
{
    return descend(scanner, SCAN_OBJECT);
}

static int on_array(void *scanner)
{
    return descend(scanner, SCAN_ARRAY);
}

static int on_key(void *context, const unsigned char *text, size_t len)
{
    struct json_scanner *scanner = context;

    scanner->path_len = scanner->parent_lens[scanner->depth - 1];
    extend_path(scanner, span_bytes(text, len));
    return visit_value(scanner, SCAN_KEY, span_bytes(text, len));
}

static int on_end(void *context)
{
    struct json_scanner *scanner = context;

    scanner->path_len = scanner->parent_lens[--scanner->depth];
    return visit_value(scanner, SCAN_END, SPAN(""));
}

static bool open_parser(struct json_scanner *scanner)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };

    scanner->parser = yajl_alloc(&callbacks, NULL, scanner);
    return scanner->parser && yajl_config(scanner->parser, yajl_allow_multiple_values, 1) &&
           yajl_config(scanner->parser, yajl_dont_validate_strings, 1);
}

static bool is_in_escape(const struct json_scanner *scanner)
{
    return scanner->after_backslash || scanner->hex_digits_left;
}

/* Tracks where strings start and end. Returns the byte to give to yajl. */
static char follow(struct json_scanner *scanner, char byte)
{
    if (scanner->hex_digits_left) {
        /* yajl reads past the end of a string after a lone surrogate, so every surrogate is
         * replaced. */
        if (scanner->hex_digits_left-- == 4 && ascii_lower(byte) == 'd')
            return 'f';
    } else if (scanner->after_backslash) {
        scanner->after_backslash = false;
        scanner->hex_digits_left = byte == 'u' ? 4 : 0;
    } else if (byte == '"') {
        scanner->in_string = !scanner->in_string;
        scanner->token_len = 0;
    } else if (scanner->in_string) {
        scanner->after_backslash = byte == '\\';
    } else if (byte < '0' || byte > '9') {
        scanner->token_len = 0;
    }
    return byte;
}

/* Skips the rest of a long string, up to its closing quote. Returns how many bytes it skipped. */
static size_t skip_string(struct json_scanner *scanner, struct span bytes)
{
    size_t len = 0;

    for (; len < bytes.len && (bytes.data[len] != '"' || scanner->after_backslash); len++)
        scanner->after_backslash = !scanner->after_backslash && bytes.data[len] == '\\';
    scanner->skipped += len;
    return len;
}

static bool is_token_full(const struct json_scanner *scanner)
{
    return scanner->token_len > (scanner->text_max ? scanner->text_max : TOKEN_LEN_MAX) &&
           (scanner->skipped || !is_in_escape(scanner));
}

void json_scanner_feed(struct json_scanner *scanner, struct span bytes, scan_visitor *visit,
                       void *context)
{
    scanner->visit = visit;
    scanner->context = context;
    if (!scanner->parser && !open_parser(scanner))
        scanner->failed = true;
    while (bytes.len && !scanner->failed) {
        unsigned char batch[BATCH_SIZE];
        size_t len = 0;

        if (is_token_full(scanner))
            bytes = span_after(bytes, skip_string(scanner, bytes));
        for (; len < bytes.len && len < sizeof batch && !(len && is_token_full(scanner)); len++) {
            batch[len] = (unsigned char)follow(scanner, bytes.data[len]);
            scanner->token_len++;
        }
        bytes = span_after(bytes, len);
        scanner->failed = yajl_parse(scanner->parser, batch, len) != yajl_status_ok ||
                          (is_token_full(scanner) && !scanner->in_string);
    }
}

bool json_scanner_is_complete(const struct json_scanner *scanner)
{
    return !scanner->failed && scanner->depth == 0 && !scanner->in_string;
}

void json_scanner_free(struct json_scanner *scanner)
{
    if (scanner->parser)
        yajl_free(scanner->parser);
    *scanner = (struct json_scanner){0};
}
