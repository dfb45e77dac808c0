/* A form is one way to write a real value: as it is, escaped, in Base64 or in hex. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum {
    /* A value with this many random characters cannot be guessed, however fast a sandbox tries. */
    UNGUESSABLE_VALUE_LEN = 20,
    /* In a list of forms, each is its length in this many bytes, its text, and its facts. */
    FORM_LENGTH_WIDTH = 4,
};

/* Each alphabet includes those before it. */
enum alphabet {
    ALPHABET_TOKEN,   /* letters, digits, and the punctuation of Base64, URLs and JSON's escapes */
    ALPHABET_GRAPHIC, /* printable ASCII but the space */
    ALPHABET_TEXT,    /* all but control characters */
};

/* What is known of a form besides its text. */
struct form_facts {
    /* The length of a public prefix such as "sk-ant-", which the placeholder shows too. */
    size_t public_len;
    /* The length of the form's opening: the shortest start that is too long to guess. It may exceed
     * the form's length. */
    size_t opening_len;
    /* No form of the value is longer than this. It follows from the value's length alone, so it is
     * public. */
    size_t reach;
    enum alphabet alphabet; /* of all forms of the value */
    bool is_unguessable;    /* the value has enough random characters */
    bool ignores_case;
    bool is_encoded; /* in Base64 or hex */
};

struct form {
    struct span text;
    struct form_facts facts;
};

/* Adds every form of a value to the list `forms`. The value itself is the first. */
void forms_add_all(struct buffer *forms, struct span value, struct span placeholder);
/* Adds one form: a text that holds `value` after `public_len` bytes that the sandbox knows. */
void forms_add_around(struct buffer *forms, const struct form *value, struct span text,
                      size_t public_len);
/* Takes the next form from a list. The form's text borrows from the list. */
static inline struct form forms_next(struct cursor *forms)
{
    struct form form = {.text = cursor_prefixed(forms, FORM_LENGTH_WIDTH)};

    cursor_copy(forms, &form.facts, sizeof form.facts);
    return form;
}

bool alphabet_has(enum alphabet alphabet, char byte);

/* A value has no control characters, so there is little to escape. */
void secret_value_for_json(struct buffer *out, struct span value);
/* Percent-encodes only what a path cannot hold (RFC 3986, section 3.3). */
void secret_value_for_path(struct buffer *out, struct span value);
