/* Hashes a request's body and signs the request again with the real AWS credentials. */
#include "tls-mitm/filters/sigv4.h"

#include <openssl/evp.h>
#include <time.h>

#include "base/text.h"
#include "vault/sigv4.h"

#define TOKEN_HEADER "X-Amz-Security-Token"

enum {
    HELD_BODY_MAX = 32 << 20
};

static struct lease *part(const struct stream *stream, const char *name)
{
    return leases_find(&stream->connection->proxy->leases, name);
}

static bool read_claim(const struct stream *stream, struct sigv4_claim *claim)
{
    const struct field *field = fields_find(&stream->request.head.fields, "authorization");

    return field && sigv4_parse(field->value, claim);
}

bool sigv4_is_ours(const struct stream *stream, const struct credential *credential)
{
    const struct lease *key_id = part(stream, AWS_KEY_ID);
    struct sigv4_claim claim;

    return key_id && credential->place == PLACE_HEADER &&
           span_is_nocase(credential->name, "authorization") &&
           sigv4_parse(credential->text, &claim) && span_is(claim.key_id, key_id->placeholder);
}

bool sigv4_is_within(const struct stream *stream, const struct binding *binding)
{
    struct sigv4_claim claim;

    return read_claim(stream, &claim) && texts_contain(binding->aws_services, claim.service) &&
           texts_contain(binding->aws_regions, claim.region);
}

static void finish_hash(struct stream *stream, struct sigv4_signing *signing)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned len = 0;

    stream->arena.failed |=
        !EVP_DigestFinal_ex(signing->hasher, digest, &len) || signing->held.failed;
    text_as_hex(&text, span_bytes(digest, len));
    signing->payload_hash = arena_copy(&stream->arena, buffer_span(&text));
    queue_move(&signing->held, &stream->request.input);
}

bool sigv4_hash_body(struct stream *stream, struct sigv4_signing *signing)
{
    const struct field *stated = fields_find(&stream->request.head.fields, "x-amz-content-sha256");
    struct queue *input = &stream->request.input;

    /* S3's clients state the hash, which S3 checks, so an upload of any size streams through. */
    if (stated && span_starts_with(stated->value, SPAN("STREAMING-AWS4-"))) {
        stream_deny(stream, 403, NULL, reason_of(REASON_AWS_SIGNED_CHUNKS));
        return false;
    }
    if (stated)
        signing->payload_hash = stated->value;
    if (signing->payload_hash.len)
        return true;
    if (!signing->hasher)
        stream->arena.failed |= !(signing->hasher = EVP_MD_CTX_new()) ||
                                !EVP_DigestInit_ex(signing->hasher, EVP_sha256(), NULL);
    stream_ask_for_body(stream);
    for (struct span bytes; !stream->arena.failed && (bytes = queue_front(input)).len;) {
        stream->arena.failed |= !EVP_DigestUpdate(signing->hasher, bytes.data, bytes.len);
        queue_move_some(input, &signing->held, bytes.len);
    }
    if (signing->held.len > HELD_BODY_MAX || stream->request.head.length > HELD_BODY_MAX)
        stream_deny(stream, 403, NULL, reason_of(REASON_AWS_BODY_TOO_LARGE));
    else if (stream->request.received == PROGRESS_WHOLE && !stream->arena.failed)
        finish_hash(stream, signing);
    return signing->payload_hash.len;
}

static void set_field(struct stream *stream, struct span name, struct span value)
{
    fields_remove(&stream->request.head.fields, name);
    if (value.len)
        fields_add(&stream->request.head.fields, &stream->arena, name,
                   arena_copy(&stream->arena, value));
}

static bool is_listed(struct span names, struct span name)
{
    while (names.len)
        if (span_equal_nocase(span_split(&names, ';'), name))
            return true;
    return false;
}

bool sigv4_covers(const struct stream *stream, const char *header)
{
    struct sigv4_claim claim;

    return read_claim(stream, &claim) && is_listed(claim.signed_headers, span_of(header));
}

/* Chooses the headers to sign: those that the client signed and are still present, and those that
 * AWS requires. */
static size_t choose_headers(struct stream *stream, struct span listed,
                             struct sigv4_header *headers)
{
    const struct head *head = &stream->request.head;
    size_t count = 0;

    headers[count++] = (struct sigv4_header){.name = SPAN("host"), .value = head->authority};
    if (head->length > 0 && is_listed(listed, SPAN("content-length")))
        headers[count++] = (struct sigv4_header){
            .name = SPAN("content-length"),
            .value = span_of(arena_printf(&stream->arena, "%lld", (long long)head->length))};
    for (size_t i = 0; i < head->fields.count; i++) {
        const struct field *field = &head->fields.items[i];

        /* Range is left unsigned, because masking may send the request again without it. */
        if (field_is(field, "range"))
            continue;
        if (is_listed(listed, field->name) ||
            span_is_nocase(span_first(field->name, strlen("x-amz-")), "x-amz-"))
            headers[count++] = (struct sigv4_header){.name = field->name, .value = field->value};
    }
    return count;
}

/* Services with similar names, such as s3tables and s3vectors, normalise the path like all
 * others. */
static bool signs_path_as_is(struct span service)
{
    static const char *const names[] = {"s3", "s3-outposts", "s3-object-lambda", "s3express", NULL};

    return texts_contain(names, service);
}

void sigv4_sign_again(struct stream *stream, const struct lease *secret_key,
                      struct sigv4_signing *signing)
{
    CLEANUP(buffer_free) struct buffer value = {0};
    const struct head *head = &stream->request.head;
    const struct lease *key_id = part(stream, AWS_KEY_ID);
    const struct lease *token = part(stream, AWS_SESSION_TOKEN);
    char now[sizeof "20150830T123600Z"];
    struct sigv4_claim claim;

    if (!read_claim(stream, &claim) || lease_lapse(key_id) || (token && lease_lapse(token))) {
        stream_deny(stream, 403, NULL, reason_of(REASON_AWS_CREDENTIAL_REVOKED));
        return;
    }
    /* The time comes from the gate's clock. A signature for a time that the sandbox chose could be
     * used after the run. */
    strftime(now, sizeof now, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    set_field(stream, SPAN("X-Amz-Date"), span_of(now));
    if (token)
        credential_fill(token, "{}", &value);
    set_field(stream, SPAN(TOKEN_HEADER), buffer_span(&value));
    set_field(stream, SPAN("Authorization"), SPAN(""));

    struct sigv4_header *headers =
        arena_alloc(&stream->arena, (head->fields.count + 2) * sizeof *headers);

    if (!headers)
        return;
    value.len = 0;
    sigv4_sign(&(struct sigv4_request){.method = head->method,
                                       .target = head->target,
                                       .path_as_is = signs_path_as_is(claim.service),
                                       .headers = headers,
                                       .header_count =
                                           choose_headers(stream, claim.signed_headers, headers),
                                       .payload_hash = signing->payload_hash,
                                       .time = span_of(now),
                                       .region = claim.region,
                                       .service = claim.service},
               key_id, secret_key, &value);
    stream->arena.failed |= value.failed;
    set_field(stream, SPAN("Authorization"), buffer_span(&value));
}

void sigv4_signing_free(struct sigv4_signing *signing)
{
    queue_clear(&signing->held);
    EVP_MD_CTX_free(signing->hasher);
}
