/* `keyweir agent`: runs a coding agent on the project in the current folder. */
#include "policy/files/agent.h"
#include "cli/commands/command.h"
#include "cli/common/start_options.h"
#include "policy/files/logins.h"
#include "vault/logins/store.h"

static struct result forget(const char *const *logins, struct error *err)
{
    bool had_any = false;

    TEXTS_FOREACH (login, logins) {
        bool was_stored = login_is_stored(login);

        TRY(login_forget(login, err));
        if (was_stored)
            notice("forgot the login '%s'; its service was not told", login);
        had_any |= was_stored;
    }
    if (!had_any)
        notice("no such login was stored");
    return RESULT_OK;
}

/* Those of the named agent, or all. */
static struct result list_logins(const char *name, struct arena *arena, const char ***logins,
                                 struct error *err)
{
    struct reader reader = {.arena = arena, .folder = "", .err = err};
    struct agent_spec agent = {0};

    if (!name)
        return login_names(arena, logins, err);
    TRY(agent_find(&reader, name, &agent));
    return read_texts(&reader, node_get(agent.entry, "logins"), logins);
}

static int log_out(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "agent logout [NAME]",
        .about = "Forgets the agent's login, or every agent's. Running sandboxes lose it too.",
        .example = "keyweir agent logout claude",
        .words_max = 1,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    const char **logins = NULL;
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(list_logins(arguments.words[0], &arguments.arena, &logins, &err)) ||
        result_failed(forget(logins, &err)))
        return error_report(&err);
    return EXIT_SUCCESS;
}

static struct result check_host_options(const struct launch *launch, const char *engine,
                                        struct error *err)
{
    const struct sandbox_request *request = &launch->request;
    const char *option = request->is_private ? "--private"
                         : request->image    ? "--image"
                         : request->disk     ? "--disk"
                         : launch->detach    ? "--detach"
                         : engine            ? "--engine"
                                             : NULL;

    return option ? error_usage(err, "%s is for a microVM; leave out that or --host", option)
                  : RESULT_OK;
}

/* To several agents, -p gives a prompt. */
static struct result check_ports(const char *const *ports, struct error *err)
{
    TEXTS_FOREACH (port, ports)
        if (strchr(port, ' ') || !strpbrk(port, "0123456789"))
            return error_usage(err, "-p forwards a port; for the agent's own -p, put -- before it");
    return RESULT_OK;
}

int command_agent(int argc, char **argv)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};
    struct launch launch = {.mode = &mode_run};
    struct sandbox_request *request = &launch.request;
    const char *sandbox = NULL;
    const char *engine = NULL;
    bool is_on_host = false;
    const struct option_spec options[] = {
        {.name = "private",
         .help = "keep the agent's changes aside, for 'keyweir diff' and 'keyweir apply'",
         .flag = &request->is_private},
        {.name = "host",
         .help = "run this host's own copy of the agent, under wrap",
         .flag = &is_on_host},
        {.name = "sandbox",
         .value = "NAME",
         .help = "the Sandboxfile's sandbox to run it in",
         .text = &sandbox},
        {.name = "no-file", .help = "use no Sandboxfile", .flag = &request->has_no_file},
        {.name = "image",
         .value = "IMAGE",
         .help = "install the agent in this image",
         .text = &request->image},
        {.name = "disk",
         .value = "NAME",
         .help = "use this kept disk in place of the project's",
         .text = &request->disk},
        start_option_detach(&launch),
        start_option_engine(&engine),
    };
    const struct usage usage = {
        .synopsis = "agent [NAME] [--host] [-- ARGUMENTS...]",
        .about =
            "Runs claude, codex, gemini or opencode on this repository, in a microVM. The agent\n"
            "gets your settings, and placeholders for your key or login. NAME@VERSION picks a\n"
            "version. 'keyweir agent logout [NAME]' forgets a login.",
        .example = "keyweir agent claude\n"
                   "keyweir agent codex --private -- exec 'Fix the failing test'",
        .options = options,
        .option_count = COUNT_OF(options),
        .takes_command = true,
        .takes_arguments = true,
        .word_advice = "put -- before the agent's own arguments",
    };
    struct error err;

    if (argc > 1 && strcmp(argv[1], "logout") == 0)
        return log_out(argc - 1, argv + 1);
    if (result_failed(start_options_parse(usage, argc, argv, &launch, &arguments, &err)) ||
        result_failed(check_ports(request->overrides.ports, &err)) ||
        (is_on_host && result_failed(check_host_options(&launch, engine, &err))) ||
        result_failed(launch_set_engine(&launch, engine, &err)))
        return error_report(&err);
    if (is_on_host)
        launch.mode = &mode_wrap;
    request->agent = request->name ? request->name : "";
    request->name = sandbox;
    request->name_advice = NULL;
    request->may_lack_file = request->prefers_file = true;
    return launch_sandbox(&launch);
}
