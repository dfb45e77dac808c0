/* CONTROL_STATUS: what a sandbox reports about itself. A lack of memory marks the arena. */
#include <time.h>

#include "base/clock.h"
#include "policy/binding.h"
#include "policy/login.h"
#include "supervisor/requests/handlers.h"

static struct control_secret describe_secret(const struct binding *binding,
                                             const struct lease *lease, struct arena *arena)
{
    struct control_secret secret = {.name = binding->name, .state = CONTROL_SECRET_LIVE};
    const char **hosts = NULL;

    for (const struct rule *host = binding->hosts.first; host; host = host->next)
        texts_add(arena, &hosts, host->text);
    secret.hosts = hosts;
    if (lease_lapse(lease))
        secret.state = lease->revoked         ? CONTROL_SECRET_REVOKED
                       : lease_is_lent(lease) ? CONTROL_SECRET_LENT
                                              : CONTROL_SECRET_EXPIRED;
    else if (lease->expires_ms)
        secret.expires_in_s = (lease->expires_ms - clock_ms() + 999) / 1000;
    return secret;
}

static void add_secrets(const struct supervisor *supervisor, struct control_status *status,
                        struct arena *arena)
{
    const struct binding *first = policy_bindings(supervisor_spec(supervisor)->policy);
    size_t count = 0;

    for (const struct binding *binding = first; binding; binding = binding->next)
        count++;

    struct control_secret *secrets = arena_alloc(arena, count * sizeof *secrets);

    for (const struct binding *binding = first; secrets && binding; binding = binding->next) {
        const struct lease *lease = leases_find(supervisor_leases(supervisor), binding->name);

        if (lease && login_of_token(lease->name).len == 0)
            secrets[status->secret_count++] = describe_secret(binding, lease, arena);
    }
    status->secrets = secrets;
}

static void add_labels(const char *const *labels, struct control_status *status,
                       struct arena *arena)
{
    struct control_pair *pairs = arena_alloc(arena, texts_count(labels) * sizeof *pairs);

    TEXTS_FOREACH (label, pairs ? labels : NULL)
        pairs[status->label_count++] = (struct control_pair){
            .name = arena_string(arena, span_bytes(label, strcspn(label, "="))),
            .value = strchr(label, '=') + 1};
    status->labels = pairs;
}

static struct control_event_count count_verdicts(const struct audit_counts *counts,
                                                 enum event_kind kind, struct arena *arena)
{
    const size_t slots = COUNT_OF(counts->events[kind]);
    struct control_verdict_count *verdicts = arena_alloc(arena, slots * sizeof *verdicts);
    struct control_event_count event = {.event = event_kind_text(kind), .verdicts = verdicts};

    for (size_t i = 0; verdicts && i < slots; i++)
        if (counts->events[kind][i])
            verdicts[event.verdict_count++] = (struct control_verdict_count){
                .verdict = i > VERDICT_OBSERVE ? "none" : verdict_text(i),
                .count = counts->events[kind][i]};
    return event;
}

static struct control_counts describe_counts(const struct audit_counts *counts, struct arena *arena)
{
    struct control_event_count *events = arena_alloc(arena, EVENT_KIND_LIMIT * sizeof *events);
    struct control_counts described = {
        .events = events, .bytes_sent = counts->sent, .bytes_received = counts->received};

    for (enum event_kind kind = EVENT_START; events && kind < EVENT_KIND_LIMIT; kind++) {
        struct control_event_count event = count_verdicts(counts, kind, arena);

        if (event.verdict_count)
            events[described.event_count++] = event;
    }
    return described;
}

static enum control_state state_of(const struct supervisor *supervisor)
{
    switch (supervisor_state(supervisor)) {
    case RUN_STARTING:
        return CONTROL_STATE_STARTING;
    case RUN_RUNNING:
    case RUN_ATTACHED:
        return CONTROL_STATE_RUNNING;
    case RUN_PAUSED:
        return CONTROL_STATE_PAUSED;
    case RUN_STOPPING:
    case RUN_KILLING:
    case RUN_DRAINING:
    case RUN_ABORTING:
    case RUN_ABORT_DRAINING:
    case RUN_ABORTED:
    case RUN_STATE_COUNT:
        break;
    }
    return CONTROL_STATE_ENDING;
}

struct result handle_status(struct supervisor *supervisor, struct control_caller *caller,
                            struct control_request *request, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct audit_counts counts = netd_counts(supervisor_netd(supervisor));
    const struct spec *spec = supervisor_spec(supervisor);
    const time_t start_time = supervisor_start_time(supervisor);
    char started[sizeof "2000-01-01T00:00:00Z"];
    union control_reply reply = {.status = {
                                     .id = spec->id,
                                     .sandbox = spec->sandbox->name,
                                     .state = state_of(supervisor),
                                     .pid = (uint32_t)getpid(),
                                     .started = started,
                                     .file = spec_file(spec),
                                     .audit = netd_log_path(supervisor_netd(supervisor)),
                                     .revision = spec->revision,
                                     .counts = describe_counts(&counts, &arena),
                                 }};

    (void)request;
    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&start_time, &(struct tm){0}));
    add_labels(spec->labels, &reply.status, &arena);
    supervisor_describe_mode(supervisor, &reply.status);
    add_secrets(supervisor, &reply.status, &arena);
    ports_describe(supervisor, &reply.status, &arena);
    if (arena.failed)
        return error_no_memory(err);
    caller_reply(caller, &reply);
    return RESULT_OK;
}
