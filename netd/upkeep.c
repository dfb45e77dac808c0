/* Once a second, mends what can break with no event to tell of it. */
#include "supervisor/supervisor.h"

/* A sidecar's sandbox is open without it; any other is only cut off. */
static void report_removal(struct supervisor *supervisor)
{
    bool was_open = supervisor->ruleset.redirects;
    struct reason what =
        reason_of(was_open ? REASON_FILTER_REMOVED_OPEN : REASON_FILTER_REMOVED_CLOSED);

    console_notice(supervisor->console, reason_text(what).text);
    audit_add(supervisor->log,
              &(struct audit_event){.kind = EVENT_FINDING,
                                    .finding = FINDING_FILTER_REMOVED,
                                    .severity = was_open ? SEVERITY_HIGH : SEVERITY_MEDIUM,
                                    .reason = what});
}

static struct result mend_ruleset(struct supervisor *supervisor, struct error *err)
{
    struct ruleset *ruleset = &supervisor->ruleset;

    if (!ruleset_exists(ruleset)) {
        report_removal(supervisor);
        return ruleset_create(ruleset, supervisor->spec->policy, &supervisor->stand_ins, err);
    }
    return ruleset->is_incomplete
               ? ruleset_replace(ruleset, supervisor->spec->policy, &supervisor->stand_ins, err)
               : RESULT_OK;
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    struct supervisor *supervisor = context;
    struct error err;

    (void)fd, (void)what;
    if (result_failed(mend_ruleset(supervisor, &err)))
        console_notice(supervisor->console, err.text);
    shipping_revive(&supervisor->shipping);
}

struct result upkeep_start(struct supervisor *supervisor, struct error *err)
{
    supervisor->upkeep = event_new(supervisor->loop, -1, EV_PERSIST, on_due, supervisor);
    return supervisor->upkeep && event_add(supervisor->upkeep, &(struct timeval){.tv_sec = 1}) == 0
               ? RESULT_OK
               : error_no_memory(err);
}
