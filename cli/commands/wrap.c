/* `keyweir wrap`: starts one of the host's commands behind the gate. */
#include "cli/commands/command.h"
#include "cli/common/start_options.h"

int command_wrap(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "wrap [-f FILE] [NAME] -- COMMAND...",
        .about =
            "Runs a command of this host behind the gate, as you and in the current folder.\n"
            "It hides your usual credentials, unless the Sandboxfile has them under 'expose', but\n"
            "leaves your other files as they are: hostile code belongs in 'keyweir run'.",
        .example = "keyweir wrap --allow preset:npm -- npm install\n"
                   "keyweir wrap --allow api.openai.com --secret OPENAI_API_KEY -e DEBUG=1 -- "
                   "python3 app.py",
        .takes_command = true,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {.mode = &mode_wrap};
    struct error err;

    if (result_failed(start_options_parse(usage, argc, argv, &launch, &arguments, &err)))
        return error_report(&err);
    return launch_sandbox(&launch);
}
