/* `keyweir reload`: has a running sandbox read its Sandboxfile again. */
#include "base/options.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"

int command_reload(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "reload ID",
        .about =
            "Has a sandbox's Sandboxfile read again, and returns once it is in force. Connections "
            "that\n"
            "have lost their rule are cut. If the file is invalid, the old policy stays.",
        .example = "keyweir reload web",
        .words_min = 1,
        .words_max = 1,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    const struct control_request request = {.kind = CONTROL_RELOAD};
    union control_reply reply;
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(sandbox_ask(arguments.words[0], &request, &arguments.arena, &reply, &err)))
        return error_report(&err);
    if (reply.reloaded.warning)
        notice("%s", reply.reloaded.warning);
    return EXIT_SUCCESS;
}
