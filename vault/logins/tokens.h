/* One login's tokens, with their placeholders and what is known of their account. */
#pragma once

#include "base/nvlist.h"
#include "policy/login.h"

/* Starts every marker, so that a placeholder can be told from a real token. */
#define MARKER_TAG "KwLogin0"
#define MARKER_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

enum {
    /* Every placeholder ends in its token's marker. That is the placeholder of the token's lease,
     * and stays the same through refreshes and logins. */
    TOKEN_MARKER_LEN = 32,
    TOKEN_LEN_MAX = 8192,
    LOGIN_DETAIL_MAX = 1024,
};

/* What a login has besides its tokens. */
enum login_detail {
    DETAIL_ACCOUNT,      /* for the user */
    DETAIL_ORGANIZATION, /* likewise */
    DETAIL_ACCOUNT_ID,   /* for the agent's file */
    DETAIL_SCOPE,
    DETAIL_CLIENT_ID, /* which every refresh must repeat */
    DETAIL_COUNT,
};

/* The texts are borrowed. Those that the service did not give are NULL. */
struct login_tokens {
    const char *values[TOKEN_KIND_COUNT];
    const char *placeholders[TOKEN_KIND_COUNT];
    const char *details[DETAIL_COUNT];
    uint64_t obtained; /* these two are seconds since 1970 */
    uint64_t expires;  /* of the access token; 0 if unknown */
};

const char *login_detail_name(enum login_detail detail);

/* The account's name for the user; never NULL. */
const char *login_account(const struct login_tokens *tokens);

/* Whether there is an access token, each token is one printable word with a placeholder, and every
 * text is printable ASCII within its limit. */
bool login_tokens_are_valid(const struct login_tokens *tokens);
/* Whether the two come from one login, whatever refreshes lie between them. */
bool login_tokens_share_login(const struct login_tokens *a, const struct login_tokens *b);
/* The placeholder that refreshes do not change, and that no other login has. */
const char *login_tokens_identity(const struct login_tokens *tokens);

void login_tokens_encode(const struct login_tokens *tokens, struct buffer *out);
struct login_tokens login_tokens_decode(struct nv_reader *in);
