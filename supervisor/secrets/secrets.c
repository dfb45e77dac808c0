/* Changes to a running sandbox's secrets. */
#include "base/clock.h"
#include "policy/binding.h"
#include "supervisor/netd.h"
#include "supervisor/secrets/exposure.h"
#include "vault/exposure.h"

const struct secret_spec *netd_secret_spec(const struct netd *netd, const char *name)
{
    for (size_t i = 0; i < netd->sandbox->secret_count; i++)
        if (strcmp(netd->sandbox->secrets[i].name, name) == 0)
            return &netd->sandbox->secrets[i];
    return NULL;
}

const char **netd_lent_secret(const struct netd *netd, struct span name)
{
    for (const char **text = netd->lent_secrets; text && *text; text++)
        if (span_equal(span_bytes(*text, strcspn(*text, "@")), name))
            return text;
    return NULL;
}

void secret_start_ttl(struct netd *netd, struct lease *lease)
{
    const struct secret_spec *spec = netd_secret_spec(netd, lease->name);

    lease->expires_ms = spec && spec->ttl_s ? clock_ms() + spec->ttl_s * 1000ULL : 0;
}

void secret_changed(struct netd *netd, const struct lease *lease, const char *how,
                    struct order *order)
{
    struct message message;
    struct error err;

    /* A revocation that a restart would undo must not pass for done. */
    if (result_failed(memento_save(netd, &err)))
        netd_abort(netd, &err);
    audit_add(netd->log, &(struct audit_event){.kind = EVENT_SECRET,
                                               .reason = how,
                                               .secrets = {lease->name},
                                               .secret_count = 1});
    if (!netd_flush(netd) || !lease_message(lease, 0, &message))
        return;
    if (order)
        gate_order(netd, message, order);
    else
        gate_send(netd, &message);
}

void secret_misused(struct netd *netd, const char *name)
{
    const struct binding *binding = policy_binding(netd->policy, name);
    struct lease *lease = leases_find(&netd->leases, name);
    struct error why;

    if (!binding || !lease || binding->on_misuse < MISUSE_REVOKE)
        return;
    if (!lease->revoked) {
        lease->revoked = true;
        secret_changed(netd, lease, "revoked, because it was misused", NULL);
    }
    if (binding->on_misuse == MISUSE_KILL) {
        error_set(&why, "the sandbox was killed: it used the secret %s outside its binding", name);
        netd_abort(netd, &why);
    }
}

static void add_place(struct netd *netd, const struct secret_place *place,
                      enum secret_source source, const char ***list)
{
    if (place->location && place->source == source)
        texts_add(&netd->arena, list, place->location);
}

const char **netd_secret_places(struct netd *netd, enum secret_source source)
{
    const char **list = NULL;

    for (size_t i = 0; i < netd->first.secret_count; i++)
        add_place(netd, &netd->first.secrets[i].from, source, &list);
    for (const struct vault_entry *entry = netd->config.vault; entry; entry = entry->next) {
        add_place(netd, &entry->credential, source, &list);
        add_place(netd, &entry->refresh_token, source, &list);
    }
    return list;
}

bool secret_stops_name(struct netd *netd, const char *name)
{
    CLEANUP(buffer_free) struct buffer reason = {0};
    struct audit_event finding = {.host = name};
    struct gravest found = {0};

    if (!exposure_search_name(&netd->leases, span_of(name), exposure_note_gravest, &found))
        return true;
    if (found.lease) {
        exposure_describe(found, &finding, &reason);
        audit_add(netd->log, &finding);
    }
    return found.is_stopped;
}
