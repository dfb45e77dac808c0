/* What a trial in a microVM needs: a kernel, and an image of this program and its libraries. */
#pragma once

#include "base/paths.h"
#include "selftest/lab/hosts.h"

#define GUEST_ROOT LAB_FOLDER "/root"
#define GUEST_CACHE LAB_FOLDER "/cache"
#define GUEST_PROGRAM "/keyweir-selftest"

/* Call it before entering the lab. It gets the kernel as `run` does, and returns the folder that
 * caches built kernels. */
MUST_USE struct result guest_find_kernel(struct path *kernels, struct error *err);
/* Call it inside the lab. */
MUST_USE struct result guest_prepare(const struct path *kernels, struct error *err);
