/* Reads the Sandboxfile again. The new policy is whole before it replaces the old. */

#include "netd/netd.h"

/* A running sandbox's environment cannot change, nor can the values that netd has read. */
static struct result check_secrets(const struct netd *netd, const struct sandbox *next,
                                   struct error *err)
{
    for (const struct secret_spec *secret = next->secrets;
         secret < next->secrets + next->secret_count; secret++) {
        const struct secret_spec *known = NULL;

        for (size_t i = 0; i < netd->first.secret_count; i++)
            if (strcmp(netd->first.secrets[i].name, secret->name) == 0)
                known = &netd->first.secrets[i];
        if (!known || known->from.source != secret->from.source ||
            strcmp(known->from.location, secret->from.location) != 0 ||
            !span_equal(span_of(known->placeholder), span_of(secret->placeholder)) ||
            known->ttl_s != secret->ttl_s)
            return error_usage(err,
                               "the secret '%s' is new, or has another source, placeholder or "
                               "ttl; that takes a new run",
                               secret->name);
    }
    return RESULT_OK;
}

static struct result load_next(struct netd *netd, struct sandbox *next, struct error *err)
{
    struct sandbox_request request = netd->launch->request;

    if (!netd->first.file)
        return error_usage(err, "this sandbox was started without a Sandboxfile, so there is "
                                "nothing to read again");

    AUTO_FREE char *real = realpath(netd->first.file, NULL);

    /* Under `wrap` the file is read-only to the sandbox, but a link to it is not. */
    if (real && netd->launch->link == &link_wrap && !span_is(span_of(netd->real_file), real))
        return error_usage(err, "%s now leads to another file; that takes a new run",
                           netd->first.file);
    request.file = netd->first.file;
    request.name = netd->first.name;
    TRY(sandbox_load(&request, &netd->config, next, err));
    TRY(check_secrets(netd, next, err));
    return ruleset_replace(&netd->ruleset, next->policy, &netd->stand_ins, err);
}

struct result netd_reload(struct netd *netd, struct error *err)
{
    struct sandbox next = {0};
    struct result loaded = load_next(netd, &next, err);
    struct error unrecorded;

    sandbox_free(result_failed(loaded) ? &next : &netd->reloaded);
    if (!result_failed(loaded)) {
        netd->reloaded = next;
        netd->sandbox = &netd->reloaded;
        netd->policy = next.policy;
    }
    if (result_failed(audit_policy(netd->log, netd->policy,
                                   result_failed(loaded) ? err->text : NULL, &unrecorded)))
        netd_abort(netd, &unrecorded);
    return loaded;
}
