/* Lends secrets to single commands, and binds those that the sandbox was not started with. */
#include "supervisor/secrets/loans.h"

#include "base/text.h"
#include "policy/binding.h"
#include "policy/files/values.h"
#include "supervisor/secrets/store_private.h"
#include "vault/sources/source.h"

/* Adds the secret to the policy as `run --secret` would, so that the host's ceiling applies. */
static struct result bind_secret(struct secret_store *store, const char *name, const char *wanted,
                                 struct error *err)
{
    const struct lease *lease = leases_find(&store->leases, name);
    const char **entry = store_find_lent(store, name);
    const char *before = entry ? *entry : NULL;

    if (span_is(span_of(before), wanted))
        return RESULT_OK;
    if (lease && lease_is_lent(lease))
        return error_usage(err, "a running command has %s for other hosts; wait for it to end",
                           name);
    if (!entry)
        texts_add(&store->arena, &store->lent, arena_printf(&store->arena, "%s", name));
    if (!(entry = store_find_lent(store, name)))
        return error_no_memory(err);
    *entry = arena_printf(&store->arena, "%s", wanted);

    struct result bound = store->setup.hooks->rebind(store->setup.context, err);

    if (result_failed(bound))
        *entry = before; /* for a new entry this is NULL, which ends the list */
    return bound;
}

static struct result add_secret(struct secret_store *store, const char *name, const char *wanted,
                                struct span value, struct error *err)
{
    struct lease *lease;

    if (value.len == 0 && store->setup.is_for_tenant)
        return error_usage(err, "the sandbox was not made with the secret '%s'", name);
    if (value.len == 0)
        return error_usage(err,
                           "secret '%s': the sandbox does not have it, and the variable %s is not "
                           "set; export it with the real key, then run the command",
                           name, name);
    TRY(secret_value_clean(&value, name, "its variable", err));
    TRY(bind_secret(store, name, wanted, err));
    TRY(source_lease(secret_store_spec(store, name), value, &store->leases, &lease, err));
    lease->expires_ms = LEASE_EXPIRED_MS; /* only its loans work */
    return RESULT_OK;
}

static struct result find_lease(struct secret_store *store, const char *name, const char *wanted,
                                struct span value, struct lease **lease, struct error *err)
{
    /* The user may have typed the key itself, so the error does not repeat the text. */
    if (!is_variable_name(name))
        return error_usage(err, "--secret takes the name of a variable, such as OPENAI_API_KEY");
    if (!secret_store_spec(store, name) || store_find_lent(store, name))
        TRY(add_secret(store, name, wanted, value, err));
    else if (strchr(wanted, '@'))
        return error_usage(err, "the sandbox has %s already, with its hosts; write --secret %s",
                           name, name);

    const struct binding *binding = policy_binding(store->current->policy, name);

    *lease = leases_find(&store->leases, name);
    if (!*lease || (*lease)->revoked)
        return error_usage(
            err, "the secret '%s' has no value, or was revoked; see 'keyweir secret'", name);
    if (binding->aws_services || strcmp(name, AWS_KEY_ID) == 0)
        return error_usage(err,
                           "a key that signs cannot be lent to one command; leave out --secret");
    return RESULT_OK;
}

struct result loan_begin(struct secret_store *store, const char *wanted, struct span value,
                         struct arena *arena, struct loan *loan, struct error *err)
{
    CLEANUP(buffer_free) struct buffer placeholder = {0};
    const char *name = arena_printf(arena, "%.*s", (int)strcspn(wanted, "@"), wanted);
    struct lease *lease = NULL;

    TRY(find_lease(store, name, wanted, value, &lease, err));

    const struct secret_spec *spec = secret_store_spec(store, name);
    /* A secret that the sandbox lacks has a value from each caller. */
    bool has_own_value = store_find_lent(store, name);
    struct span standing = span_of(lease->placeholder);
    struct span shape = has_own_value ? lease_value_for(lease, standing) : standing;

    make_placeholder(spec, span_first(shape, LOAN_LEN_MAX), &placeholder);
    loan->placeholder = arena_printf(arena, "%s", buffer_text(&placeholder));
    if (!*loan->placeholder ||
        result_failed(lease_lend(lease, loan->placeholder,
                                 has_own_value ? LOAN_KEEPS_VALUE : LOAN_FOLLOWS_LEASE)))
        return error_no_memory(err);
    loan->name = lease->name;
    loan->offered = span_trim(value).len >= SECRET_LEN_MIN ? span_trim(value) : SPAN("");
    store_report(store, lease, reason_of(REASON_SECRET_LENT));
    return RESULT_OK;
}

static void conceal(struct buffer *text, struct span value, struct span placeholder)
{
    if (value.len == 0)
        return;

    struct buffer next = {.failed = text->failed};

    replace_all(&next, buffer_span(text), value, placeholder);
    buffer_free(text);
    *text = next;
}

void loans_conceal(const struct secret_store *store, const struct loan *loans, size_t count,
                   struct span text, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer current = {0};

    buffer_add(&current, text);
    for (const struct loan *loan = loans; loan < loans + count; loan++) {
        const struct lease *lease = leases_find(&store->leases, loan->name);
        struct span placeholder = span_of(loan->placeholder);

        conceal(&current, loan->offered, placeholder);
        conceal(&current, lease_value_for(lease, placeholder), placeholder);
    }
    out->failed |= current.failed;
    leases_conceal(&store->leases, buffer_span(&current), out);
}

void loan_end(struct secret_store *store, struct loan *loan)
{
    if (!loan->name)
        return;

    struct lease *lease = leases_find(&store->leases, MOVE(loan->name));

    lease_end_loan(lease, loan->placeholder);
    store_report(store, lease, reason_of(REASON_SECRET_RETURNED));
}
