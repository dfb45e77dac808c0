/* `keyweir audit show`. */
#include "audit/reading/show.h"
#include "cli/audit/call.h"

struct result audit_command_show(struct audit_call *call, int argc, char **argv, int *status,
                                 struct error *err)
{
    bool as_json = false;
    bool as_summary = false;
    const struct option_spec options[] = {
        {.name = "json", .help = "in JSON", .flag = &as_json},
        {.name = "summary",
         .help = "totals by finding, host, secret, model and command",
         .flag = &as_summary},
        {.name = "follow",
         .letter = 'f',
         .help = "go on until the run ends; with --all, into new runs",
         .flag = &call->query.follow},
    };
    const struct usage usage = {
        .synopsis = "audit show [LOG...]",
        .about = "Shows what a sandbox did. " ABOUT_LOG,
        .example = "keyweir audit show --verdict deny --since 10m",
        .options = options,
        .option_count = COUNT_OF(options),
    };

    (void)status;
    TRY(audit_call_parse(call, usage, AUDIT_WITH_FILTERS, argc, argv, err));
    return (as_summary ? audit_show_overview : audit_show)(&call->query, as_json, err);
}
