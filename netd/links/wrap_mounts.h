#pragma once

#include "base/error.h"
#include "base/span.h"

/* Covers /run, mounts this process namespace's /proc, and carries out the plan's steps. */
MUST_USE struct result wrap_mounts_apply(struct span plan, struct error *err);
