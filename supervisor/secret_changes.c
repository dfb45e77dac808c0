/* Carries the secret store's changes to the identity folder, the audit log and the gate. */
#include "supervisor/supervisor_private.h"

static void on_changed(void *context, const struct lease *lease, struct reason how,
                       struct gate_ack *ack)
{
    struct supervisor *supervisor = context;
    struct error err;

    /* The first values come before the log is open. The gate gets them when it starts. */
    if (!supervisor->netd)
        return;
    /* A revocation must not be reported as done if a restart would undo it. */
    if (result_failed(identity_save(supervisor, &err)))
        supervisor_abort(supervisor, &err);
    netd_record(supervisor_netd(supervisor), &(struct audit_event){.kind = EVENT_SECRET,
                                                                   .reason = how,
                                                                   .secrets = {lease->name},
                                                                   .secret_count = 1});
    netd_send_lease(supervisor->netd, lease, ack);
}

static void on_refreshed(void *context, uint32_t request, const char *failure)
{
    netd_answer_refresh(supervisor_netd(context), request, failure);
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
