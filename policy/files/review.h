/* Keeps what a sandbox wrote into a Sandboxfile from taking effect before the user has seen it. */
#pragma once

#include "policy/files/document.h"
#include "policy/sandbox.h"

/* A Sandboxfile, as it was read. */
struct sandboxfile_version {
    const char *path; /* absolute; its folders are no links */
    struct span content;
    uint64_t read_at;         /* nanoseconds of CLOCK_REALTIME, from before the read */
    const char *search_start; /* the current folder, if the file was found above it */
};

/* Accepts the version, unless a sandbox could have written it and it allows more than the one that
 * was last accepted. Then the user is asked, or for a running sandbox told to use `trust`. */
MUST_USE struct result review_require(const struct sandboxfile_version *version,
                                      const struct sandbox_request *request,
                                      const struct host_config *config, struct error *err);
/* Accepts the version without asking, and describes in `out` what would have been asked. */
MUST_USE struct result review_accept(const struct sandboxfile_version *version,
                                     const struct host_config *config, struct buffer *out,
                                     struct error *err);

/* The text that was last accepted of the file. Empty if there is none. */
struct span review_accepted_text(const char *file, struct arena *arena);
/* Puts `amended` in the place of that text, unless it is no longer `accepted`. If a sandbox could
 * have written the file, that doubt stays. */
MUST_USE struct result review_amend(const char *file, struct span accepted, struct span amended,
                                    struct error *err);
