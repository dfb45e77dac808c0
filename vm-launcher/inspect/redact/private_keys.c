/* Recognises private keys. Certificates and public keys are no secret, and programs need them. */
#include <ctype.h>

#include "base/charset.h"
#include "base/texts.h"
#include "vm-launcher/inspect/redact/redact_private.h"

#define DASHES "-----"

enum {
    ARMOUR_LABEL_LEN_MAX = 64,
    BARE_KEY_SIZE_MIN = 16,
    BARE_KEY_SIZE_MAX = 16384,
    DER_SEQUENCE = 0x30,
    DER_INTEGER = 0x02,
    DER_LONG_LENGTH = 0x80,
};

/* The length of the BEGIN or END line that starts `text`, if that is a private key's; else 0. */
static size_t armour_length(struct span text)
{
    struct span label = span_first(span_after(text, strlen(DASHES)), ARMOUR_LABEL_LEN_MAX);
    const char *end = span_find(label, SPAN(DASHES));

    label.len = end ? (size_t)(end - label.data) : 0;
    return span_find(label, SPAN("PRIVATE KEY")) ? label.len + 2 * strlen(DASHES) : 0;
}

static bool is_base64(char c)
{
    return isalnum((uint8_t)c) || is_one_of(c, "+/");
}

/* For a key that lacks its END line: the rest of this line's data, and each line of data after it.
 */
static size_t unended_body_length(struct span body)
{
    size_t end = length_before(body, "\"'\r\n");

    for (size_t at = end;; end = at) {
        while (at < body.len && is_one_of(body.data[at], "\r\n#\t "))
            at++;

        size_t start = at;

        while (at < body.len && is_base64(body.data[at]))
            at++;
        while (at < body.len && body.data[at] == '=')
            at++;
        if (at - start < BARE_KEY_SIZE_MIN ||
            (at < body.len && !is_one_of(body.data[at], "\"'\r\n")))
            return end;
    }
}

static size_t body_length(struct span body)
{
    const char *dashes = span_find(body, SPAN(DASHES));
    struct span last_line = span_after(body, dashes ? (size_t)(dashes - body.data) : body.len);

    if (span_starts_with(last_line, SPAN(DASHES "END ")) && armour_length(last_line))
        return body.len - last_line.len + armour_length(last_line);
    return unended_body_length(body);
}

void remove_armoured_keys(struct buffer *out, struct span text)
{
    for (const char *at; (at = span_find(text, SPAN(DASHES "BEGIN ")));) {
        size_t start = (size_t)(at - text.data);
        size_t len = armour_length(span_after(text, start));

        buffer_add(out, span_first(text, len ? start : start + 1));
        text = span_after(text, len ? start + len : start + 1);
        if (len)
            text = span_after(text, body_length(text));
    }
    buffer_add(out, text);
}

static bool has_marker(struct span text)
{
    static const char *const markers[] = {"PRIVATE KEY----",
                                          "PRIVATE KEY ----",
                                          "PRIVATE KEY BLOCK----",
                                          "PuTTY-User-Key-File",
                                          "AGE-SECRET-KEY-",
                                          "BEGIN OpenVPN Static key",
                                          "SSH PRIVATE KEY FILE FORMAT",
                                          NULL};

    TEXTS_FOREACH (marker, markers)
        if (span_find(text, span_of(marker)))
            return true;
    return false;
}

static bool is_json_with_key(struct span name, struct span text)
{
    static const char *const fields[] = {"\"private_key\"",
                                         "\"privateKey\"",
                                         "\"client_secret\"",
                                         "\"clientSecret\"",
                                         "\"refresh_token\"",
                                         "\"secret_key\"",
                                         NULL};
    static const char *const logins[] = {"password\"", "secret\"", "token\"", "key\"", NULL};

    return contains_any_nocase(text, fields) ||
           (span_find(text, SPAN("\"kty\"")) &&
            (span_find(text, SPAN("\"d\"")) || span_find(text, SPAN("\"k\"")))) ||
           (contains_any_nocase(name, (const char *[]){"credentials", NULL}) &&
            contains_any_nocase(text, logins));
}

/* What is in the sequence that fills `bytes`; else nothing. */
static struct span der_sequence(struct span bytes)
{
    struct cursor in = cursor_over(bytes);
    bool is_sequence = cursor_u8(&in) == DER_SEQUENCE;
    size_t len = cursor_u8(&in);

    if (len == DER_LONG_LENGTH + 1)
        len = cursor_u8(&in);
    else if (len == DER_LONG_LENGTH + 2)
        len = cursor_u16(&in);
    return is_sequence && !in.failed && len == in.rest.len ? in.rest : SPAN("");
}

/* A private key starts with its version, 0 or 1. */
static bool is_private_der(struct span bytes)
{
    struct span content = der_sequence(bytes);

    return content.len > 3 && content.data[0] == DER_INTEGER && content.data[1] == 1;
}

static bool is_public(struct span name, struct span bytes)
{
    static const char *const starts[] = {"ssh-", "ecdsa-", "sk-ssh-", "sk-ecdsa-", NULL};
    static const char *const labels[] = {"PUBLIC KEY", "BEGIN CERTIFICATE", " PARAMETERS-----",
                                         " IN DNSKEY ", NULL};

    TEXTS_FOREACH (start, starts)
        if (span_starts_with(bytes, span_of(start)))
            return true;
    TEXTS_FOREACH (label, labels)
        if (span_find(bytes, span_of(label)))
            return true;
    return contains_any_nocase(name, (const char *[]){"public", "pub.", NULL});
}

static bool has_ending(struct span name, const char *ending)
{
    return name.len >= strlen(ending) &&
           span_is_nocase(span_after(name, name.len - strlen(ending)), ending);
}

/* A key without a format. A large *.key is a presentation, and a generate-key is a script. */
static bool is_bare_key(struct span name, struct span bytes)
{
    size_t word_len = length_before(bytes, " \t\r\n");

    if (bytes.len > BARE_KEY_SIZE_MAX || is_public(name, bytes))
        return false;
    if (has_ending(name, ".key") || has_ending(name, ".priv") || has_ending(name, ".p8"))
        return true;
    return has_ending(name, "key") && word_len >= BARE_KEY_SIZE_MIN &&
           word_len + strlen("\r\n") >= bytes.len;
}

bool holds_private_key(struct span name, struct span bytes)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    /* Without its NUL bytes, UTF-16 reads as ASCII. */
    for (struct span rest = bytes; rest.len;)
        buffer_add(&text, span_split(&rest, '\0'));
    return text.failed || has_marker(buffer_span(&text)) || is_private_der(bytes) ||
           (has_ending(name, ".json") && is_json_with_key(name, buffer_span(&text))) ||
           is_bare_key(name, bytes);
}
