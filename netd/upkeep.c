/* Once a second, mends what can break with no event to tell of it. */
#include "supervisor/supervisor.h"

/* A sidecar's sandbox is open without it; any other is only cut off. */
static void report_removal(struct supervisor *supervisor)
{
    bool was_open = supervisor->ruleset.redirects;
    const char *what = was_open ? "something removed the packet filter; until keyweir put it back, "
                                  "traffic may have passed unfiltered and unrecorded"
                                : "something removed the packet filter; until keyweir put it back, "
                                  "nothing passed";

    console_notice(supervisor->console, what);
    audit_add(supervisor->log, &(struct audit_event){.kind = EVENT_FINDING,
                                                     .finding = "filter_removed",
                                                     .severity = was_open ? "high" : "medium",
                                                     .reason = what});
}

static struct result mend_ruleset(struct supervisor *supervisor, struct error *err)
{
    struct ruleset *ruleset = &supervisor->ruleset;

    if (!ruleset_exists(ruleset)) {
        report_removal(supervisor);
        return ruleset_create(ruleset, supervisor->policy, &supervisor->stand_ins, err);
    }
    return ruleset->is_incomplete
               ? ruleset_replace(ruleset, supervisor->policy, &supervisor->stand_ins, err)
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
