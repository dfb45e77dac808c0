/* Once a second, mends what can break with no event to tell of it. */
#include "supervisor/netd.h"

/* A sidecar's sandbox is open without it; any other is only cut off. */
static void report_removal(struct netd *netd)
{
    bool was_open = netd->ruleset.redirects;
    const char *what = was_open ? "something removed the packet filter; until keyweir put it back, "
                                  "traffic may have passed unfiltered and unrecorded"
                                : "something removed the packet filter; until keyweir put it back, "
                                  "nothing passed";

    console_notice(netd->console, what);
    audit_add(netd->log, &(struct audit_event){.kind = EVENT_FINDING,
                                               .finding = "filter_removed",
                                               .severity = was_open ? "high" : "medium",
                                               .reason = what});
}

static struct result mend_ruleset(struct netd *netd, struct error *err)
{
    struct ruleset *ruleset = &netd->ruleset;

    if (!ruleset_exists(ruleset)) {
        report_removal(netd);
        return ruleset_create(ruleset, netd->policy, &netd->stand_ins, err);
    }
    return ruleset->is_incomplete ? ruleset_replace(ruleset, netd->policy, &netd->stand_ins, err)
                                  : RESULT_OK;
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    struct netd *netd = context;
    struct error err;

    (void)fd, (void)what;
    if (result_failed(mend_ruleset(netd, &err)))
        console_notice(netd->console, err.text);
    shipping_revive(&netd->shipping);
}

struct result upkeep_start(struct netd *netd, struct error *err)
{
    netd->upkeep = event_new(netd->loop, -1, EV_PERSIST, on_due, netd);
    return netd->upkeep && event_add(netd->upkeep, &(struct timeval){.tv_sec = 1}) == 0
               ? RESULT_OK
               : error_no_memory(err);
}
