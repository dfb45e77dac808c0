/* `keyweir stop`: ends a running sandbox. */
#include "base/options.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"

int command_stop(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "stop ID",
        .about =
            "Sends a sandbox SIGTERM, kills it after five seconds, and returns once it has ended.\n"
            "A microVM first writes out its kept disk and volumes. Exits with 125 if data was "
            "lost.",
        .words_min = 1,
        .words_max = 1,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    const struct control_request request = {.kind = CONTROL_STOP};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(sandbox_ask(arguments.words[0], &request, &arguments.arena, NULL, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
