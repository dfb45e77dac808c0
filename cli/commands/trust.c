/* `keyweir trust`: approves what a Sandboxfile grants. */
#include <stdio.h>

#include "base/options.h"
#include "cli/commands/command.h"
#include "supervisor/agent/extras.h"
#include "vm-launcher/store/image/image.h"

struct trust_call {
    struct host_config config;
    struct result outcome; /* of approving projects' hosts */
    struct error failure;
};

static void call_free(struct trust_call *call)
{
    host_config_free(&call->config);
}

static void approve_projects_hosts(const struct sandbox *sandbox, void *context, struct buffer *out)
{
    CLEANUP(buffer_free) struct buffer listing = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    struct trust_call *call = context;
    struct agent_extras extras;

    if (!sandbox->agent || result_failed(call->outcome))
        return;
    call->outcome = agent_find_extras(sandbox, &call->config, HOSTS_APPROVE, &arena, &extras,
                                      &listing, &call->failure);
    if (listing.len)
        buffer_printf(out, "an agent in this project may\n%s", buffer_text(&listing));
}

/* `keyweir agent` needs no Sandboxfile, and none that names an agent. The hosts that it asks about
 * are the same for all agents. */
static void approve_without_file(struct trust_call *call, struct buffer *out)
{
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};
    const struct sandbox_request request = {
        .agent = "claude", .has_no_file = true, .may_lack_file = true, .runs_on_host = true};
    struct error ignored;

    if (!result_failed(sandbox_load(&request, &call->config, &sandbox, &ignored)))
        approve_projects_hosts(&sandbox, call, out);
}

static struct result trust(struct sandbox_request *request, struct trust_call *call,
                           struct buffer *out, struct error *err)
{
    request->describe = approve_projects_hosts;
    request->context = call;
    request->locate_image = image_locate;
    request->may_lack_file = request->prefers_file = true;
    TRY(sandboxfile_trust(request, &call->config, out, err));
    if (!request->file)
        approve_without_file(call, out);
    request->may_lack_file = false;
    /* With neither a file nor a host to approve, this gives the error that says so. */
    if (!out->len)
        TRY(sandboxfile_trust(request, &call->config, out, err));
    if (result_failed(call->outcome))
        *err = call->failure;
    return call->outcome;
}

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
            "that a sandbox could have made to the file, and approves for agents the hosts that "
            "the\n"
            "project's lock files name.",
        .example = "keyweir trust",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    CLEANUP(call_free) struct trust_call call = {.outcome = RESULT_OK};
    CLEANUP(buffer_free) struct buffer grants = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(host_config_load(arguments.config, &call.config, &err)) ||
        result_failed(trust(&request, &call, &grants, &err)))
        return error_report(&err);
    fputs(buffer_text(&grants), stdout);
    return EXIT_SUCCESS;
}
