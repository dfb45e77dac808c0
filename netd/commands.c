/* What a running sandbox can be asked. */
#include <time.h>

#include "base/clock.h"
#include "netd/control.h"
#include "netd/vm/tasks.h"
#include "policy/binding.h"
#include "vault/base64.h"
#include "vault/sources/source.h"

static json_t *describe_secrets(const struct netd *netd)
{
    json_t *list = json_array();

    for (const struct binding *binding = policy_bindings(netd->policy); binding;
         binding = binding->next) {
        const struct lease *lease = leases_find(&netd->leases, binding->name);

        if (!lease)
            continue;

        json_t *hosts = json_array();
        bool is_live = !lease_lapse(lease);

        for (const struct rule *host = binding->hosts.first; host; host = host->next)
            json_array_append_new(hosts, json_text(host->text));
        json_array_append_new(
            list,
            json_pack("{s:s, s:s, s:o, s:o*}", "name", binding->name, "state",
                      is_live                ? "live"
                      : lease->revoked       ? "revoked"
                      : lease_is_lent(lease) ? "lent"
                                             : "expired",
                      "hosts", hosts, "expires_in",
                      is_live && lease->expires_ms
                          ? json_integer((json_int_t)(lease->expires_ms - clock_ms() + 999) / 1000)
                          : NULL));
    }
    return list;
}

static struct result tell_status(struct caller *caller, const json_t *request, struct error *err)
{
    const struct netd *netd = caller->netd;
    uint32_t idle_s = netd->launch->link == &link_vm ? idle_timeout_of(netd) : 0;
    json_t *labels = json_object();
    char started[sizeof "2000-01-01T00:00:00Z"];

    (void)request, (void)err;
    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%SZ",
             gmtime_r(&netd->started, &(struct tm){0}));
    TEXTS_FOREACH (label, netd->launch->labels)
        json_object_setn_new(labels, label, strcspn(label, "="), json_text(strchr(label, '=') + 1));
    caller_answer(caller,
                  json_pack("{s:s, s:s, s:s, s:i, s:s, s:o*, s:o*, s:o, s:o, s:o*}", "id", netd->id,
                            "sandbox", netd->first.name, "link", netd->launch->link->name, "pid",
                            getpid(), "started", started, "file", json_text(netd->first.file),
                            "audit", json_text(audit_path(netd->log)), "labels", labels, "secrets",
                            describe_secrets(netd), "idle_timeout",
                            idle_s ? json_integer(idle_s) : NULL));
    return RESULT_OK;
}

static struct result stop(struct caller *caller, const json_t *request, struct error *err)
{
    (void)request, (void)err;
    caller->awaits_end = true;
    netd_stop(caller->netd);
    return RESULT_OK;
}

static struct result reload(struct caller *caller, const json_t *request, struct error *err)
{
    (void)request;
    TRY(netd_reload(caller->netd, &caller->warning, err));
    gate_order_policy(caller->netd, &caller->order);
    return RESULT_OK;
}

static struct result set_value(struct netd *netd, struct lease *lease, const char *encoded,
                               struct error *err)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};

    base64_decode(&bytes, span_of(encoded));

    struct span value = buffer_span(&bytes);

    TRY(secret_value_clean(&value, lease->name, "standard input", err));
    TRY(leases_put(&netd->leases, lease->name, lease->placeholder, value, &lease, err));
    lease->revoked = false;
    lease->due_ms = 0; /* its source no longer has a say */
    return RESULT_OK;
}

static struct result change_secret(struct caller *caller, const json_t *request, struct error *err)
{
    struct netd *netd = caller->netd;
    const char *action = json_string_value(json_object_get(request, "command"));
    const char *name = json_string_value(json_object_get(request, "name"));
    struct lease *lease =
        name && netd_secret_spec(netd, name) ? leases_find(&netd->leases, name) : NULL;
    const char *how = "renewed";

    if (!lease)
        return error_usage(err, "the sandbox has no such secret; 'keyweir secret ls %s' lists them",
                           netd->id);
    if (strcmp(action, "set") == 0) {
        TRY(set_value(netd, lease, json_string_value(json_object_get(request, "value")), err));
        how = "given a new value";
    } else if (strcmp(action, "revoke") == 0) {
        lease->revoked = true;
        how = "revoked";
    } else if (lease->revoked) {
        return error_usage(
            err, "the secret '%s' was revoked; 'keyweir secret set' gives it a new value", name);
    } else {
        secret_start_ttl(netd, lease);
    }
    secret_changed(netd, lease, how, &caller->order);
    return RESULT_OK;
}

struct result command_obey(struct caller *caller, const json_t *request, struct error *err)
{
    static const struct {
        const char *name;
        struct result (*run)(struct caller *caller, const json_t *request, struct error *err);
    } commands[] = {{"status", tell_status},   {"stop", stop},
                    {"reload", reload},        {"set", change_secret},
                    {"revoke", change_secret}, {"renew", change_secret},
                    {"exec", tasks_exec},      {"cp", tasks_copy}};
    struct span name = span_of(json_string_value(json_object_get(request, "command")));

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (span_is(name, commands[i].name))
            return commands[i].run(caller, request, err);
    return error_usage(err, "this sandbox's keyweir does not know that command");
}
