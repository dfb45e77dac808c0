/* The spec is what one run was asked to be: its flags, its Sandboxfile, the host's configuration
 * and the tenant's grants, resolved once. A spec never changes. A new policy is a new spec. */
#pragma once

#include "policy/compat/overlay.h"
#include "supervisor/file_origin.h"
#include "supervisor/launch.h"

/* What was added while the sandbox ran. It counts as if the command line had it. */
struct spec_additions {
    const char **rules;
    const char **secrets; /* each NAME[@HOST] */
};

struct spec {
    /* These are the same in every revision, and what they point to lasts for the whole run. */
    const struct launch *launch;
    const char *id;
    const char *const *labels; /* KEY=VALUE */
    const struct host_config *config;
    const struct sandbox *sandbox; /* as it was at the start, so do not use its policy */
    const char *real_file;         /* the Sandboxfile with links followed, or NULL */
    bool is_file_writable;         /* to the sandbox, so that only approval guards it */

    /* These belong to one revision, and last only until the next. */
    uint32_t revision;             /* the first is 1 */
    const struct sandbox *current; /* differs from `sandbox` only in its network and secrets */
    const struct policy *policy;   /* that of `current` */
    struct file_origin origin;     /* of the Sandboxfile when it was last read */
    json_t *overlay;               /* a controller's rules over the Sandboxfile's, or NULL */
    struct spec_additions additions;
    const char *made_file; /* by `allow --save`, for an agent that started without one; or NULL */
};

/* The Sandboxfile that a reload reads, or NULL. */
const char *spec_file(const struct spec *spec);
/* Where its name must still lead. */
const char *spec_real_file(const struct spec *spec);

/* What a spec is resolved from. Until then, a mode may add what it finds on this host. */
struct spec_draft {
    const struct launch *launch;
    struct host_config *config;
    const char *const *labels; /* these must last for the whole run */
    json_t *overlay;           /* or NULL; the spec takes its own reference */
};

/* Reads the host's configuration. Free `draft` even after a failure. */
MUST_USE struct result spec_draft_open(const struct launch *launch, struct spec_draft *draft,
                                       struct error *err);
void spec_draft_free(struct spec_draft *draft);

/* Reads the Sandboxfile and makes the first revision, which takes the draft's configuration. */
MUST_USE struct result spec_resolve(struct spec_draft *draft, const struct spec **spec,
                                    struct error *err);

/* Makes the revision after `spec`, or says why the change takes a new run. `content` stands for the
 * Sandboxfile's text; if it is empty, the file is read again. `lent` has each NAME[@HOST] that only
 * single commands have. The new revision borrows from the first. */
MUST_USE struct result spec_revise(const struct spec *spec, struct span content,
                                   const char *const *lent, const struct spec **next,
                                   struct error *err);

struct spec_overlay {
    json_t *rules; /* or NULL; the spec takes its own reference */
    enum overlay_check check;
};

/* The same with another overlay, and the Sandboxfile as it was last read. */
MUST_USE struct result spec_revise_overlay(const struct spec *spec, struct spec_overlay overlay,
                                           const char *const *lent, const struct spec **next,
                                           struct error *err);

/* As spec_revise(), with other additions, which are copied. */
MUST_USE struct result spec_revise_additions(const struct spec *spec, struct span content,
                                             struct spec_additions additions,
                                             const char *const *lent, const struct spec **next,
                                             struct error *err);

/* Free the first revision last. */
void spec_free(const struct spec *spec);
