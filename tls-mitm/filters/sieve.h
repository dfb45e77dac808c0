/* Passes a compressed body on as it came, each part only once its decoded copy is known to hold no
 * piece of a real value. */
#pragma once

#include "tls-mitm/filters/decoder.h"
#include "vault/mask.h"

enum sieve_status {
    SIEVE_CLEAN, /* so far */
    SIEVE_PLAIN, /* what is left of the input is not compressed, whatever the header said */
    SIEVE_FOUND,
    SIEVE_FAILED, /* it is corrupt, or beyond a limit */
};

struct sieve {
    struct decoder *decoder;
    struct mask decoded; /* these two only search */
    struct mask stored;  /* for what decoders skip, such as gzip's file name */
    uint64_t decoded_size;
    struct queue waiting;
    /* So many of the waiting bytes decode to no more than the first `marked_decoded_size`. */
    size_t marked;
    uint64_t marked_decoded_size;
};

/* Looks for the values of `mask`. False for an unknown coding, or without memory. */
MUST_USE bool sieve_open(struct sieve *sieve, struct span coding, const struct mask *mask);

/* Stops when `out` has BACKLOG_MAX. */
enum sieve_status sieve_pass(struct sieve *sieve, struct queue *in, struct queue *out);
/* The body has ended, so what waits begins no value. */
void sieve_finish(struct sieve *sieve, struct queue *out);

/* Leaves it as zeros. */
void sieve_free(struct sieve *sieve);
