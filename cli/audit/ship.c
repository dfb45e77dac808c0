/* `keyweir audit ship`. */
#include "audit/store.h"
#include "cli/audit/call.h"
#include "cli/common/sandbox_call.h"
#include "netd/upstream/outbound.h"
#include "supervisor/kernel/secret_mark.h"
#include "supervisor/shipping.h"
#include "supervisor/trust.h"

struct result audit_command_ship(struct audit_call *call, int argc, char **argv, int *status,
                                 struct error *err)
{
    static const struct usage usage = {
        .synopsis = "audit ship [LOG...]",
        .about = "Sends each sink what it lacks. " ABOUT_LOG,
        .example = "keyweir audit ship --all",
    };
    struct shipping shipping = {0};
    struct log_sources sources;
    AUTO_CLOSE int roots = -1;

    TRY(audit_call_parse(call, usage, AUDIT_WITHOUT_FILTERS, argc, argv, err));
    if (!call->config.audit.sinks)
        return error_usage(err, "the host configuration has no audit.sinks");
    TRY(logs_find(call->query.names, call->query.all, &call->arguments.arena, &sources, err));
    if (sidecar_is_ready() && !outbound_start_marking(secret_mark_choose()))
        return error_set(err, "only the sidecar's own container can reach the sinks from here");
    TRY(trust_load_roots(call->config.ca_file, &roots, err));

    struct result started =
        shipping_start(&shipping, &call->config, roots,
                       logs_files(&sources, &call->arguments.arena), SHIP_WHAT_IS_THERE, err);

    *status = shipping_finish(&shipping, CHILD_NO_TIME_LIMIT) ? EXIT_SUCCESS : EXIT_KEYWEIR_FAILED;
    return started;
}
