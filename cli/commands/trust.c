/* `keyweir trust`: approves what a Sandboxfile grants. */
#include <stdio.h>

#include "base/options.h"
#include "cli/commands/command.h"
#include "policy/sandbox.h"

int command_trust(int argc, char **argv)
{
    struct sandbox_request request = {0};
    const struct option_spec options[] = {
        {.name = "file",
         .letter = 'f',
         .value = "FILE",
         .help = "the Sandboxfile",
         .text = &request.file},
    };
    const struct usage usage = {
        .synopsis = "trust [-f FILE]",
        .about =
            "Shows what of this host a Sandboxfile grants its sandboxes, and approves that "
            "without a\n"
            "question. The approval lasts until the file asks for more. It also accepts changes\n"
            "that a sandbox could have made to the file.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    CLEANUP(host_config_free) struct host_config config = {0};
    CLEANUP(buffer_free) struct buffer grants = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(host_config_load(arguments.config, &config, &err)) ||
        result_failed(sandboxfile_trust(&request, &config, &grants, &err)))
        return error_report(&err);
    fputs(buffer_text(&grants), stdout);
    return EXIT_SUCCESS;
}
