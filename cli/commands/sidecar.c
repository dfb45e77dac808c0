/* `keyweir sidecar`: gates the network namespace that it runs in. */
#include "api/opensandbox/api.h"
#include "cli/command.h"
#include "cli/start_options.h"

int command_sidecar(int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {.mode = &mode_sidecar};
    const char *listen = NULL;
    const struct option_spec options[] = {
        {.name = "export",
         .value = "DIR",
         .help = "write ca.pem, env and start here, for the workload",
         .text = &launch.export},
        {.name = "listen",
         .value = "ADDR:PORT",
         .help = "serve OpenSandbox's egress API",
         .text = &listen},
        {.name = "identity",
         .value = "DIR",
         .help = "keep what a restart needs here",
         .text = &launch.identity},
    };
    const struct usage usage = {
        .synopsis = "sidecar [-f FILE] [NAME] [--export DIR] [--listen ADDR:PORT]",
        .about =
            "Gates the network namespace that it runs in: a pod's, or a Compose service's. Its "
            "rules\n"
            "stay after it ends. Start the workload as 'sh DIR/start COMMAND', which waits for it, "
            "and\n"
            "without NET_ADMIN and NET_RAW.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    struct error err;

    if (result_failed(start_options_parse(usage, argc, argv, &launch, &arguments, &err)) ||
        result_failed(opensandbox_attend(listen, &launch, &err)))
        return error_report(&err);
    return launch_sandbox(&launch);
}
