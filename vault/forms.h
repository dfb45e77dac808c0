/* The ways in which a real value can be written: as it is, escaped, in Base64 and in hex. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum {
    /* So many random characters cannot be guessed, however fast a sandbox can try. */
    UNGUESSABLE_VALUE_LEN = 20,
};

/* Each holds those before it. */
enum alphabet {
    ALPHABET_TOKEN,   /* letters, digits, and the signs of Base64, URLs and JSON's escapes */
    ALPHABET_GRAPHIC, /* printable ASCII but the space */
    ALPHABET_TEXT,    /* all but control characters */
};

/* What is known of a form besides its text. */
struct form_facts {
    /* So many bytes at its start spell a prefix such as "sk-ant-", which the placeholder shows. */
    size_t public_len;
    /* So many at its start, if it has that many, are already too many to guess. */
    size_t opening_len;
    /* No form of the value is longer. It follows from the value's length alone. */
    size_t reach;
    enum alphabet alphabet; /* of all forms of the value */
    bool is_unguessable;    /* the value is */
    bool ignores_case;
    bool is_encoded; /* in Base64 or hex */
};

struct form {
    struct span text;
    struct form_facts facts;
};

/* Adds a run of forms. The value itself is the first. */
void forms_add_all(struct buffer *forms, struct span value, struct span placeholder);
/* Adds a text that holds `value` after `public_len` bytes that the sandbox knows. */
void forms_add_around(struct buffer *forms, const struct form *value, struct span text,
                      size_t public_len);
/* Takes the next of a run. Its text is borrowed. */
struct form forms_next(struct cursor *forms);

bool alphabet_has(enum alphabet alphabet, char byte);

/* A value has no control characters, so there is little to escape. */
void secret_value_for_json(struct buffer *out, struct span value);
/* Percent-encodes only what a path cannot hold (RFC 3986, section 3.3). */
void secret_value_for_path(struct buffer *out, struct span value);
