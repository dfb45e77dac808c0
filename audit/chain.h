/* Writes lines, each of which ends with the hash of the line before it. */
#pragma once

#include "audit/seal_format.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/sha256.h"

/* Where the chain in a file ends. Zeros for a new chain. */
struct chain_end {
    uint64_t file_size;
    struct sha256 last_hash;
    bool lacks_newline; /* a crash cut the last line short */
};

/* Signs a seal's line, which is `before` the signature's digits and `after` them. */
typedef bool seal_signer(struct span before, struct span after,
                         uint8_t signature[SEAL_SIGNATURE_SIZE], void *context);

/* Set the fields down to `end`, and zero the rest. */
struct chain {
    const char *name; /* of the file, for errors */
    int fd;
    int echo_fd; /* gets a copy of each line; or -1 */
    struct chain_end end;

    struct buffer pending; /* build a line here, then call chain_end_line() */
    size_t line_start;
};

/* Adds `prev` and closes the JSON object. */
void chain_end_line(struct chain *chain);
/* The same, with a public key and a signature before `prev`. */
void chain_end_seal(struct chain *chain, const uint8_t key[SEAL_KEY_SIZE], seal_signer *sign,
                    void *context);
MUST_USE struct result chain_write(struct chain *chain, struct error *err);
/* Closes both descriptors. */
void chain_close(struct chain *chain);
