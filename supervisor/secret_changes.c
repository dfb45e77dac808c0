/* Carries the secret store's changes to the identity folder, the audit log and the gate. */
#include "supervisor/supervisor.h"
#include "vault/exposure.h"

static void on_changed(void *context, const struct lease *lease, struct reason how,
                       struct order *order)
{
    struct supervisor *supervisor = context;
    struct message message;
    struct error err;

    /* The first values come before the log is open. The gate gets them when it starts. */
    if (!supervisor->log)
        return;
    /* A revocation must not be reported as done if a restart would undo it. */
    if (result_failed(identity_save(supervisor, &err)))
        supervisor_abort(supervisor, &err);
    audit_add(supervisor->log, &(struct audit_event){.kind = EVENT_SECRET,
                                                     .reason = how,
                                                     .secrets = {lease->name},
                                                     .secret_count = 1});
    if (!supervisor_flush(supervisor) || !lease_message(lease, 0, &message))
        return;
    if (order)
        gate_order(supervisor, message, order);
    else
        gate_send(supervisor, &message);
}

static void on_refreshed(void *context, uint32_t request, const char *failure)
{
    gate_send(context,
              &(struct message){.type = MESSAGE_REFRESHED, .id = request, .refreshed = failure});
}

static struct result on_rebind(void *context, struct error *err)
{
    return supervisor_rebind(context, err);
}

static void on_must_kill(void *context, const struct error *why)
{
    supervisor_abort(context, why);
}

struct result supervisor_open_secrets(struct supervisor *supervisor, struct error *err)
{
    static const struct secret_store_hooks hooks = {.changed = on_changed,
                                                    .refreshed = on_refreshed,
                                                    .rebind = on_rebind,
                                                    .must_kill = on_must_kill};
    const struct secret_store_setup setup = {.sandbox = supervisor->spec->sandbox,
                                             .config = supervisor->spec->config,
                                             .is_for_tenant = supervisor->launch->request.tenant,
                                             .hooks = &hooks,
                                             .context = supervisor};

    return secret_store_open(&setup, &supervisor->secrets, err);
}

struct secret_store *supervisor_secrets(const struct supervisor *supervisor)
{
    return supervisor->secrets;
}

const struct leases *supervisor_leases(const struct supervisor *supervisor)
{
    return secret_store_leases(supervisor->secrets);
}

bool secret_stops_name(struct supervisor *supervisor, const char *name)
{
    struct audit_event finding = {.host = name};
    struct gravest found = {0};

    if (!exposure_search_name(supervisor_leases(supervisor), span_of(name), exposure_note_gravest,
                              &found))
        return true;
    if (found.lease) {
        exposure_describe(found, &finding);
        audit_add(supervisor->log, &finding);
    }
    return found.is_stopped;
}
