/* Reads the body of a request to a token route, and writes it anew. The service thus gets only
 * what the gate has understood, in a form that every server reads in the same way. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

enum {
    /* Written anew, it may be three times as long, and the swap must still hold all of it. */
    TOKEN_REQUEST_SIZE_MAX = 16 << 10,
    TOKEN_PARAMETERS_MAX = 32,
};

enum token_encoding {
    TOKEN_ENCODING_FORM,
    TOKEN_ENCODING_JSON,
};

struct token_parameter {
    const char *name;  /* has only small letters, digits and '_' */
    const char *value; /* printable ASCII */
    bool is_number;    /* in JSON */
};

struct token_parameters {
    enum token_encoding encoding;
    struct token_parameter parameters[TOKEN_PARAMETERS_MAX]; /* no two have one name */
    size_t count;
};

/* Returns what is wrong with the body, as a clause, or else NULL. The texts are in the arena. */
const char *token_request_read(struct span body, enum token_encoding encoding, struct arena *arena,
                               struct token_parameters *request);
/* NULL if there is no such parameter. */
struct token_parameter *token_request_find(struct token_parameters *request, const char *name);
/* Removes all parameters but these. */
void token_request_keep_only(struct token_parameters *request, const char *const *names);
void token_request_write(const struct token_parameters *request, struct buffer *out);
