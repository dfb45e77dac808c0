/* Bytes that stay out of swap and core files, and are wiped on release. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "base/span.h"

struct secret;

/* Copies `bytes`. NULL if memory cannot be had or locked. */
struct secret *secret_new(struct span bytes);
struct span secret_bytes(const struct secret *secret);

void secret_free(struct secret *secret);
DEFINE_OWNED(struct secret, secret_free)
