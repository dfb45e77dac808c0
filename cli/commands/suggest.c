/* `keyweir suggest`: makes a Sandboxfile from a log. */
#include "audit/advice/advice.h"
#include "cli/audit/call.h"
#include "cli/commands/command.h"

static struct result suggest(struct audit_call *call, int argc, char **argv, int *status,
                             struct error *err)
{
    static const struct usage usage = {
        .synopsis = "suggest [LOG...]",
        .about =
            "Prints a Sandboxfile that allows what got through, but for what caused findings.\n"
            "Run with 'mode: observe' first. " ABOUT_LOG,
        .example = "keyweir suggest web > Sandboxfile.new",
    };
    CLEANUP(buffer_free) struct buffer text = {0};

    (void)status;
    TRY(audit_call_parse(call, usage, AUDIT_WITH_FILTERS, argc, argv, err));
    TRY(audit_suggest(&call->query, &call->config, &text, err));
    return audit_print(&text, err);
}

int command_suggest(int argc, char **argv)
{
    return audit_call_run(suggest, argc, argv);
}
