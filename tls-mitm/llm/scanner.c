#include "tls-mitm/llm/scanner.h"

#include <yajl/yajl_parse.h>

/* yajl keeps each token whole, and a string may hold a picture. So it gets only their starts. */
enum {
    TOKEN_LEN_MAX = 256,
    BATCH_SIZE = 4096,
};

static int tell(struct scanner *scanner, enum scan_kind kind, struct span text)
{
    struct scanned value = {kind, span_bytes(scanner->path, scanner->path_len), text, text.len};

    if (kind == SCAN_KEY || kind == SCAN_TEXT) {
        value.size += scanner->skipped;
        scanner->skipped = 0;
    }
    scanner->visit(&value, scanner->context);
    return true;
}

static void extend_path(struct scanner *scanner, struct span step)
{
    if (scanner->path_len < SCAN_PATH_MAX)
        scanner->path[scanner->path_len++] = '/';
    /* A slash in a key must not pass for a deeper place. */
    for (size_t i = 0; i < step.len && scanner->path_len < SCAN_PATH_MAX; i++)
        scanner->path[scanner->path_len++] = step.data[i] == '/' ? '?' : step.data[i];
}

static int descend(struct scanner *scanner, enum scan_kind kind)
{
    if (scanner->depth == SCAN_DEPTH_MAX)
        return false;
    tell(scanner, kind, SPAN(""));
    scanner->parent_lens[scanner->depth++] = scanner->path_len;
    if (kind == SCAN_ARRAY)
        extend_path(scanner, SPAN("[]"));
    return true;
}

static int on_null(void *scanner)
{
    return tell(scanner, SCAN_NOTHING, SPAN(""));
}

static int on_boolean(void *scanner, int value)
{
    return tell(scanner, value ? SCAN_TRUE : SCAN_NOTHING, SPAN(""));
}

static int on_number(void *scanner, const char *text, size_t len)
{
    return tell(scanner, SCAN_NUMBER, span_bytes(text, len));
}

static int on_string(void *scanner, const unsigned char *text, size_t len)
{
    return tell(scanner, SCAN_TEXT, span_bytes(text, len));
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
    struct scanner *scanner = context;

    scanner->path_len = scanner->parent_lens[scanner->depth - 1];
    extend_path(scanner, span_bytes(text, len));
    return tell(scanner, SCAN_KEY, span_bytes(text, len));
}

static int on_end(void *context)
{
    struct scanner *scanner = context;

    scanner->path_len = scanner->parent_lens[--scanner->depth];
    return tell(scanner, SCAN_END, SPAN(""));
}

static bool open_parser(struct scanner *scanner)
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

static bool is_in_escape(const struct scanner *scanner)
{
    return scanner->after_backslash || scanner->hex_digits_left;
}

/* Follows where strings start and end. Returns the byte for yajl to see. */
static char follow(struct scanner *scanner, char byte)
{
    if (scanner->hex_digits_left) {
        /* yajl reads past the end of a string after a lone surrogate, so it is shown none. */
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

/* Takes the part of a long string that yajl is spared, up to its closing quote. */
static size_t skip_string(struct scanner *scanner, struct span bytes)
{
    size_t len = 0;

    for (; len < bytes.len && (bytes.data[len] != '"' || scanner->after_backslash); len++)
        scanner->after_backslash = !scanner->after_backslash && bytes.data[len] == '\\';
    scanner->skipped += len;
    return len;
}

static bool is_token_full(const struct scanner *scanner)
{
    return scanner->token_len > (scanner->text_max ? scanner->text_max : TOKEN_LEN_MAX) &&
           (scanner->skipped || !is_in_escape(scanner));
}

void scanner_feed(struct scanner *scanner, struct span bytes, scan_visitor *visit, void *context)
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

bool scanner_is_at_rest(const struct scanner *scanner)
{
    return !scanner->failed && scanner->depth == 0 && !scanner->in_string;
}

void scanner_free(struct scanner *scanner)
{
    if (scanner->parser)
        yajl_free(scanner->parser);
    *scanner = (struct scanner){0};
}
