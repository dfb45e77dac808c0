/* Computes the forms of a value, and the public facts about each. */
#include "vault/forms.h"

#include <ctype.h>

#include "base/base64.h"
#include "base/charset.h"
#include "base/percent.h"
#include "base/text.h"

enum {
    PERCENT_ENCODED_SIZE = 3, /* bytes for one byte; no other encoding takes more */
    /* A prefix that the catalogue does not know, such as "acme_live_", is taken to end by here. */
    UNKNOWN_PREFIX_MAX = 16,
    DISTINCT_BYTES_MIN = 5, /* a value with fewer is a filler, such as "xxxxxxxx…" */
};

bool alphabet_has(enum alphabet alphabet, char byte)
{
    uint8_t code = (uint8_t)byte;

    if (code < ' ' || code == 0x7f)
        return false;
    if (code == ' ' || code > 0x7f)
        return alphabet == ALPHABET_TEXT;
    return alphabet != ALPHABET_TOKEN || isalnum(code) || is_one_of(byte, "-_.~+/=:%\\");
}

void secret_value_for_json(struct buffer *out, struct span value)
{
    for (size_t i = 0; i < value.len; i++) {
        buffer_add(out, span_first(SPAN("\\"), value.data[i] == '"' || value.data[i] == '\\'));
        buffer_add(out, span_bytes(value.data + i, 1));
    }
}

static void percent_encode_except(struct buffer *out, struct span value, const char *kept)
{
    for (size_t i = 0; i < value.len; i++) {
        if (is_one_of(value.data[i], kept))
            buffer_add(out, span_bytes(value.data + i, 1));
        else
            percent_encode(out, span_bytes(value.data + i, 1));
    }
}

void secret_value_for_path(struct buffer *out, struct span value)
{
    percent_encode_except(out, value, "!$&'()*+,;=:@/");
}

/* The length of the text's leading words, up to and including their last '-', '_' or '.'. */
static size_t prefix_len(struct span text)
{
    size_t len = 0;

    for (size_t i = 0; i < text.len && percent_is_unreserved((uint8_t)text.data[i]); i++)
        if (is_one_of(text.data[i], "-_."))
            len = i + 1;
    return len;
}

/* A placeholder's random part has no separator, so a chance match cannot lengthen the prefix. */
static size_t shared_prefix_len(struct span value, struct span placeholder)
{
    size_t len = 0;

    while (len < value.len && len < placeholder.len && value.data[len] == placeholder.data[len])
        len++;
    return prefix_len(span_first(value, len));
}

static size_t count_distinct(struct span text)
{
    bool seen[UINT8_MAX + 1] = {0};
    size_t count = 0;

    for (size_t i = 0; i < text.len; i++) {
        count += !seen[(uint8_t)text.data[i]];
        seen[(uint8_t)text.data[i]] = true;
    }
    return count;
}

static struct form_facts facts_of(struct span value, struct span placeholder)
{
    struct form_facts facts = {.public_len = shared_prefix_len(value, placeholder),
                               .reach = value.len * PERCENT_ENCODED_SIZE};
    struct span random_part = span_after(value, facts.public_len);
    size_t likely_prefix_len = prefix_len(span_first(value, UNKNOWN_PREFIX_MAX));

    facts.is_unguessable = random_part.len >= UNGUESSABLE_VALUE_LEN &&
                           count_distinct(random_part) >= DISTINCT_BYTES_MIN;
    /* A short value may be a word, which in another case is ordinary text. */
    facts.ignores_case = facts.is_unguessable;
    facts.opening_len =
        (likely_prefix_len > facts.public_len ? likely_prefix_len : facts.public_len) +
        UNGUESSABLE_VALUE_LEN;
    for (size_t i = 0; i < value.len; i++)
        while (facts.alphabet < ALPHABET_TEXT && !alphabet_has(facts.alphabet, value.data[i]))
            facts.alphabet++;
    return facts;
}

