/* `keyweir ready`: a probe for the sidecar. */
#include "base/options.h"
#include "cli/commands/command.h"
#include "cli/common/sandbox_call.h"

int command_ready(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "ready",
        .about = "Exits with 0 if a sidecar gates this network namespace, else with 1. For probes.",
        .example = "keyweir ready",
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    if (sidecar_is_ready())
        return EXIT_SUCCESS;
    notice("no sidecar is ready in this network namespace");
    return EXIT_FAILURE;
}
