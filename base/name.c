/* Validates host names, and converts internationalised ones with libidn2. */
#include "base/name.h"

#include <idn2.h>

#include "base/cleanup.h"

enum {
    UNICODE_NAME_MAX = 4 * NAME_SIZE
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool label_is_valid(struct span label)
{
    for (size_t i = 0; i < label.len; i++) {
        char c = label.data[i];

        if (!is_digit(c) && (c < 'a' || c > 'z') && c != '-' && c != '_')
            return false;
    }
    return label.len >= 1 && label.len <= LABEL_MAX_LEN;
}

/* As inet_aton() reads one: decimal, octal or hexadecimal. */
static bool label_is_number(const char *label)
{
    if (span_starts_with(span_of(label), SPAN("0x")))
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
    return label[strspn(label, "0123456789")] == '\0';
}

static struct result canonical_from_ascii(struct span text, char name[NAME_SIZE])
{
    if (span_ends_with(text, SPAN(".")))
        text.len--;
    if (!span_to_string(text, name, NAME_SIZE))
        return RESULT_FAILED;
    for (char *c = name; *c; c++)
        *c = ascii_lower(*c);

    const char *label = name;

    for (const char *dot; (dot = strchr(label, '.')); label = dot + 1)
        if (!label_is_valid(span_bytes(label, (size_t)(dot - label))))
            return RESULT_FAILED;
    return result_from(label_is_valid(span_of(label)) && !label_is_number(label));
}

static struct result canonical_from_unicode(struct span text, char name[NAME_SIZE])
{
    char unicode[UNICODE_NAME_MAX];
    AUTO_FREE uint8_t *ascii = NULL;

    if (!span_to_string(text, unicode, sizeof unicode) ||
        idn2_lookup_u8((uint8_t *)unicode, &ascii, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) !=
            IDN2_OK)
        return RESULT_FAILED;
    return canonical_from_ascii(span_of((char *)ascii), name);
}

struct result name_canonical(struct span text, char name[NAME_SIZE])
{
    bool is_ascii = true;

    for (size_t i = 0; i < text.len; i++)
        is_ascii &= (uint8_t)text.data[i] < 0x80;

    struct result result =
        is_ascii ? canonical_from_ascii(text, name) : canonical_from_unicode(text, name);

    if (result_failed(result))
        name[0] = '\0';
    return result;
}

bool name_is_below(const char *name, const char *domain)
{
    struct span whole = span_of(name);
    struct span end = span_of(domain);

    return whole.len > end.len && span_ends_with(whole, end) &&
           name[whole.len - end.len - 1] == '.';
}
