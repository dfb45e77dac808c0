/* An OAuth refresh token, which its service may replace at each use. A spent token must never be
 * sent again, because that can revoke the whole grant (RFC 9700, section 4.14.2). So all sandboxes
 * that share a file take turns: lock the file, read it, exchange the token, write the next token,
 * unlock. */
#pragma once

#include "policy/sandbox.h"
#include "vault/secret.h"

/* A zeroed struct stands for a vault entry without a refresh token. */
struct refresh_token {
    const struct secret_place *place;
    const char *name;       /* of the secret that it is for */
    struct secret *current; /* NULL until a file has been read */
    struct secret *spent;   /* what the file still holds, if the current one could not be written */
    bool is_in_file;        /* the source is a regular file, which can be read again */
    bool has_turn;
    bool is_locked;
    int file;        /* while it is locked */
    int write_errno; /* why the file cannot be written, or 0 */
};

/* Free it even after a failure. */
MUST_USE struct result refresh_token_open(struct refresh_token *token,
                                          const struct secret_place *place, const char *name,
                                          struct error *err);
void refresh_token_free(struct refresh_token *token);

/* Never blocks. Sets `must_wait` while another sandbox has the turn; else `current` is the token to
 * send. */
MUST_USE struct result refresh_token_take_turn(struct refresh_token *token, bool *must_wait,
                                               struct error *err);
/* Call this during a turn. If the file cannot be written, `spent` is set. */
MUST_USE struct result refresh_token_replace(struct refresh_token *token, struct span next,
                                             struct error *err);
void refresh_token_end_turn(struct refresh_token *token);

/* Call this at the end of a run. It tries once more to write the file, and fails if the current
 * token would be lost. */
MUST_USE struct result refresh_token_keep(struct refresh_token *token, struct error *err);
