/* Changes to a running sandbox's secrets. */
#include "base/clock.h"
#include "policy/binding.h"
#include "supervisor/secrets/exposure.h"
#include "supervisor/supervisor.h"
#include "vault/exposure.h"

const struct secret_spec *supervisor_secret_spec(const struct supervisor *supervisor,
                                                 const char *name)
{
    for (size_t i = 0; i < supervisor->sandbox->secret_count; i++)
        if (strcmp(supervisor->sandbox->secrets[i].name, name) == 0)
            return &supervisor->sandbox->secrets[i];
    return NULL;
}

const char **supervisor_lent_secret(const struct supervisor *supervisor, struct span name)
{
    for (const char **text = supervisor->lent_secrets; text && *text; text++)
        if (span_equal(span_bytes(*text, strcspn(*text, "@")), name))
            return text;
    return NULL;
}

void secret_start_ttl(struct supervisor *supervisor, struct lease *lease)
{
    const struct secret_spec *spec = supervisor_secret_spec(supervisor, lease->name);

    lease->expires_ms = spec && spec->ttl_s ? clock_ms() + spec->ttl_s * 1000ULL : 0;
}

void secret_changed(struct supervisor *supervisor, const struct lease *lease, const char *how,
                    struct order *order)
{
    struct message message;
    struct error err;

    /* A revocation that a restart would undo must not pass for done. */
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

void secret_misused(struct supervisor *supervisor, const char *name)
{
    const struct binding *binding = policy_binding(supervisor->policy, name);
    struct lease *lease = leases_find(&supervisor->leases, name);
    struct error why;

    if (!binding || !lease || binding->on_misuse < MISUSE_REVOKE)
        return;
    if (!lease->revoked) {
        lease->revoked = true;
        secret_changed(supervisor, lease, "revoked, because it was misused", NULL);
    }
    if (binding->on_misuse == MISUSE_KILL) {
        error_set(&why, "the sandbox was killed: it used the secret %s outside its binding", name);
        supervisor_abort(supervisor, &why);
    }
}

static void add_place(struct supervisor *supervisor, const struct secret_place *place,
                      enum secret_source source, const char ***list)
{
    if (place->location && place->source == source)
        texts_add(&supervisor->arena, list, place->location);
}

const char **supervisor_secret_places(struct supervisor *supervisor, enum secret_source source)
{
    const char **list = NULL;

    for (size_t i = 0; i < supervisor->first.secret_count; i++)
        add_place(supervisor, &supervisor->first.secrets[i].from, source, &list);
    for (const struct vault_entry *entry = supervisor->config.vault; entry; entry = entry->next) {
        add_place(supervisor, &entry->credential, source, &list);
        add_place(supervisor, &entry->refresh_token, source, &list);
    }
    return list;
}

bool secret_stops_name(struct supervisor *supervisor, const char *name)
{
    CLEANUP(buffer_free) struct buffer reason = {0};
    struct audit_event finding = {.host = name};
    struct gravest found = {0};

    if (!exposure_search_name(&supervisor->leases, span_of(name), exposure_note_gravest, &found))
        return true;
    if (found.lease) {
        exposure_describe(found, &finding, &reason);
        audit_add(supervisor->log, &finding);
    }
    return found.is_stopped;
}
