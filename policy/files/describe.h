/* Describes a sandbox's settings in words. */
#pragma once

#include "policy/sandbox.h"

void describe_sandbox(const struct sandbox *sandbox, struct buffer *out);
/* Such as "KEY from env:KEY to api.example.com". */
void describe_secret(const struct sandbox *sandbox, const struct secret_spec *secret,
                     struct buffer *out);
