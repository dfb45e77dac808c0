/* The user's approval of what a Sandboxfile takes from the host. */
#pragma once

#include "base/paths.h"
#include "policy/sandbox.h"

/* Asks the user, if the file is granted something of the host's that was not approved before. */
MUST_USE struct result require_approval(const struct sandbox *sandbox,
                                        const struct host_config *config, struct error *err);
/* Approves the file's grants without asking, and describes them in `out`. */
MUST_USE struct result approve_sandbox(const struct sandbox *sandbox, struct buffer *out,
                                       struct error *err);

/* `after` is `before` with rules that the user has added. Approves it if `before` is approved, or
 * needs no approval. */
MUST_USE struct result approval_extend(const struct sandbox *before, const struct sandbox *after,
                                       const struct host_config *config, struct error *err);

/* Call it just before a sandbox's file is put at `path`, which is absolute and has no links in its
 * folders. If that is later used as a Sandboxfile, what it allows beyond the file that it replaced
 * needs approval. It is in review.c. */
MUST_USE struct result approval_note_sandbox_write(const char *path, struct error *err);

/* Where the approvals of the Sandboxfile at `file` are kept. */
MUST_USE struct result approval_folder(const char *file, struct path *folder, struct error *err);
/* Whether there is a terminal to ask on. */
bool approval_can_ask(void);
/* Fails unless the user says yes. `other_way` is what to do where there is no terminal. */
MUST_USE struct result approval_ask(const char *question, const char *other_way, struct error *err);
