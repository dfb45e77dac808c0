/* Finds a Sandboxfile, parses it, and picks one of its sandboxes. */
#pragma once

#include "policy/files/document.h"
#include "policy/sandbox.h"

struct sandboxfile {
    struct buffer content;
    const char *path; /* absolute */
    const char *folder;
    const char *search_start; /* the current folder, if the file was found above it */
    uint64_t read_at;
    const struct node *sandboxes; /* NULL if there is no file */
};

/* `file` must be zeroed. Its texts and nodes are in `arena`. */
MUST_USE struct result sandboxfile_open(const struct sandbox_request *request, struct arena *arena,
                                        struct sandboxfile *file, struct error *err);
/* Sets `sandbox->node` to the named sandbox, or to the only one. */
MUST_USE struct result sandboxfile_choose(const struct sandboxfile *file,
                                          const struct sandbox_request *request,
                                          struct sandbox *sandbox, struct error *err);
void sandboxfile_free(struct sandboxfile *file);
