/* `keyweir audit replay`. */
#include "audit/advice/advice.h"
#include "cli/audit/call.h"

struct result audit_command_replay(struct audit_call *call, int argc, char **argv, int *status,
                                   struct error *err)
{
    struct sandbox_request request = {0};
    bool as_json = false;
    const struct option_spec options[] = {
        {.name = "file",
         .letter = 'f',
         .value = "FILE",
         .help = "the Sandboxfile",
         .text = &request.file},
        {.name = "name",
         .value = "NAME",
         .help = "its sandbox, if it has several",
         .text = &request.name},
        {.name = "json", .help = "each difference as a line of JSON", .flag = &as_json},
    };
    const struct usage usage = {
        .synopsis = "audit replay -f FILE [LOG...]",
        .about = "Shows what a Sandboxfile's rules would have decided differently.\n" ABOUT_LOG,
        .example = "keyweir audit replay -f Sandboxfile.new --all",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};
    CLEANUP(buffer_free) struct buffer text = {0};

    (void)status;
    TRY(audit_call_parse(call, usage, AUDIT_WITH_FILTERS, argc, argv, err));
    TRY(sandbox_load(&request, &call->config, &sandbox, err));
    TRY(audit_replay(&call->query, &sandbox, &call->config, as_json, &text, err));
    return audit_print(&text, err);
}
