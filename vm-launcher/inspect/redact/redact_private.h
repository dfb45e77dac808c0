/* The steps of redact_file(). The texts that they get have placeholders for declared values. */
#pragma once

#include "policy/files/dotenv.h"
#include "vm-launcher/inspect/redact/redact.h"

struct redaction {
    const struct declared_secret *secrets;
    /* A URL loses its user with its password. Otherwise git would send an empty password, and not
     * ask its credential helper. */
    bool drops_whole_logins;
    bool keeps_templates; /* a URL's password such as {password} is none */
    struct buffer *out;
};

/* redact.c */
/* False if the text grows too large. */
bool put_placeholders(struct buffer *text, const struct declared_secret *secrets);
bool is_text(struct span bytes);

/* values.c */
bool contains_any_nocase(struct span text, const char *const *parts);
const struct declared_secret *secret_of_variable(const struct redaction *redaction,
                                                 struct span name);
/* A placeholder, or a reference such as ${TOKEN}. */
bool stands_for_key(const struct redaction *redaction, struct span value);
bool has_key_shape(struct span word);
bool names_key(struct span name);
/* Of the last segment of a URL's path, where Alchemy and Infura have the key. */
bool is_key_in_url_path(struct span previous, struct span segment);
/* Whether the name or the shape says that the whole value is a key. */
bool is_key_value(const struct redaction *redaction, struct span name, struct span value);
/* What may be shown of such a value: nothing, or a placeholder that it holds. */
struct span key_value_remainder(const struct redaction *redaction, struct span value);

/* free_text.c */
/* Adds a text without the passwords in its URLs. */
void redact_logins(const struct redaction *redaction, struct span text);
/* The same, and also without words of a key's shape, and the values in such as `token=VALUE`. */
void redact_free_text(const struct redaction *redaction, struct span text);
/* Of the `data:` URL or the integrity digest that `text` starts with, or 0. Both look like keys. */
size_t asset_length(struct span text);
/* Only without words of a key's shape. */
void redact_key_shapes(const struct redaction *redaction, struct span text);

/* agent_files.c */
/* Of the string on one line that `text` starts with, and its quotes. */
size_t quoted_length(struct span text);
bool setting_holds_key(const struct redaction *redaction, struct span name, struct span value);
/* agent_json.c: false, with nothing added, if the text is no JSON. */
bool redact_agent_json(const struct redaction *redaction, struct span text,
                       const struct agent_file *file, bool *had_keys);
/* agent_toml.c */
void redact_agent_toml(const struct redaction *redaction, struct span text,
                       const char *const *without, bool *had_keys);

/* entries.c */
/* A map, a list, a here-document or a YAML block, which goes on in the next lines. */
bool opens_block(const struct dotenv_entry *entry, enum dotenv_dialect dialect);
/* False if a key's end cannot be found. */
bool redact_entries(const struct redaction *redaction, struct span text,
                    enum dotenv_dialect dialect);

/* git_settings.c */
void redact_git_settings(const struct redaction *redaction, struct span text);

/* private_keys.c */
/* Adds a text without its private keys in PEM or PGP's armour. */
void remove_armoured_keys(struct buffer *out, struct span text);
bool holds_private_key(struct span name, struct span bytes);
