/* Checks a login's tokens, and carries them between the gate and the supervisor. */
#include "vault/logins/tokens.h"

#include "vault/lease.h"

static const uint64_t time_max = 1ULL << 37; /* in the year 6325, so milliseconds fit anywhere */

const char *login_detail_name(enum login_detail detail)
{
    static const char *const names[] = {[DETAIL_ACCOUNT] = "account",
                                        [DETAIL_ORGANIZATION] = "organization",
                                        [DETAIL_ACCOUNT_ID] = "account_id",
                                        [DETAIL_SCOPE] = "scope",
                                        [DETAIL_CLIENT_ID] = "client_id"};

    return names[detail];
}

const char *login_account(const struct login_tokens *tokens)
{
    return tokens->details[DETAIL_ACCOUNT] ? tokens->details[DETAIL_ACCOUNT] : "an unnamed account";
}

static bool is_printable(struct span text, char lowest, size_t len_min, size_t len_max)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < lowest || text.data[i] > '~')
            return false;
    return text.len >= len_min && text.len <= len_max;
}

bool login_tokens_are_valid(const struct login_tokens *tokens)
{
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        struct span value = span_of(tokens->values[kind]);
        struct span placeholder = span_of(tokens->placeholders[kind]);

        if ((tokens->values[kind] || tokens->placeholders[kind] || kind == TOKEN_ACCESS) &&
            !(is_printable(value, '!', SECRET_LEN_MIN, TOKEN_LEN_MAX) &&
              is_printable(placeholder, '!', TOKEN_MARKER_LEN, 2 * (size_t)TOKEN_LEN_MAX)))
            return false;
    }
    for (enum login_detail detail = 0; detail < DETAIL_COUNT; detail++)
        if (!is_printable(span_of(tokens->details[detail]), ' ', 0, LOGIN_DETAIL_MAX))
            return false;
    return tokens->obtained < time_max && tokens->expires < time_max;
}

const char *login_tokens_identity(const struct login_tokens *tokens)
{
    return tokens->placeholders[tokens->placeholders[TOKEN_REFRESH] ? TOKEN_REFRESH : TOKEN_ACCESS];
}

bool login_tokens_share_login(const struct login_tokens *a, const struct login_tokens *b)
{
    return span_equal(span_of(login_tokens_identity(a)), span_of(login_tokens_identity(b)));
}

void login_tokens_encode(const struct login_tokens *tokens, struct buffer *out)
{
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        size_t token = nv_begin(out, token_field(kind));

        nv_add_text(out, "value", tokens->values[kind]);
        nv_add_text(out, "placeholder", tokens->placeholders[kind]);
        nv_end(out, token);
    }
    for (enum login_detail detail = 0; detail < DETAIL_COUNT; detail++)
        nv_add_text(out, login_detail_name(detail), tokens->details[detail]);
    nv_add_number(out, "obtained", tokens->obtained);
    nv_add_number(out, "expires", tokens->expires);
}

struct login_tokens login_tokens_decode(struct nv_reader *in)
{
    struct login_tokens tokens = {.obtained = nv_number(in, "obtained", time_max),
                                  .expires = nv_number(in, "expires", time_max)};

    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        struct nv_reader token = nv_list(in, token_field(kind));

        tokens.values[kind] = nv_optional_text(&token, "value");
        tokens.placeholders[kind] = nv_optional_text(&token, "placeholder");
    }
    for (enum login_detail detail = 0; detail < DETAIL_COUNT; detail++)
        tokens.details[detail] = nv_optional_text(in, login_detail_name(detail));
    return tokens;
}
