/* Builds the canonical request, and signs it with the real key. */
#include "vault/sigv4.h"

#include <openssl/hmac.h>

#include "base/percent.h"
#include "base/sha256.h"
#include "base/text.h"
#include "base/texts.h"

enum {
    DATE_LEN = sizeof "20150830" - 1
};

/* A header or a pair of the query, in its canonical form. */
struct canonical_pair {
    struct span name;
    struct span value;
    size_t order;
};

bool sigv4_parse(struct span authorization, struct sigv4_claim *claim)
{
    *claim = (struct sigv4_claim){0};
    if (!span_is(span_split(&authorization, ' '), SIGV4_ALGORITHM))
        return false;
    while (authorization.len) {
        struct span value = span_trim(span_split(&authorization, ','));
        struct span name = span_split(&value, '=');

        if (span_is(name, "SignedHeaders"))
            claim->signed_headers = value;
        if (span_is(name, "Credential")) {
            claim->key_id = span_split(&value, '/');
            span_split(&value, '/');
            claim->region = span_split(&value, '/');
            claim->service = span_split(&value, '/');
        }
    }
    return claim->key_id.len && claim->region.len && claim->service.len;
}

/* Headers of the same name keep their order. A query's pairs all have the order 0, and are sorted
 * by value. */
static int by_name(const void *first, const void *second)
{
    const struct canonical_pair *a = first;
    const struct canonical_pair *b = second;
    int order = span_compare(a->name, b->name);

    if (order == 0)
        order = (a->order > b->order) - (a->order < b->order);
    return order ? order : span_compare(a->value, b->value);
}

static size_t sort_pairs(struct buffer *list)
{
    size_t count = list->len / sizeof(struct canonical_pair);

    if (count)
        qsort(list->data, count, sizeof(struct canonical_pair), by_name);
    return count;
}

static struct span encoded_once(struct arena *arena, struct span text)
{
    CLEANUP(buffer_free) struct buffer decoded = {0};
    CLEANUP(buffer_free) struct buffer encoded = {0};

    percent_decode(&decoded, text);
    percent_encode(&encoded, buffer_span(&decoded));
    arena->failed |= decoded.failed || encoded.failed;
    return arena_copy(arena, buffer_span(&encoded));
}

static void add_path(struct buffer *out, struct arena *arena, struct span path,
                     const struct sigv4_request *request)
{
    bool as_is = request->path_as_is;
    bool ends_in_slash = span_ends_with(path, SPAN("/"));
    size_t start = out->len;

    for (path = span_after(path, 1); path.len && !out->failed;) {
        struct span segment = span_split(&path, '/');

        if (!as_is && span_is(segment, "..")) {
            while (out->len > start && out->data[--out->len] != '/')
                continue;
        } else if (as_is) {
            buffer_add(out, SPAN("/"));
            buffer_add(out, encoded_once(arena, segment));
        } else if (segment.len && !span_is(segment, ".")) {
            buffer_add(out, SPAN("/"));
            percent_encode(out, segment);
        }
    }
    if (ends_in_slash || out->len == start)
        buffer_add(out, SPAN("/"));
}

static void add_query(struct buffer *out, struct arena *arena, struct span query)
{
    CLEANUP(buffer_free) struct buffer list = {0};

    while (query.len) {
        struct span value = span_split(&query, '&');
        struct canonical_pair pair = {.name = encoded_once(arena, span_split(&value, '='))};

        pair.value = encoded_once(arena, value);
        if (pair.name.len)
            buffer_add(&list, span_bytes(&pair, sizeof pair));
    }

    const struct canonical_pair *pairs = (const struct canonical_pair *)list.data;

    out->failed |= list.failed;
    for (size_t i = 0, count = sort_pairs(&list); i < count; i++)
        buffer_printf(out, "%s%.*s=%.*s", i ? "&" : "", SPAN_FORMAT(pairs[i].name),
                      SPAN_FORMAT(pairs[i].value));
}

static void add_collapsed(struct buffer *out, struct span value)
{
    for (value = span_trim(value); value.len;) {
        buffer_add(out, span_split(&value, ' '));
        value = span_trim(value);
        buffer_add(out, value.len ? SPAN(" ") : SPAN(""));
    }
}

