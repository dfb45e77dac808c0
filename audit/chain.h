/* A file of lines, each of which ends with the hash of the one before. For audit/ alone. */
#pragma once

#include <openssl/sha.h>
#include <openssl/types.h>

#include "audit/seal.h"
#include "audit/syncer.h"

struct chain {
    int fd;
    bool echoes;           /* to standard output too */
    uint64_t size;         /* of the file */
    unsigned part;         /* the number that the file gets when it is rotated; 0 for a pipe */
    const char *name;      /* for errors; borrowed */
    struct buffer pending; /* a line is written here, then ended with chain_end_line() */
    size_t line_start;
    uint8_t previous[SHA256_DIGEST_LENGTH];
    bool is_file;
    bool has_new_seal; /* in `pending` */
    bool has_new_name; /* its folder is yet to be synced */
    struct syncer syncer;
    EVP_MD *sha256;
    EVP_MD_CTX *hasher;
};

/* `path` is NULL for standard output. Close the chain even after a failure. */
MUST_USE struct result chain_open(struct chain *chain, const char *path, bool rotates,
                                  struct error *err);
/* Adds `prev` and closes the object. */
void chain_end_line(struct chain *chain);
/* The same with a signature. */
void chain_end_seal(struct chain *chain, const struct seal_key *key);
/* If there is a seal among the lines, a sync follows in the background. */
MUST_USE struct result chain_write(struct chain *chain, struct error *err);
/* Fails if a sync has failed. Call it again for as long as `syncer.is_working`. */
MUST_USE struct result chain_check_sync(struct chain *chain, struct error *err);
/* Blocks until all that is sealed is on the disk. */
MUST_USE struct result chain_await_sync(struct chain *chain, struct error *err);
/* Goes on in a new file of the same name. */
MUST_USE struct result chain_rotate(struct chain *chain, struct error *err);
void chain_close(struct chain *chain);
