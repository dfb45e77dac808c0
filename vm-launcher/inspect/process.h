/* Starts keyweir-inspect. */
#pragma once

#include "base/child.h"
#include "policy/sandbox.h"
#include "vault/lease.h"

struct inspector_setup {
    const char *const *roots; /* all that it sees; absolute and without links */
    const struct sandbox *sandbox;
    const struct leases *leases; /* or NULL. It gets their placeholders and fingerprints. */
    size_t scan_limit;           /* a scan opens no further folder after this many names */
    int user_namespace;
};

MUST_USE struct result inspector_start(const struct inspector_setup *setup, struct child *process,
                                       int *socket, struct error *err);
