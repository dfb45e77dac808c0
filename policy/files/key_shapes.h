/* Judges whether a text looks like a key that no secret declares. Every such guess is made here.
 * The tests differ in strictness, because a wrong guess costs each caller something else. */
#pragma once

#include "base/buffer.h"

struct node;

enum {
    KEY_LEN_MIN = 20 /* anything shorter is taken for a dummy */
};

/* Parts of a key. */

/* The longest of the catalogue's prefixes that `text` starts with; empty if there is none. */
struct span key_prefix(struct span text);
/* The first "user:password@" or "token@" of a URL; else empty. */
struct span find_url_credentials(struct span text);
/* Adds `text` without those parts of its URLs, and returns whether it had any. */
bool redact_urls(struct span text, struct buffer *out);

/* For refusing a file. A wrong guess stops the user, so these accept dummies such as sk-test. */

/* A variable of a Sandboxfile's `env`, judged by its name and the shape of its value. */
bool holds_real_key(const struct node *catalogue, const char *name, const char *value);
/* The value of -e. A shell may have put any service's key there, so this is wider: only a short
 * password, such as a test database's, passes under a credential's name. */
bool may_be_typed_key(const struct node *catalogue, const char *name, const char *value);
/* A key was pasted where a variable's name belongs. Many keys, such as GitHub's, are valid names.
 */
bool is_pasted_key(const char *name);

/* For messages. */

/* Puts '*' over each likely key: one with a prefix from the catalogue, a long run of random letters
 * and digits, or the value of a variable whose name says that it holds a key. */
void mask_likely_keys(char *text);

/* For hiding the host's credentials from a wrapped command. A miss is a leak, so these are wide. */

/* Such as AWS_SECRET_ACCESS_KEY, PGPASSWORD or _authToken. */
bool names_credential(struct span name);
/* The text starts as the keys of a well-known service do. */
bool looks_like_token(struct span text);
/* A setting, judged by its name and its value. A URL in the value is not looked into. */
bool is_credential(struct span name, struct span value);
/* The same, but a URL with a login and a database's URL count too. */
bool holds_credential(struct span name, struct span value);
