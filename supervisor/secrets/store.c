/* Opens the secret store, answers questions about it, and makes the changes that users ask for. */
#include <time.h>

#include "base/clock.h"
#include "base/redaction.h"
#include "policy/binding.h"
#include "supervisor/secrets/store_private.h"
#include "vault/sources/source.h"

static void add_place(struct secret_store *store, const struct secret_place *place)
{
    if (place->location)
        texts_add(&store->arena, &store->places[place->source], place->location);
}

static void list_places(struct secret_store *store)
{
    const struct sandbox *sandbox = store->setup.sandbox;

    for (size_t i = 0; i < sandbox->secret_count; i++)
        add_place(store, &sandbox->secrets[i].from);
    for (const struct vault_entry *entry = store->setup.config->vault; entry; entry = entry->next) {
        add_place(store, &entry->credential);
        add_place(store, &entry->refresh_token);
    }
}

struct result secret_store_open(const struct secret_store_setup *setup, struct secret_store **out,
                                struct error *err)
{
    struct secret_store *store = *out = malloc(sizeof *store);

    if (!store)
        return error_no_memory(err);
    *store = (struct secret_store){.setup = *setup, .current = setup->sandbox};
    list_places(store);
    TRY(store_start_redaction(store, err));
    TRY(sources_lease_all(setup->sandbox, &store->leases, err));
    return store->arena.failed ? error_no_memory(err) : RESULT_OK;
}

void secret_store_free(struct secret_store *store)
{
    if (!store)
        return;
    redaction_set(NULL, NULL);
    leases_free(&store->leases);
    leases_free(&store->undeclared_keys);
    arena_free(&store->arena);
    free(store);
}

void secret_store_wipe_variables(const struct secret_store *store)
{
    TEXTS_FOREACH (name, store->places[SECRET_FROM_ENV]) {
        char *value = getenv(name);

        if (value)
            explicit_bzero(value, strlen(value));
    }
}

const struct leases *secret_store_leases(const struct secret_store *store)
{
    return &store->leases;
}

const struct leases *secret_store_undeclared_keys(const struct secret_store *store)
{
    return &store->undeclared_keys;
}

const struct secret_spec *secret_store_spec(const struct secret_store *store, const char *name)
{
    return sandbox_secret(store->current, name);
}

const char *const *secret_store_places(const struct secret_store *store, enum secret_source source)
{
    return store->places[source];
}

const char *const *secret_store_lent(const struct secret_store *store)
{
    return store->lent;
}

const char **store_find_lent(const struct secret_store *store, const char *name)
{
    for (const char **text = store->lent; text && *text; text++)
        if (span_is(span_bytes(*text, strcspn(*text, "@")), name))
            return text;
    return NULL;
}

bool secret_store_has(const struct secret_store *store, const char *name)
{
    return secret_store_spec(store, name) && leases_find(&store->leases, name);
}

enum secret_standing secret_store_standing(const struct secret_store *store, const char *name)
{
    const struct lease *lease = leases_find(&store->leases, name);

    if (store_find_lent(store, name))
        return lease && lease_is_lent(lease) ? STANDING_ON_LOAN : STANDING_UNDECLARED;
    if (!secret_store_spec(store, name))
        return STANDING_UNDECLARED;
    return lease ? STANDING_HAS_VALUE : STANDING_LACKS_VALUE;
}

const char *const *secret_store_added(const struct secret_store *store)
{
    return store->added;
}

void secret_store_follow(struct secret_store *store, const struct sandbox *sandbox)
{
    store->current = sandbox;
}

static void start_ttl(const struct secret_store *store, struct lease *lease)
{
    const struct secret_spec *spec = secret_store_spec(store, lease->name);

    lease->expires_ms = spec && spec->ttl_s ? clock_ms() + spec->ttl_s * 1000ULL : 0;
}

void secret_store_start_ttls(struct secret_store *store)
{
    for (struct lease *lease = store->leases.first; lease; lease = lease->next)
        start_ttl(store, lease);
}

struct result secret_store_derive_placeholders(struct secret_store *store, const char *seed,
                                               struct error *err)
{
    for (struct lease *lease = store->leases.first; lease; lease = lease->next) {
        CLEANUP(buffer_free) struct buffer placeholder = {0};
        const struct secret_spec *spec = secret_store_spec(store, lease->name);

        if (!spec || spec->placeholder)
            continue;
        derive_placeholder(spec, lease_value(lease), seed, &placeholder);
        if (!*buffer_text(&placeholder))
            return error_no_memory(err);
        TRY(lease_set_placeholder(lease, buffer_text(&placeholder), err));
    }
    return RESULT_OK;
}

