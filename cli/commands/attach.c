/* `keyweir attach`: gates another runner's sandbox. */
#include "cli/commands/command.h"
#include "cli/common/start_options.h"
#include "control/client.h"

/* Docker's `attach` joins a running container. */
static struct result check_is_no_id(const char *name, struct attachment_request wanted,
                                    struct arena *arena, struct error *err)
{
    const char **ids = NULL;
    struct error ignored;

    if (!name || wanted.netns || wanted.pid || wanted.tap ||
        result_failed(control_list(NULL, arena, &ids, &ignored)) ||
        !texts_contain(ids, span_of(name)))
        return RESULT_OK;
    return error_usage(err,
                       "'attach' gates another runner's sandbox; for a shell in this one, run "
                       "'keyweir exec %s', and for its output 'keyweir logs -f %s'",
                       name, name);
}

int command_attach(int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {.mode = &mode_attach};
    struct attachment_request wanted = {0};
    const struct option_spec options[] = {
        {.name = "netns",
         .value = "PATH",
         .help = "a network namespace; made if the path is new",
         .text = &wanted.netns},
        {.name = "pid",
         .value = "PID",
         .help = "the network namespace of this process",
         .text = &wanted.pid},
        {.name = "tap",
         .value = "NAME",
         .help = "make this TAP device, for a VMM to open",
         .text = &wanted.tap},
        {.name = "owner",
         .value = "UID",
         .help = "the user who may open it; by default you",
         .text = &wanted.owner},
        {.name = "address",
         .value = "CIDR",
         .help = "the sandbox's address and network",
         .text = &wanted.address},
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
        .example = "keyweir attach --netns /run/netns/box --export ./gate -d",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    struct error err;

    if (result_failed(start_options_parse(usage, argc, argv, &launch, &arguments, &err)) ||
        result_failed(check_is_no_id(launch.request.name, wanted, &arguments.arena, &err)) ||
        result_failed(launch_set_attachment(&launch, wanted, &arguments.arena, &err)))
        return error_report(&err);
    return launch_sandbox(&launch);
}
