/* Masks real values in the records and messages of this process. */
#include "base/redaction.h"
#include "policy/binding.h"
#include "policy/files/catalogue.h"
#include "policy/files/key_shapes.h"
#include "supervisor/secrets/store_private.h"
#include "vault/redaction.h"

static struct span mask_real_values(const void *context, struct span text, struct buffer *scratch)
{
    const struct secret_store *store = context;

    return redaction_mask(&store->leases, &store->undeclared_keys, text, scratch);
}

static struct result keep_undeclared_keys(struct secret_store *store, struct error *err)
{
    const char **declared = store->places[SECRET_FROM_ENV];
    const char **names = NULL;

    TRY(catalogue_variables(&store->arena, &names, err));
    texts_add(&store->arena, &names, "AWS_SECRET_ACCESS_KEY");
    texts_add(&store->arena, &names, AWS_SESSION_TOKEN);
    TEXTS_FOREACH (name, names) {
        struct span value = span_trim(span_of(getenv(name)));
        struct lease *lease;

        /* A short dummy value such as "localhost" would mask ordinary words. */
        if (value.len < KEY_LEN_MIN || value.len > SECRET_LEN_MAX ||
            texts_contain(declared, span_of(name)))
            continue;

        /* A placeholder tells how much of a value is public, and here that is its only use. */
        const char *prefix = arena_printf(&store->arena, "%.*s", SPAN_FORMAT(key_prefix(value)));

        TRY(leases_put(&store->undeclared_keys, name, prefix, value, &lease, err));
    }
    return store->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result store_start_redaction(struct secret_store *store, struct error *err)
{
    redaction_set(mask_real_values, store);
    return keep_undeclared_keys(store, err);
}
