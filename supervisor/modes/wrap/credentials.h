/* Recognises credentials that keyweir was not told about, by their names and usual shapes. */
#pragma once

#include "base/buffer.h"

/* Such as AWS_SECRET_ACCESS_KEY, PGPASSWORD or _authToken. */
bool names_credential(struct span name);
/* A variable or a setting, judged by its name and its value. */
bool holds_credential(struct span name, struct span value);
/* It starts as a known service's keys do. */
bool looks_like_token(struct span text);
/* The first "user:password@" or "token@" of a URL; else empty. */
struct span find_url_credentials(struct span text);

/* Each adds `text` without its credentials, and returns whether it had any. */
bool redact_urls(struct span text, struct buffer *out);
/* A file of `key = value` or `key: value` lines. A reference such as ${NPM_TOKEN} stays if `env`
 * has that variable. With `needs_keys`, a line that sets nothing is left out too. */
bool redact_settings(struct span text, bool needs_keys, const char *const *env, struct buffer *out);
/* Maven's settings.xml. */
bool redact_xml(struct span text, struct buffer *out);

bool is_one_of(char c, const char *set);
/* Up to the first of the characters in `ends`, or all of it. */
size_t length_before(struct span text, const char *ends);
struct span unquoted(struct span value);
