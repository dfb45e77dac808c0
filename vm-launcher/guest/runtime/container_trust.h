/* Makes a container's programs trust the gate, through variables and a mount in its /dev. Its own
 * stores are left alone: a changed one would get into built images, and a mount over one would make
 * update-ca-certificates fail. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Each adds the changed JSON to `out`. This one takes a container's config.json, and puts the
 * certificates in `bundle`, the folder of that file. */
MUST_USE struct result container_trust_add_to_config(const char *bundle, struct span config,
                                                     struct buffer *out, struct error *err);
/* For a further command in a container that is running. */
MUST_USE struct result container_trust_add_to_process(struct span process, struct buffer *out,
                                                      struct error *err);
