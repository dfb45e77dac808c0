/* Once a second, puts the packet filter back if something has removed it, or a change has failed.
 */
#include "netd/broker.h"

/* A sidecar's sandbox is open without it; any other is only cut off. */
static void report_removal(struct broker *broker)
{
    bool was_open = broker->ruleset.shares_namespace;
    struct reason what =
        reason_of(was_open ? REASON_FILTER_REMOVED_OPEN : REASON_FILTER_REMOVED_CLOSED);

    tell_user(broker, reason_text(what).text);
    audit_add(broker->log,
              &(struct audit_event){.kind = EVENT_FINDING,
                                    .finding = FINDING_FILTER_REMOVED,
                                    .severity = was_open ? SEVERITY_HIGH : SEVERITY_MEDIUM,
                                    .reason = what});
}

static struct result mend_ruleset(struct broker *broker, struct error *err)
{
    struct ruleset *ruleset = &broker->ruleset;

    if (!ruleset_exists(ruleset)) {
        report_removal(broker);
        return ruleset_create(ruleset, broker->policy, &broker->stand_ins, err);
    }
    return ruleset->is_incomplete
               ? ruleset_replace(ruleset, broker->policy, &broker->stand_ins, err)
               : RESULT_OK;
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    struct broker *broker = context;
    struct error err;

    (void)fd, (void)what;
    if (result_failed(mend_ruleset(broker, &err)))
        tell_user(broker, err.text);
}

struct result upkeep_start(struct broker *broker, struct error *err)
{
    struct event *due = event_new(broker->loop, -1, EV_PERSIST, on_due, broker);

    return due && event_add(due, &(struct timeval){.tv_sec = 1}) == 0 ? RESULT_OK
                                                                      : error_no_memory(err);
}