struct result secret_store_restore(struct secret_store *store,
                                   const struct placeholder_store *stored, struct error *err)
{
    for (struct lease *lease = store->leases.first; lease; lease = lease->next) {
        const struct secret_spec *spec = secret_store_spec(store, lease->name);
        const char *placeholder = placeholder_store_get(stored, lease->name);

        if (!spec || !placeholder)
            continue;
        placeholder_store_restore_validity(stored, lease);
        if (!spec->placeholder)
            TRY(lease_set_placeholder(lease, placeholder, err));
    }
    return RESULT_OK;
}

void secret_store_save(const struct secret_store *store, struct placeholder_store *stored,
                       struct arena *arena)
{
    for (const struct lease *lease = store->leases.first; lease; lease = lease->next) {
        const struct secret_spec *spec = secret_store_spec(store, lease->name);

        /* A disk stores no revocation, so it needs nothing for a fixed placeholder. */
        if (spec && !(spec->placeholder && stored->format == PLACEHOLDERS_OF_DISK))
            placeholder_store_update(stored, arena, lease);
    }
}

static void report_with_ack(struct secret_store *store, const struct lease *lease,
                            struct reason how, struct gate_ack *ack)
{
    store->setup.hooks->changed(store->setup.context, lease, how, ack);
}

void store_report(struct secret_store *store, const struct lease *lease, struct reason how)
{
    report_with_ack(store, lease, how, NULL);
}

static struct result refuse_lent(const char *name, struct error *err)
{
    return error_usage(err,
                       "the secret '%s' is only lent, and each command keeps the value that it "
                       "was given; run 'keyweir exec --secret' again",
                       name);
}

struct result secret_store_add(struct secret_store *store, const char *name, struct span value,
                               struct error *err)
{
    const char **still_lent = NULL;
    struct lease *lease;

    TEXTS_FOREACH (text, store->lent)
        if (!span_is(span_bytes(text, strcspn(text, "@")), name))
            texts_add(&store->arena, &still_lent, text);
    store->lent = still_lent;
    TRY(source_lease(secret_store_spec(store, name), value, &store->leases, &lease, err));
    lease->revoked = false;
    lease->due_ms = 0; /* the secret's source is not asked */
    start_ttl(store, lease);
    if (!texts_contain(store->added, span_of(name)))
        texts_add(&store->arena, &store->added, arena_printf(&store->arena, "%s", name));
    store_report(store, lease, reason_of(REASON_SECRET_ADDED));
    return store->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result secret_store_set(struct secret_store *store, const char *name, struct span value,
                               struct gate_ack *ack, struct error *err)
{
    struct lease *lease = leases_find(&store->leases, name);

    if (store_find_lent(store, name) && lease_is_lent(lease))
        return refuse_lent(name, err);
    TRY(secret_line_clean(&value, name, "standard input", err));
    TRY(leases_put(&store->leases, name, lease->placeholder, value, &lease, err));
    lease->revoked = false;
    lease->due_ms = 0; /* the secret's source is not asked again */
    report_with_ack(store, lease, reason_of(REASON_SECRET_SET), ack);
    return RESULT_OK;
}

void secret_store_revoke(struct secret_store *store, const char *name, struct gate_ack *ack)
{
    struct lease *lease = leases_find(&store->leases, name);

    lease->revoked = true;
    report_with_ack(store, lease, reason_of(REASON_SECRET_REVOKED), ack);
}

struct result secret_store_renew(struct secret_store *store, const char *name, struct gate_ack *ack,
                                 struct error *err)
{
    struct lease *lease = leases_find(&store->leases, name);

    if (store_find_lent(store, name))
        return refuse_lent(name, err);
    if (lease->revoked)
        return error_usage(
            err, "the secret '%s' was revoked; 'keyweir secret set' gives it a new value", name);
    start_ttl(store, lease);
    report_with_ack(store, lease, reason_of(REASON_SECRET_RENEWED), ack);
    return RESULT_OK;
}

void secret_store_misused(struct secret_store *store, const char *name, enum misuse_action action)
{
    struct lease *lease = leases_find(&store->leases, name);
    struct error why;

    if (!lease)
        return;
    if (!lease->revoked) {
        lease->revoked = true;
        store_report(store, lease, reason_of(REASON_SECRET_REVOKED_FOR_MISUSE));
    }
    if (action == MISUSE_KILL) {
        error_set(&why, "the sandbox was killed: it used the secret %s outside its binding", name);
        store->setup.hooks->must_kill(store->setup.context, &why);
    }
}
