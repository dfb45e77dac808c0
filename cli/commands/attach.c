/* `keyweir attach`: gates another runner's sandbox. */
#include "cli/command.h"
#include "cli/start_options.h"

static struct result check_attachment(const struct attachment_request *request, struct error *err)
{
    if (!request->netns + !request->pid + !request->tap != 2)
        return error_usage(err,
                           "say what to gate, with one of --netns PATH, --pid PID and --tap NAME");
    if (request->owner && !request->tap)
        return error_usage(err, "--owner is the user who may open the device of --tap; remove it");
    return RESULT_OK;
}

int command_attach(int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {.mode = &mode_attach};
    struct attachment_request *wanted = &launch.attachment;
    const struct option_spec options[] = {
        {.name = "netns",
         .value = "PATH",
         .help = "a network namespace; made if the path is new",
         .text = &wanted->netns},
        {.name = "pid",
         .value = "PID",
         .help = "the network namespace of this process",
         .text = &wanted->pid},
        {.name = "tap",
         .value = "NAME",
         .help = "make this TAP device, for a VMM to open",
         .text = &wanted->tap},
        {.name = "owner",
         .value = "UID",
         .help = "the user who may open it; by default you",
         .text = &wanted->owner},
        {.name = "address",
         .value = "CIDR",
         .help = "the sandbox's address and network",
         .text = &wanted->address},
        {.name = "identity",
         .value = "DIR",
         .help = "keep CA, placeholders and stand-ins here",
         .text = &launch.identity},
        {.name = "export",
         .value = "DIR",
         .help = "write ca.pem, env and resolv.conf here",
         .text = &launch.export},
        {.name = "detach",
         .letter = 'd',
         .help = "go on in the background once ready",
         .flag = &launch.detach},
    };
    const struct usage usage = {
        .synopsis = "attach [-f FILE] [NAME] (--netns PATH | --pid PID | --tap NAME)",
        .about =
            "Gates another runner's sandbox until that ends, or until SIGTERM. Once it is ready, "
            "it\n"
            "prints a line of JSON with the addresses, variables and files that the sandbox needs.",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    struct error err;

    if (result_failed(start_options_parse(usage, argc, argv, &launch, &arguments, &err)) ||
        result_failed(check_attachment(wanted, &err)))
        return error_report(&err);
    launch.request.tap = wanted->tap;
    launch.request.netns = wanted->pid
                               ? arena_printf(&arguments.arena, "/proc/%s/ns/net", wanted->pid)
                               : wanted->netns;
    return launch_sandbox(&launch);
}
