#include "supervisor/secrets/loans.h"

#include "base/text.h"
#include "policy/binding.h"
#include "policy/files/values.h"
#include "supervisor/environment.h"
#include "vault/sources/source.h"

/* Has the policy bind it, as `run --secret` would have, so the host's ceiling applies. */
static struct result bind_secret(struct supervisor *supervisor, const char *name,
                                 const char *wanted, struct error *err)
{
    const struct lease *lease = leases_find(&supervisor->leases, name);
    const char **entry = supervisor_lent_secret(supervisor, span_of(name));
    const char *before = entry ? *entry : NULL;

    if (span_is(span_of(before), wanted))
        return RESULT_OK;
    if (lease && lease_is_lent(lease))
        return error_usage(err, "a running command has %s for other hosts; wait for it to end",
                           name);
    if (!entry)
        texts_add(&supervisor->arena, &supervisor->lent_secrets,
                  arena_printf(&supervisor->arena, "%s", name));
    if (!(entry = supervisor_lent_secret(supervisor, span_of(name))))
        return error_no_memory(err);
    *entry = arena_printf(&supervisor->arena, "%s", wanted);

    struct result bound = supervisor_rebind(supervisor, err);

    if (result_failed(bound))
        *entry = before; /* a new one is the last */
    return bound;
}

static struct result add_secret(struct supervisor *supervisor, const char *name, const char *wanted,
                                struct span value, struct error *err)
{
    struct lease *lease;

    if (value.len == 0 && supervisor->launch->request.tenant)
        return error_usage(err, "the sandbox was not made with the secret '%s'", name);
    if (value.len == 0)
        return error_usage(err,
                           "secret '%s': the sandbox does not have it, and the variable %s is not "
                           "set; export it with the real key, then run the command",
                           name, name);
    TRY(secret_value_clean(&value, name, "its variable", err));
    TRY(bind_secret(supervisor, name, wanted, err));
    TRY(source_lease(supervisor_secret_spec(supervisor, name), value, &supervisor->leases, &lease,
                     err));
    lease->expires_ms = 1; /* only its loans work */
    return RESULT_OK;
}

static struct result find_lease(struct supervisor *supervisor, const char *name, const char *wanted,
                                struct span value, struct lease **lease, struct error *err)
{
    /* What stands here may be the key itself, so it is not repeated. */
    if (!is_variable_name(name))
        return error_usage(err, "--secret takes the name of a variable, such as OPENAI_API_KEY");
    if (!supervisor_secret_spec(supervisor, name) ||
        supervisor_lent_secret(supervisor, span_of(name)))
        TRY(add_secret(supervisor, name, wanted, value, err));
    else if (strchr(wanted, '@'))
        return error_usage(err, "the sandbox has %s already, with its hosts; write --secret %s",
                           name, name);

    const struct binding *binding = policy_binding(supervisor->policy, name);

    *lease = leases_find(&supervisor->leases, name);
    if (!*lease || (*lease)->revoked)
        return error_usage(
            err, "the secret '%s' has no value, or was revoked; see 'keyweir secret'", name);
    if (binding->aws_services || strcmp(name, AWS_KEY_ID) == 0)
        return error_usage(err,
                           "a key that signs cannot be lent to one command; leave out --secret");
    return RESULT_OK;
}

struct result loan_begin(struct supervisor *supervisor, const char *wanted, struct span value,
                         struct arena *arena, struct loan *loan, const char ***env,
                         struct error *err)
{
    CLEANUP(buffer_free) struct buffer placeholder = {0};
    const char *name = arena_printf(arena, "%.*s", (int)strcspn(wanted, "@"), wanted);
    struct lease *lease = NULL;

    TRY(find_lease(supervisor, name, wanted, value, &lease, err));

    const struct secret_spec *spec = supervisor_secret_spec(supervisor, name);
    /* A secret that the sandbox lacks has a value from each caller. */
    bool has_own_value = supervisor_lent_secret(supervisor, span_of(name));
    struct span standing = span_of(lease->placeholder);
    struct span shape = has_own_value ? lease_value_for(lease, standing) : standing;

    make_placeholder(spec, span_first(shape, LOAN_LEN_MAX), &placeholder);
    loan->placeholder = arena_printf(arena, "%s", buffer_text(&placeholder));
    if (!*loan->placeholder || result_failed(lease_lend(lease, loan->placeholder, has_own_value)))
        return error_no_memory(err);
    loan->lease = lease;
    loan->offered = span_trim(value).len >= SECRET_LEN_MIN ? span_trim(value) : SPAN("");
    environment_add_secret(supervisor, spec, loan->placeholder, arena, env);
    secret_changed(supervisor, lease, "lent to one command", NULL);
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

void loans_conceal(const struct supervisor *supervisor, const struct loan *loans, size_t count,
                   struct span text, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer current = {0};

    buffer_add(&current, text);
    for (const struct loan *loan = loans; loan < loans + count; loan++) {
        struct span placeholder = span_of(loan->placeholder);

        conceal(&current, loan->offered, placeholder);
        conceal(&current, lease_value_for(loan->lease, placeholder), placeholder);
    }
    out->failed |= current.failed;
    leases_conceal(&supervisor->leases, buffer_span(&current), out);
}

void loan_end(struct supervisor *supervisor, struct loan *loan)
{
    struct lease *lease = MOVE(loan->lease);

    if (!lease)
        return;
    lease_end_loan(lease, loan->placeholder);
    secret_changed(supervisor, lease, "its loan has ended with its command", NULL);
}