static void add_headers(struct buffer *out, struct buffer *names, struct arena *arena,
                        const struct sigv4_request *request)
{
    CLEANUP(buffer_free) struct buffer list = {0};

    for (size_t i = 0; i < request->header_count; i++) {
        char *name = arena_string(arena, request->headers[i].name);

        for (char *c = name; c && *c; c++)
            *c = ascii_lower(*c);
        buffer_add(&list, span_bytes(&(struct canonical_pair){.name = span_of(name),
                                                              .value = request->headers[i].value,
                                                              .order = i},
                                     sizeof(struct canonical_pair)));
    }

    const struct canonical_pair *pairs = (const struct canonical_pair *)list.data;

    out->failed |= list.failed;
    for (size_t i = 0, count = sort_pairs(&list); i < count; i++) {
        if (i && span_equal(pairs[i].name, pairs[i - 1].name)) {
            buffer_add(out, SPAN(","));
        } else {
            buffer_printf(out, "\n%.*s:", SPAN_FORMAT(pairs[i].name));
            buffer_printf(names, "%s%.*s", i ? ";" : "", SPAN_FORMAT(pairs[i].name));
        }
        add_collapsed(out, pairs[i].value);
    }
}

static void add_request_hash(struct buffer *out, struct buffer *names,
                             const struct sigv4_request *request)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer canonical = {0};
    struct span query = request->target;

    buffer_printf(&canonical, "%.*s\n", SPAN_FORMAT(request->method));
    add_path(&canonical, &arena, span_split(&query, '?'), request);
    buffer_add(&canonical, SPAN("\n"));
    add_query(&canonical, &arena, query);
    add_headers(&canonical, names, &arena, request);
    buffer_printf(&canonical, "\n\n%s\n%.*s", buffer_text(names),
                  SPAN_FORMAT(request->payload_hash));

    struct sha256 digest = sha256_of(buffer_span(&canonical));

    out->failed |= arena.failed || canonical.failed;
    text_as_hex(out, sha256_span(&digest));
}

/* Replaces the key by its HMAC of `text`. */
static void derive(struct buffer *key, struct span text)
{
    uint8_t digest[SHA256_SIZE];

    key->failed = key->failed || !HMAC(EVP_sha256(), key->data, (int)key->len,
                                       (const uint8_t *)text.data, text.len, digest, NULL);
    key->len = 0;
    buffer_add(key, span_bytes(digest, sizeof digest));
    explicit_bzero(digest, sizeof digest);
}

void sigv4_sign(const struct sigv4_request *request, const struct lease *key_id,
                const struct lease *secret_key, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer scope = {0};
    CLEANUP(buffer_free) struct buffer names = {0};
    CLEANUP(buffer_free) struct buffer to_sign = {0};
    CLEANUP(buffer_free) struct buffer key = {0};
    struct span date = span_first(request->time, DATE_LEN);

    buffer_printf(&scope, "%.*s/%.*s/%.*s/aws4_request", SPAN_FORMAT(date),
                  SPAN_FORMAT(request->region), SPAN_FORMAT(request->service));
    buffer_printf(&to_sign, SIGV4_ALGORITHM "\n%.*s\n%s\n", SPAN_FORMAT(request->time),
                  buffer_text(&scope));
    add_request_hash(&to_sign, &names, request);
    buffer_add(&key, SPAN("AWS4"));
    buffer_add(&key, lease_value(secret_key));
    for (struct span rest = buffer_span(&scope); rest.len;)
        derive(&key, span_split(&rest, '/'));
    derive(&key, buffer_span(&to_sign));
    buffer_printf(out, SIGV4_ALGORITHM " Credential=%.*s/%s, SignedHeaders=%s, Signature=",
                  SPAN_FORMAT(lease_value(key_id)), buffer_text(&scope), buffer_text(&names));
    text_as_hex(out, buffer_span(&key));
    out->failed |= scope.failed || names.failed || to_sign.failed || key.failed;
}
