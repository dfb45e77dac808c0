/* The values that come with a controller's overlay. No Sandboxfile declares them. */
#include "control/controller.h"
#include "policy/binding.h"
#include "supervisor/secrets/store_private.h"

enum {
    /* A lease outlives its binding, so that its value is still masked. */
    LEASES_MAX = 1024
};

/* Leases that have a new value, of which the gate has not been told. */
struct replaced_leases {
    struct lease *leases[BINDINGS_MAX];
    size_t count;
};

static size_t count_leases(const struct leases *leases)
{
    size_t count = 0;

    for (const struct lease *lease = leases->first; lease; lease = lease->next)
        count++;
    return count;
}

static bool has_value(const struct lease *lease, struct span value)
{
    struct message message;

    return lease_message(lease, 0, &message) &&
           span_equal(forms_next(&(struct cursor){.rest = message.lease.forms}).text, value);
}

static struct result put_value(struct secret_store *store,
                               const struct control_overlay_secret *secret,
                               struct replaced_leases *replaced, struct error *err)
{
    if (!secret->name || !secret->placeholder || secret_store_spec(store, secret->name))
        return error_set(err, "an overlay's secret needs a placeholder, and a name of its own");

    struct lease *lease = leases_find(&store->leases, secret->name);
    bool is_new = !lease;

    if (!is_new && has_value(lease, secret->value))
        return RESULT_OK;
    if (is_new && count_leases(&store->leases) >= LEASES_MAX)
        return error_usage(err, "this sidecar has held %d different bindings; restart it for more",
                           LEASES_MAX);
    TRY(leases_put(&store->leases, secret->name, secret->placeholder, secret->value, &lease, err));
    /* A new lease needs no undoing, because the gate cannot use it until it has the binding. */
    if (is_new)
        store_report(store, lease, reason_of(REASON_SECRET_STORED));
    else
        replaced->leases[replaced->count++] = lease;
    return RESULT_OK;
}

struct result secret_store_put_overlay(struct secret_store *store,
                                       const struct control_overlay *overlay, struct error *err)
{
    struct replaced_leases replaced = {0};

    if (overlay->secret_count > COUNT_OF(replaced.leases))
        return error_usage(err, "an overlay has at most %d secrets", BINDINGS_MAX);
    for (size_t i = 0; i < overlay->secret_count; i++) {
        if (!result_failed(put_value(store, &overlay->secrets[i], &replaced, err)))
            continue;
        while (replaced.count)
            lease_restore_previous_value(replaced.leases[--replaced.count]);
        return RESULT_FAILED;
    }
    for (size_t i = 0; i < replaced.count; i++)
        store_report(store, replaced.leases[i], reason_of(REASON_SECRET_STORED));
    return RESULT_OK;
}
