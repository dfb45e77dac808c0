/* Takes credentials that keyweir was not told about out of the host's files and variables. */
#pragma once

#include "base/buffer.h"

/* Each adds `text` without its credentials, and returns whether it had any. */
bool redact_urls(struct span text, struct buffer *out);
/* A file of `key = value` or `key: value` lines. A reference such as ${NPM_TOKEN} stays if `env`
 * has that variable. With `needs_keys`, a line that sets nothing is left out too. */
bool redact_settings(struct span text, bool needs_keys, const char *const *env, struct buffer *out);
/* Maven's settings.xml. */
bool redact_xml(struct span text, struct buffer *out);

struct span unquoted(struct span value);
