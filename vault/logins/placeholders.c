/* Reads a JWT's claims, and writes placeholders. */
#include "vault/logins/placeholders.h"

#include "base/base64.h"
#include "base/random.h"
#include "base/text.h"
#include "base/texts.h"

/* No real token starts like this, so masking never takes a placeholder for the start of one. */
#define JWT_HEADER "{\"kid\":\"placeholder\",\"alg\":\"RS256\",\"typ\":\"JWT\"}"

enum {
    RANDOM_LEN_MIN = 16
};

static void swap_characters(struct buffer *text, size_t start, const char *from, const char *to)
{
    for (size_t i = start; i < text->len; i++)
        for (size_t k = 0; from[k]; k++)
            if (text->data[i] == from[k])
                text->data[i] = to[k];
}

json_t *jwt_claims(struct span token)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};
    CLEANUP(buffer_free) struct buffer decoded = {0};
    struct span header = span_split(&token, '.');

    buffer_add(&encoded, span_split(&token, '.'));
    swap_characters(&encoded, 0, "-_", "+/");
    if (!span_starts_with(header, SPAN("ey")) || token.len == 0 || span_find(token, SPAN(".")) ||
        !base64_decode(&decoded, buffer_span(&encoded)))
        return NULL;

    json_auto_t *claims = json_loadb(decoded.data, decoded.len, 0, NULL);

    return json_is_object(claims) ? json_incref(claims) : NULL;
}

static void add_jwt_part(struct buffer *out, const char *json)
{
    size_t start = out->len;

    base64_encode(out, span_of(json));
    swap_characters(out, start, "+/", "-_");
    while (out->len > start && out->data[out->len - 1] == '=')
        out->len--;
    buffer_add(out, SPAN("."));
}

static void add_header_and_claims(const struct login_spec *login, const json_t *claims,
                                  struct buffer *out)
{
    json_auto_t *kept = json_object();

    TEXTS_FOREACH (name, login->kept_claims)
        if (json_object_get(claims, name))
            out->failed |= json_object_set(kept, name, json_object_get(claims, name)) < 0;

    AUTO_FREE char *text = json_dumps(kept, JSON_COMPACT);

    out->failed |= !text;
    add_jwt_part(out, JWT_HEADER);
    add_jwt_part(out, text);
}

static void add_random_part(struct buffer *out, size_t len, const char *marker)
{
    size_t random_len =
        len > TOKEN_MARKER_LEN + RANDOM_LEN_MIN ? len - TOKEN_MARKER_LEN : RANDOM_LEN_MIN;
    char *room = buffer_reserve(out, random_len + 1);

    if (room) {
        random_text(room, random_len, MARKER_ALPHABET);
        out->len += random_len;
    }
    buffer_add(out, span_of(marker));
}

void token_placeholder_make(const struct login_spec *login, struct span token, const char *marker,
                            struct buffer *out)
{
    json_auto_t *claims = jwt_claims(token);
    struct span prefix = SPAN("");

    if (claims) {
        span_split(&token, '.');
        span_split(&token, '.');
        add_header_and_claims(login, claims, out);
        add_random_part(out, token.len, marker);
        return;
    }
    TEXTS_FOREACH (known, login->prefixes)
        if (strlen(known) > prefix.len && span_starts_with(token, span_of(known)))
            prefix = span_of(known);
    buffer_add(out, prefix);
    add_random_part(out, token.len - prefix.len, marker);
}
