/* The host's side of one copy into or out of a guest. What the guest sends is decoded in
 * keyweir-parse, which has no access to files. This process writes only the steps that it has
 * checked, with the user's own rights. The caller must ignore SIGPIPE. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/sha256.h"

struct event_base;

struct copy_transfer_setup {
    bool is_inward;
    int stream;        /* our end of the pipe to or from the guest's job; always taken over */
    uint64_t capacity; /* the most that the guest can hold, and so the most that it may send */

    /* The host's side is a path, */
    const char *host_path;
    const char *name; /* of what is copied, for a destination that is a folder */
    /* The guest can write to these, so no link in them is followed. */
    const char *const *guest_writable_folders;
    /* or else a borrowed descriptor with one file's content. */
    int content;
};

/* What the audit log says of the copy. It is set after a failure too. */
struct copy_totals {
    char sha256[2 * SHA256_SIZE + 1];
    uint64_t bytes;
    uint64_t files;
};

/* Blocks until the host's side is done. */
MUST_USE struct result copy_transfer_run(const struct copy_transfer_setup *setup,
                                         struct copy_totals *totals, struct error *err);

struct copy_transfer;

/* `failure` is NULL after a success. The callback may free the transfer. */
typedef void copy_transfer_callback(const struct copy_totals *totals, const struct error *failure,
                                    void *context);

/* The same from an event loop, for `content` only. Inward, that must be a regular file. Outward, it
 * must be a pipe or a socket that does not block; while it is full, the guest waits.
 * `done` is called once, from the loop, when the stream has been closed. */
MUST_USE struct result copy_transfer_start(const struct copy_transfer_setup *setup,
                                           struct event_base *loop, copy_transfer_callback *done,
                                           void *context, struct copy_transfer **transfer,
                                           struct error *err);

/* Takes NULL too. Before `done`, it breaks the copy off. */
void copy_transfer_free(struct copy_transfer *transfer);
