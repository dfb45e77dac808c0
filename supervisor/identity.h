/* The identity folder: what a sandbox has learnt and must find unchanged when another netd takes
 * over. It holds the CA's key, and no secret's value. */
#pragma once

#include <jansson.h>

#include "base/paths.h"
#include "vault/placeholder_store.h"

/* In the state folder, the identities of sidecars that were given none. */
#define SIDECARS_FOLDER "sidecars"

struct supervisor;

/* A zeroed one keeps nothing, and all of these then succeed. */
struct identity {
    json_t *kept; /* other parts may add to it */
    struct placeholder_store placeholders;
    struct arena arena;
    char *file;
    /* netd reads and writes these two; see netd/stand_in_files.h. */
    int names; /* also the lock */
    int reused;
};

MUST_USE struct result identity_open(struct identity *identity, const char *folder,
                                     struct error *err);
/* Gives netd back its authority, stand-ins, placeholders, revocations and deadlines. */
MUST_USE struct result identity_recall(struct supervisor *supervisor, struct error *err);
/* Call these before a change takes effect. */
MUST_USE struct result identity_save(struct supervisor *supervisor, struct error *err);
void identity_close(struct identity *identity);
