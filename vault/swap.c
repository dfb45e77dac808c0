/* Decodes each kind of wrapping, and writes the real value in the same wrapping. */
#include "vault/swap.h"

#include "base/base64.h"
#include "base/percent.h"
#include "base/text.h"

static bool unwrap_basic(struct span text, struct buffer *out)
{
    return span_is_nocase(span_first(text, strlen("Basic ")), "Basic ") &&
           base64_decode(out, span_trim(span_after(text, strlen("Basic "))));
}

void credential_unwrap(struct span text, enum wrapping wrapping, struct buffer *out)
{
    if (wrapping == WRAPPING_URL || wrapping == WRAPPING_PATH)
        percent_decode(out, text);
    else if (wrapping != WRAPPING_HEADER || !unwrap_basic(text, out))
        buffer_add(out, text);
}

/* How many bytes at the start of `text` spell `wanted`, encoded or not; 0 if they do not. */
static size_t spelled_length(struct span text, struct span wanted)
{
    size_t at = 0;

    for (size_t i = 0; i < wanted.len; i++) {
        int byte = percent_byte(span_after(text, at));

        if (at == text.len || (byte < 0 ? text.data[at] : (char)byte) != wanted.data[i])
            return 0;
        at += byte < 0 ? 1 : 3;
    }
    return at;
}

/* The rest of the text is forwarded as it was spelled, because the rules have checked that
 * spelling. */
static void swap_in_url(const struct lease *lease, struct span placeholder, struct span text,
                        void (*encode)(struct buffer *out, struct span value), struct buffer *out)
{
    while (text.len) {
        size_t len = spelled_length(text, placeholder);

        if (len)
            encode(out, lease_value_for(lease, placeholder));
        else
            buffer_add(out, span_first(text, len = percent_byte(text) < 0 ? 1 : 3));
        text = span_after(text, len);
    }
}

void credential_swap(struct lease *lease, struct span placeholder, struct span text,
                     enum wrapping wrapping, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer decoded = {0};
    CLEANUP(buffer_free) struct buffer swapped = {0};

    if (wrapping == WRAPPING_URL) {
        swap_in_url(lease, placeholder, text, percent_encode, out);
    } else if (wrapping == WRAPPING_PATH) {
        swap_in_url(lease, placeholder, text, secret_value_for_path, out);
    } else if (wrapping == WRAPPING_JSON) {
        secret_value_for_json(&decoded, lease_value_for(lease, placeholder));
        replace_all(out, text, placeholder, buffer_span(&decoded));
    } else if (wrapping == WRAPPING_NONE || !unwrap_basic(text, &decoded)) {
        replace_all(out, text, placeholder, lease_value_for(lease, placeholder));
    } else {
        replace_all(&swapped, buffer_span(&decoded), placeholder,
                    lease_value_for(lease, placeholder));
        buffer_add(out, SPAN("Basic "));

        size_t start = out->len;
        const char *place = span_find(buffer_span(&decoded), placeholder);

        base64_encode(out, buffer_span(&swapped));
        out->failed |= swapped.failed;
        if (!out->failed && place)
            lease_note_sent(lease, span_after(buffer_span(out), start),
                            (size_t)(place - decoded.data) * 8 / 6);
    }
    out->failed |= decoded.failed;
}

void credential_fill(const struct lease *lease, const char *pattern, struct buffer *out)
{
    replace_all(out, span_of(pattern), SPAN("{}"), lease_value(lease));
}
