/* What a sandbox tells of itself. */
#include <time.h>

#include "base/clock.h"
#include "policy/binding.h"
#include "supervisor/control.h"
#include "supervisor/modes/run/tasks.h"

static json_t *describe_secrets(const struct supervisor *supervisor)
{
    json_t *list = json_array();

    for (const struct binding *binding = policy_bindings(supervisor_spec(supervisor)->policy);
         binding; binding = binding->next) {
        const struct lease *lease = leases_find(supervisor_leases(supervisor), binding->name);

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

static json_t *describe_counts(const struct audit_counts *counts)
{
    json_t *events = json_object();

    for (enum event_kind kind = EVENT_START; kind < EVENT_KIND_LIMIT; kind++) {
        json_auto_t *verdicts = json_object();

        for (size_t i = 0; i < COUNT_OF(counts->events[kind]); i++)
            if (counts->events[kind][i])
                json_object_set_new(verdicts, i > VERDICT_OBSERVE ? "none" : verdict_text(i),
                                    json_integer((json_int_t)counts->events[kind][i]));
        if (json_object_size(verdicts))
            json_object_set(events, event_kind_text(kind), verdicts);
    }
    return json_pack("{s:o, s:I, s:I}", "events", events, "sent", (json_int_t)counts->sent,
                     "received", (json_int_t)counts->received);
}

json_t *supervisor_status(const struct supervisor *supervisor)
{
    uint32_t idle_s =
        supervisor_spec(supervisor)->launch->mode == &mode_run ? idle_timeout_of(supervisor) : 0;
    bool has_begun = supervisor->attachment || supervisor->sandbox_pid;
    json_t *labels = json_object();
    char started[sizeof "2000-01-01T00:00:00Z"];

    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%SZ",
             gmtime_r(&supervisor->started, &(struct tm){0}));
    TEXTS_FOREACH (label, supervisor_spec(supervisor)->launch->labels)
        json_object_setn_new(labels, label, strcspn(label, "="), json_text(strchr(label, '=') + 1));
    return json_pack("{s:s, s:s, s:s, s:s, s:i, s:s, s:o*, s:o*, s:o, s:o, s:o*, s:O*, s:i, s:o}",
                     "id", supervisor_spec(supervisor)->id, "sandbox",
                     supervisor_spec(supervisor)->sandbox->name, "state",
                     supervisor->ending || supervisor->stop_stage ? "ending"
                     : has_begun                                  ? "running"
                                                                  : "starting",
                     "link", supervisor_spec(supervisor)->launch->mode->name, "pid", getpid(),
                     "started", started, "file",
                     json_text(supervisor_spec(supervisor)->sandbox->file), "audit",
                     json_text(audit_path(supervisor->log)), "labels", labels, "secrets",
                     describe_secrets(supervisor), "idle_timeout",
                     idle_s ? json_integer(idle_s) : NULL, "attachment", supervisor->attachment,
                     "revision", (int)supervisor_spec(supervisor)->revision, "counts",
                     describe_counts(audit_counts(supervisor->log)));
}
