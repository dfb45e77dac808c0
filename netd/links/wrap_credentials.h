/* Recognises credentials that keyweir was not told about, by their names and usual shapes. */
#pragma once

#include "base/buffer.h"

/* Such as AWS_SECRET_ACCESS_KEY, PGPASSWORD or _authToken. */
bool names_credential(struct span name);
/* A variable or a setting, judged by its name and its value. */
bool holds_credential(struct span name, struct span value);

/* Each adds `text` without its credentials, and returns whether it had any. */
bool redact_urls(struct span text, struct buffer *out);
/* A file of `key = value` or `key: value` lines. A reference such as ${NPM_TOKEN} stays if `env`
 * has that variable. With `needs_keys`, a line that sets nothing is left out too. */
bool redact_settings(struct span text, bool needs_keys, const char *const *env, struct buffer *out);
/* A shell's start-up file. NAME=key becomes NAME="$NAME", so that a shell which reads the file
 * keeps the placeholder. The variables in `exposed` stay. */
bool redact_script(struct span text, const char *const *exposed, struct buffer *out);
