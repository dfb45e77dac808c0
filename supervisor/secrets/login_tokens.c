/* Keeps the tokens of logins among the leases, so that they are masked like any secret. */
#include "supervisor/secrets/store_private.h"

struct result secret_store_put_token(struct secret_store *store, const struct token_lease *token,
                                     const struct lease **out, struct error *err)
{
    struct lease *lease = leases_find(&store->leases, token->name);
    bool is_new = !lease;

    /* The whole placeholder tells masking which prefix of the value is public. */
    if (token->value || is_new)
        TRY(leases_put(&store->leases, token->name,
                       token->placeholder ? token->placeholder : token->marker,
                       span_of(token->value), &lease, err));
    if (is_new)
        TRY(lease_set_placeholder(lease, token->marker, err));
    lease->revoked = !token->is_usable;
    *out = lease;
    return RESULT_OK;
}
