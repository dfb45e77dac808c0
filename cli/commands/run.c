/* `keyweir run`: starts a microVM. */
#include "cli/commands/command.h"
#include "cli/common/start_options.h"

int command_run(int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {.mode = &mode_run};
    const char *engine = NULL;
    const struct option_spec options[] = {
        {.name = "image",
         .value = "IMAGE",
         .help = "in place of the file's image",
         .text = &launch.request.image},
        {.name = "disk",
         .value = "NAME",
         .help = "use this kept disk, and make it if it is new",
         .text = &launch.request.disk},
        start_option_detach(&launch),
        start_option_engine(&engine),
    };
    const struct usage usage = {
        .synopsis = "run [-f FILE] [NAME] [-- COMMAND...]",
        .about = "Boots a microVM behind the gate, and runs COMMAND in it: by default the file's\n"
                 "command, else the image's. Exits with the command's status.",
        .example =
            "keyweir run --image node:22 -v .:/app -w /app --allow preset:npm -- npm install\n"
            "keyweir run -d --name web --image nginx -p 8080:80 -m 1G",
        .options = options,
        .option_count = COUNT_OF(options),
        .takes_command = true,
        .word_advice = "put -- before a command, and --image before an image",
    };
    struct error err;

    if (result_failed(start_options_parse(usage, argc, argv, &launch, &arguments, &err)) ||
        result_failed(launch_set_engine(&launch, engine, &err)))
        return error_report(&err);
    launch.request.may_lack_file = launch.request.image || launch.request.disk;
    launch.request.prefers_file = !launch.request.may_lack_file; /* for its image */
    return launch_sandbox(&launch);
}
