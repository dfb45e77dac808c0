/* The placeholders that a later run must get again, because the sandbox's files or programs still
 * hold them. A kept disk and an identity folder each have a store. It holds no real value. */
#pragma once

#include <jansson.h>
#include <time.h>

#include "base/arena.h"
#include "vault/lease.h"

/* Each holder has its own JSON, which is a stored format. */
enum placeholder_format {
    /* {NAME: placeholder}. A disk may come from a stranger, so an unfit entry is left out. */
    PLACEHOLDERS_OF_DISK,
    /* {NAME: {"placeholder", "revoked", "expires"}} */
    PLACEHOLDERS_OF_IDENTITY,
};

struct stored_placeholder {
    const char *name; /* of the secret */
    const char *text;
    bool is_revoked;
    time_t expires; /* when the secret's ttl ends, or 0 if it has none */
    struct stored_placeholder *next;
};

/* A zeroed store is a disk's, and empty. Entries lie in the holder's arena, which notes a lack of
 * memory. */
struct placeholder_store {
    enum placeholder_format format;
    struct stored_placeholder *first;
};

/* Fails if an identity's JSON is damaged. A disk's never fails. */
MUST_USE struct result placeholder_store_read(struct placeholder_store *store, struct arena *arena,
                                              json_t *json, enum placeholder_format format);
/* NULL without memory. */
json_t *placeholder_store_write(const struct placeholder_store *store);

/* NULL if nothing is stored for the secret. */
const char *placeholder_store_get(const struct placeholder_store *store, const char *name);
/* Gives the lease its stored revocation and deadline, if it has an entry. */
void placeholder_store_restore_validity(const struct placeholder_store *store, struct lease *lease);
/* Adds or replaces the lease's entry. Entries of secrets that this run lacks stay. */
void placeholder_store_update(struct placeholder_store *store, struct arena *arena,
                              const struct lease *lease);