/* Adds `text` unless the list has it already, and empties `text` for the next form. */
static void add_form(struct buffer *forms, struct buffer *text, const struct form_facts *facts)
{
    bool is_new = true;

    for (struct cursor earlier = cursor_over(buffer_span(forms));
         !forms->failed && earlier.rest.len;)
        is_new &= !span_equal(forms_next(&earlier).text, buffer_span(text));
    forms->failed |= text->failed;
    if (is_new) {
        buffer_add_prefixed(forms, buffer_span(text), FORM_LENGTH_WIDTH);
        buffer_add(forms, span_bytes(facts, sizeof *facts));
    }
    text->len = 0;
}

static void add_escaped_forms(struct buffer *forms, const struct form *value)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    percent_encode(&text, value->text);
    add_form(forms, &text, &value->facts);
    secret_value_for_path(&text, value->text);
    add_form(forms, &text, &value->facts);
    percent_encode_except(&text, value->text, "/"); /* as Python's quote() has it */
    add_form(forms, &text, &value->facts);
    secret_value_for_json(&text, value->text);
    add_form(forms, &text, &value->facts);
    replace_all(&text, value->text, SPAN("/"), SPAN("\\/")); /* as some JSON writers have it */
    add_form(forms, &text, &value->facts);
}

/* Inside a longer text, a value has one of three Base64 forms, depending on its offset. Each form
 * is cut down to the characters that depend on the value alone, and is added in the URL alphabet
 * too. */
static void add_base64_forms(struct buffer *forms, const struct form *value, size_t offset)
{
    CLEANUP(buffer_free) struct buffer shifted = {0};
    CLEANUP(buffer_free) struct buffer encoded = {0};
    CLEANUP(buffer_free) struct buffer text = {0};
    struct form_facts facts = value->facts;
    size_t start = (offset * 8 + 5) / 6;
    size_t public_end = (offset + facts.public_len) * 8 / 6;

    facts.is_encoded = true;
    facts.public_len = public_end > start ? public_end - start : 0;
    facts.opening_len = (offset + facts.opening_len) * 8 / 6 - start;
    buffer_add(&shifted, span_first(SPAN("\0\0"), offset));
    buffer_add(&shifted, value->text);
    base64_encode(&encoded, buffer_span(&shifted));
    forms->failed |= shifted.failed || encoded.failed;

    struct span core = span_after(span_first(buffer_span(&encoded), shifted.len * 8 / 6), start);

    buffer_add(&text, core);
    add_form(forms, &text, &facts);
    for (size_t i = 0; i < core.len; i++)
        buffer_add(&text, core.data[i] == '+'   ? SPAN("-")
                          : core.data[i] == '/' ? SPAN("_")
                                                : span_bytes(core.data + i, 1));
    add_form(forms, &text, &facts);
}

void forms_add_all(struct buffer *forms, struct span value, struct span placeholder)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const struct form plain = {.text = value, .facts = facts_of(value, placeholder)};
    struct form_facts of_hex = plain.facts;

    buffer_add(&text, value);
    add_form(forms, &text, &plain.facts);
    add_escaped_forms(forms, &plain);
    for (size_t offset = 0; offset < 3; offset++)
        add_base64_forms(forms, &plain, offset);
    of_hex.public_len *= 2;
    of_hex.opening_len *= 2;
    of_hex.ignores_case = of_hex.is_encoded = true;
    text_as_hex(&text, value);
    add_form(forms, &text, &of_hex);
}

void forms_add_around(struct buffer *forms, const struct form *value, struct span text,
                      size_t public_len)
{
    struct form_facts facts = value->facts;

    /* The text gets no opening, because the value inside has its own. */
    facts.opening_len = text.len + 1;
    facts.public_len = public_len;
    facts.is_encoded = true;
    facts.reach = text.len > facts.reach ? text.len : facts.reach;
    buffer_add_prefixed(forms, text, FORM_LENGTH_WIDTH);
    buffer_add(forms, span_bytes(&facts, sizeof facts));
}
