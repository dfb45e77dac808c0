#include "supervisor/secrets/redaction.h"

#include "base/redaction.h"
#include "policy/binding.h"
#include "policy/key_shapes.h"
#include "vault/exposure.h"

static struct span mask_real_values(const void *context, struct span text, struct buffer *scratch)
{
    const struct supervisor *supervisor = context;
    struct span masked = exposure_mask(&supervisor->leases, text, scratch);

    if (!supervisor->undeclared_keys.first || scratch->failed)
        return masked;

    CLEANUP(buffer_free) struct buffer copy = {0};
    struct span other = exposure_mask(&supervisor->undeclared_keys, text, &copy);

    if (other.data == text.data && !copy.failed)
        return masked;
    if (masked.data == text.data)
        buffer_add(scratch, text);
    if ((scratch->failed |= copy.failed))
        return SPAN("");
    /* Both searched the original, since one value's mask could break up another value. */
    for (size_t i = 0; i < other.len; i++)
        if (other.data[i] == '*')
            scratch->data[i] = '*';
    return buffer_span(scratch);
}

static struct result keep_undeclared_keys(struct supervisor *supervisor, struct error *err)
{
    const char **declared = supervisor_secret_places(supervisor, SECRET_FROM_ENV);
    const char **names = NULL;

    TRY(catalogue_variables(&supervisor->arena, &names, err));
    texts_add(&supervisor->arena, &names, "AWS_SECRET_ACCESS_KEY");
    texts_add(&supervisor->arena, &names, AWS_SESSION_TOKEN);
    TEXTS_FOREACH (name, names) {
        struct span value = span_trim(span_of(getenv(name)));
        struct lease *lease;

        /* A dummy such as "localhost" would blot out ordinary words. */
        if (value.len < KEY_LEN_MIN || value.len > SECRET_LEN_MAX ||
            texts_contain(declared, span_of(name)))
            continue;

        /* A placeholder tells how much of a value is public, and here that is its only use. */
        const char *prefix =
            arena_printf(&supervisor->arena, "%.*s", SPAN_FORMAT(key_prefix(value)));

        TRY(leases_put(&supervisor->undeclared_keys, name, prefix, value, &lease, err));
    }
    return supervisor->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result supervisor_start_redaction(struct supervisor *supervisor, struct error *err)
{
    redaction_set(mask_real_values, supervisor);
    return keep_undeclared_keys(supervisor, err);
}
