/* The identity folder holds what must stay the same when keyweir restarts behind a running sandbox:
 * the CA and its key, the stand-ins and the placeholders. It holds no secret's value. */
#pragma once

#include <jansson.h>

#include "base/paths.h"
#include "vault/placeholder_store.h"

/* In the state folder, the identities of sidecars that were given none. */
#define SIDECARS_FOLDER "sidecars"

struct supervisor;

/* A zeroed identity stores nothing, and the functions below then do nothing and succeed. */
struct identity {
    json_t *kept; /* the content of identity.json; a mode or a controller may add keys */
    struct placeholder_store placeholders;
    struct arena arena;
    char *file;
    /* netd reads and writes these two; see netd/stand_in_files.h. */
    int names; /* also the lock */
    int reused;
};

MUST_USE struct result identity_open(struct identity *identity, const char *folder,
                                     struct error *err);
/* Restores the authority, the placeholders, the revocations and the deadlines. Fails if the
 * stand-in ranges have changed. */
MUST_USE struct result identity_restore(struct supervisor *supervisor, struct error *err);
/* Call it before a change takes effect. */
MUST_USE struct result identity_save(struct supervisor *supervisor, struct error *err);
void identity_close(struct identity *identity);
