/* Joins the records of a ClientHello, and reads the extensions that the gate decides by. */
#include "tls-mitm/tls/hello.h"

#include "base/address.h"
#include "base/cursor.h"

enum {
    TLS_MAJOR_VERSION = 3,
    CLIENT_HELLO = 1,
    NAME_TYPE_HOST = 0,
    RANDOM_SIZE = 32,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ALPN = 16,
    EXTENSION_ECH = 0xfe0d,
    EXTENSION_ESNI = 0xffce, /* ECH's forerunner */
};

/* Requires exactly one name, because a server might pick a different one from a list than the
 * gate. */
static bool read_server_name(struct span extension, struct hello *hello)
{
    struct cursor outer = cursor_over(extension);
    struct cursor list = cursor_over(cursor_prefixed(&outer, 2));
    uint8_t type = cursor_u8(&list);
    struct span name = cursor_prefixed(&list, 2);
    struct address address;

    for (size_t i = 0; i < name.len; i++)
        if ((uint8_t)name.data[i] > '~')
            return false;
    return cursor_done(&outer) && cursor_done(&list) && type == NAME_TYPE_HOST &&
           (address_parse(name, &address) || !result_failed(name_canonical(name, hello->name)));
}

static bool offers_http(struct span extension)
{
    struct cursor outer = cursor_over(extension);

    for (struct cursor list = cursor_over(cursor_prefixed(&outer, 2)); list.rest.len;) {
        struct span protocol = cursor_prefixed(&list, 1);

        if (span_is(protocol, "h2") || span_starts_with(protocol, SPAN("http/1.")))
            return true;
    }
    return false;
}

static bool hides_server_name(uint16_t extension_type)
{
    return extension_type == EXTENSION_ECH || extension_type == EXTENSION_ESNI;
}

/* With two server_name extensions, a server might read a different one than the gate. */
static bool repeats_server_name(struct cursor extensions)
{
    size_t count = 0;

    while (extensions.rest.len) {
        count += cursor_u16(&extensions) == EXTENSION_SERVER_NAME;
        cursor_prefixed(&extensions, 2);
    }
    return count > 1;
}

static enum hello_status read_body(struct span body, struct hello *hello)
{
    struct cursor in = cursor_over(body);

    cursor_take(&in, 2 + RANDOM_SIZE);
    cursor_prefixed(&in, 1); /* session */
    cursor_prefixed(&in, 2); /* ciphers */
    cursor_prefixed(&in, 1); /* compression */

    struct cursor extensions = cursor_over(in.rest.len ? cursor_prefixed(&in, 2) : SPAN(""));

    if (repeats_server_name(extensions))
        return HELLO_MALFORMED;
    while (extensions.rest.len) {
        uint16_t type = cursor_u16(&extensions);
        struct span content = cursor_prefixed(&extensions, 2);

        hello->encrypted |= hides_server_name(type);
        hello->lacks_http |= type == EXTENSION_ALPN && !offers_http(content);
        if (type == EXTENSION_SERVER_NAME && !read_server_name(content, hello))
            return HELLO_MALFORMED;
    }
    return cursor_done(&in) && cursor_done(&extensions) ? HELLO_WHOLE : HELLO_MALFORMED;
}

enum hello_status hello_read(const struct queue *bytes, struct hello *hello)
{
    static char records[HELLO_SIZE_MAX];
    static char message[HELLO_SIZE_MAX];
    size_t size = queue_peek(bytes, records, sizeof records);
    struct cursor in = cursor_over(span_bytes(records, size));
    size_t len = 0;

    *hello = (struct hello){0};
    while (in.rest.len) {
        if (cursor_u8(&in) != TLS_RECORD_HANDSHAKE ||
            (in.rest.len && in.rest.data[0] != TLS_MAJOR_VERSION))
            return HELLO_MALFORMED;
        cursor_u16(&in);

        struct span fragment = cursor_prefixed(&in, 2);

        if (in.failed)
            break;
        if (fragment.len == 0)
            return HELLO_MALFORMED;
        memcpy(message + len, fragment.data, fragment.len);
        len += fragment.len;

        struct cursor handshake = cursor_over(span_bytes(message, len));

        if (cursor_u8(&handshake) != CLIENT_HELLO)
            return HELLO_MALFORMED;

        struct span body = cursor_prefixed(&handshake, 3);

        hello->size = size - in.rest.len;
        if (!handshake.failed)
            return cursor_done(&handshake) ? read_body(body, hello) : HELLO_MALFORMED;
    }
    return size == sizeof records ? HELLO_MALFORMED : HELLO_INCOMPLETE;
}

bool hello_is_retry_request(const struct queue *bytes)
{
    /* SHA-256 of "HelloRetryRequest", in place of the random (RFC 8446, section 4.1.3). */
    static const char mark[] = "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
                               "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c";
    char start[SERVER_HELLO_START_SIZE];

    return queue_peek(bytes, start, sizeof start) == sizeof start &&
           memcmp(start + sizeof start - RANDOM_SIZE, mark, RANDOM_SIZE) == 0;
}
