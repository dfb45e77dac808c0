/* Decodes a copy of a compressed body, searches the copy, and releases the original bytes that are
 * known to be clean. */
#include "tls-mitm/filters/compressed_search.h"

#include "tls-mitm/transport/wire.h"

enum {
    WAITING_MAX = 1 << 20, /* room for several zstd blocks, which decode only when complete */
};

bool compressed_search_open(struct compressed_search *search, struct span coding,
                            const struct mask *mask)
{
    *search = (struct compressed_search){.decoder = decoder_new(coding),
                                         .decoded = {.leases = mask->leases,
                                                     .count = mask->count,
                                                     .covers_encodings = mask->covers_encodings},
                                         .stored = {.leases = mask->leases,
                                                    .count = mask->count,
                                                    .covers_encodings = mask->covers_encodings}};
    return search->decoder;
}

static void release(struct compressed_search *search, size_t len, struct queue *out)
{
    queue_move_some(&search->waiting, out, len);
    search->marked = 0;
}

static void release_what_is_clean(struct compressed_search *search, struct queue *out)
{
    size_t unsure = search->decoded.held.len;

    if (search->marked && search->decoded_size - unsure >= search->marked_decoded_size)
        release(search, search->marked, out);
    if (decoder_holds_input(search->decoder))
        return;
    if (unsure == 0) {
        release(search, search->waiting.len, out);
    } else if (!search->marked) {
        search->marked = search->waiting.len;
        search->marked_decoded_size = search->decoded_size;
    }
}

/* Decodes the next piece of input, and searches both the piece and its output. */
static bool take_step(struct compressed_search *search, struct queue *in)
{
    char decoded[QUEUE_CHUNK_SIZE];
    const struct span front = queue_front(in);
    const uint64_t size_before = search->decoded_size;
    struct span rest = front;

    for (ssize_t len = sizeof decoded; len == sizeof decoded;) {
        len = decoder_run(search->decoder, &rest, decoded, sizeof decoded);
        if (len < 0 || !mask_scan(&search->decoded, span_bytes(decoded, (size_t)len)))
            return false;
        search->decoded_size += (uint64_t)len;
    }

    size_t taken = front.len - rest.len;

    if (!mask_scan(&search->stored, span_first(front, taken)))
        return false;
    queue_move_some(in, &search->waiting, taken);
    return (taken || search->decoded_size != size_before) && !search->waiting.failed &&
           search->waiting.len <= WAITING_MAX;
}

enum compressed_search_status compressed_search_pass(struct compressed_search *search,
                                                     struct queue *in, struct queue *out)
{
    while (in->len && out->len < BACKLOG_MAX) {
        if (decoder_is_complete(search->decoder) &&
            !decoder_may_start(search->decoder, queue_front(in).data[0])) {
            compressed_search_finish(search, out);
            return COMPRESSED_PLAIN;
        }

        bool is_sound = take_step(search, in);

        if (search->decoded.has_found || search->stored.has_found)
            return COMPRESSED_FOUND;
        if (!is_sound)
            return COMPRESSED_FAILED;
        release_what_is_clean(search, out);
    }
    return COMPRESSED_CLEAN;
}

void compressed_search_finish(struct compressed_search *search, struct queue *out)
{
    release(search, search->waiting.len, out);
}

void compressed_search_free(struct compressed_search *search)
{
    decoder_free(search->decoder);
    mask_free(&search->decoded);
    mask_free(&search->stored);
    queue_clear(&search->waiting);
    *search = (struct compressed_search){0};
}
