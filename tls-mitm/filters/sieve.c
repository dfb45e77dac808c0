#include "tls-mitm/filters/sieve.h"

#include "tls-mitm/transport/wire.h"

enum {
    WAITING_MAX = 1 << 20, /* several of zstd's blocks, which decode only once they are whole */
};

bool sieve_open(struct sieve *sieve, struct span coding, const struct mask *mask)
{
    *sieve = (struct sieve){.decoder = decoder_new(coding),
                            .decoded = {mask->leases, mask->count, mask->covers_encodings},
                            .stored = {mask->leases, mask->count, mask->covers_encodings}};
    return sieve->decoder;
}

static void release(struct sieve *sieve, size_t len, struct queue *out)
{
    queue_move_some(&sieve->waiting, out, len);
    sieve->marked = 0;
}

static void release_what_is_clean(struct sieve *sieve, struct queue *out)
{
    size_t unsure = sieve->decoded.held.len;

    if (sieve->marked && sieve->decoded_size - unsure >= sieve->marked_decoded_size)
        release(sieve, sieve->marked, out);
    if (decoder_holds_input(sieve->decoder))
        return;
    if (unsure == 0) {
        release(sieve, sieve->waiting.len, out);
    } else if (!sieve->marked) {
        sieve->marked = sieve->waiting.len;
        sieve->marked_decoded_size = sieve->decoded_size;
    }
}

/* Gives the decoder as much as it takes at once, and searches all that this decodes to. */
static bool take_step(struct sieve *sieve, struct queue *in)
{
    char decoded[QUEUE_CHUNK_SIZE];
    const struct span front = queue_front(in);
    const uint64_t size_before = sieve->decoded_size;
    struct span rest = front;

    for (ssize_t len = sizeof decoded; len == sizeof decoded;) {
        len = decoder_run(sieve->decoder, &rest, decoded, sizeof decoded);
        if (len < 0 || !mask_scan(&sieve->decoded, span_bytes(decoded, (size_t)len)))
            return false;
        sieve->decoded_size += (uint64_t)len;
    }

    size_t taken = front.len - rest.len;

    if (!mask_scan(&sieve->stored, span_first(front, taken)))
        return false;
    queue_move_some(in, &sieve->waiting, taken);
    return (taken || sieve->decoded_size != size_before) && !sieve->waiting.failed &&
           sieve->waiting.len <= WAITING_MAX;
}

enum sieve_status sieve_pass(struct sieve *sieve, struct queue *in, struct queue *out)
{
    while (in->len && out->len < BACKLOG_MAX) {
        if (decoder_is_complete(sieve->decoder) &&
            !decoder_may_start(sieve->decoder, queue_front(in).data[0])) {
            sieve_finish(sieve, out);
            return SIEVE_PLAIN;
        }

        bool is_sound = take_step(sieve, in);

        if (sieve->decoded.has_found || sieve->stored.has_found)
            return SIEVE_FOUND;
        if (!is_sound)
            return SIEVE_FAILED;
        release_what_is_clean(sieve, out);
    }
    return SIEVE_CLEAN;
}

void sieve_finish(struct sieve *sieve, struct queue *out)
{
    release(sieve, sieve->waiting.len, out);
}

void sieve_free(struct sieve *sieve)
{
    decoder_free(sieve->decoder);
    mask_free(&sieve->decoded);
    mask_free(&sieve->stored);
    queue_clear(&sieve->waiting);
    *sieve = (struct sieve){0};
}
