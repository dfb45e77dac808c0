/* `keyweir sidecar`: gates the network namespace that it runs in. */
#include <unistd.h>

#include "cli/commands/command.h"
#include "cli/common/start_options.h"

#define PREFIX "OPENSANDBOX_EGRESS_"

static bool is_set(const char *variable)
{
    return span_of(getenv(variable)).len;
}

/* Makes keyweir-opensandbox the controller, if `listen` or OpenSandbox's variables ask for its API.
 * That program gets the variables unread, and the token leaves this process's environment. */
static struct result choose_controller(const char *listen, struct arena *arena,
                                       struct launch *launch, struct error *err)
{
    char *token = getenv(PREFIX "TOKEN");
    const char **env = NULL;

    if (!listen && !is_set(PREFIX "HTTP_ADDR") && !is_set(PREFIX "RULES") &&
        !is_set(PREFIX "TOKEN"))
        return RESULT_OK;
    if (listen)
        texts_add(arena, &env, arena_printf(arena, PREFIX "HTTP_ADDR=%s", listen));
    TEXTS_FOREACH (variable, environ)
        if (span_starts_with(span_of(variable), SPAN(PREFIX)) &&
            !(listen && span_starts_with(span_of(variable), SPAN(PREFIX "HTTP_ADDR="))))
            texts_add(arena, &env, arena_printf(arena, "%s", variable));
    if (token)
        explicit_bzero(token, strlen(token));
    launch->controller = (struct controller_request){.name = "opensandbox",
                                                     .title = "keyweir-opensandbox",
                                                     .program = HELPER_OPENSANDBOX,
                                                     .env = (char **)env};
    launch->request.may_lack_file = true;
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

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
        .example = "keyweir sidecar --allow preset:pypi --export /run/keyweir",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    struct error err;

    if (result_failed(start_options_parse(usage, argc, argv, &launch, &arguments, &err)) ||
        result_failed(choose_controller(listen, &arguments.arena, &launch, &err)))
        return error_report(&err);
    return launch_sandbox(&launch);
}
