/* Forwards a compressed body unchanged. Each part is released only once its decoded copy is known
 * to hold no piece of a real secret value. */
#pragma once

#include "tls-mitm/content/decoder.h"
#include "vault/mask.h"

enum compressed_search_status {
    COMPRESSED_CLEAN, /* no secret so far */
    COMPRESSED_PLAIN, /* the rest of the input is not compressed, whatever the header said */
    COMPRESSED_FOUND,
    COMPRESSED_FAILED, /* the data is corrupt, or exceeds a limit */
};

struct compressed_search {
    struct content_decoder *decoder;
    struct mask decoded; /* searches the decoded bytes */
    struct mask stored;  /* searches the raw bytes, for fields such as gzip's file name */
    uint64_t decoded_size;
    struct queue waiting;
    /* The first `marked` waiting bytes can be released once `marked_decoded_size` decoded bytes are
     * known to be clean. */
    size_t marked;
    uint64_t marked_decoded_size;
};

/* Searches for the secrets of `mask`. Returns false for an unknown coding, or if memory runs
 * out. */
MUST_USE bool compressed_search_open(struct compressed_search *search, struct span coding,
                                     const struct mask *mask);

/* Moves clean bytes from `in` to `out`, until `out` holds BACKLOG_MAX. */
enum compressed_search_status compressed_search_pass(struct compressed_search *search,
                                                     struct queue *in, struct queue *out);
/* Releases the waiting bytes. Call it when the body has ended, so that they cannot start a
 * secret. */
void compressed_search_finish(struct compressed_search *search, struct queue *out);

/* Leaves the struct zeroed. */
void compressed_search_free(struct compressed_search *search);
