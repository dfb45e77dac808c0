/* `keyweir stop`: ends a running sandbox. */
#include "base/options.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"
#include "console/console.h"

/* The notices are the run's closing summary. */
static struct result stop(const char *id, struct arena *arena, struct error *err)
{
    OWNED(control_call_close) struct control_call *call = NULL;
    struct control_message message = {.kind = CONTROL_MESSAGE_NONE};

    TRY(sandbox_call_open(id, &(struct control_request){.kind = CONTROL_STOP}, &call, err));
    while (message.kind != CONTROL_MESSAGE_REPLY) {
        TRY(control_call_wait(call, arena, &message, err));
        if (message.kind == CONTROL_MESSAGE_EVENT && message.event.kind == CONTROL_EVENT_NOTICE)
            console_notice(NULL, message.event.notice);
    }
    return RESULT_OK;
}

int command_stop(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "stop ID",
        .about =
            "Sends a sandbox SIGTERM, kills it after five seconds, and returns once it has ended.\n"
            "A microVM first writes out its kept disk and volumes. Exits with 125 if data was "
            "lost.",
        .example = "keyweir stop web",
        .words_min = 1,
        .words_max = 1,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(stop(arguments.words[0], &arguments.arena, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}
