/* The options of every command that starts a sandbox. */
#include "cli/common/start_options.h"

#include "cli/common/docker_options.h"
#include "supervisor/mode.h"

enum {
    OWN_OPTIONS_MAX = 8
};

struct option_spec start_option_detach(struct launch *launch)
{
    return (struct option_spec){.name = "detach",
                                .letter = 'd',
                                .help = "go on in the background, and print the ID",
                                .flag = &launch->detach};
}

struct option_spec start_option_engine(const char **engine)
{
    return (struct option_spec){.name = "engine",
                                .value = "kvm|qemu",
                                .help = "by default kvm, where the host can run it",
                                .text = engine};
}

/* Docker takes an image and a command where keyweir takes a sandbox's name. */
static const char *advice_on_name(const struct launch *launch, struct arena *arena)
{
    const char *name = launch->request.name;

    if (!launch->mode->has_guest || launch->request.image)
        return launch->command[0] ? NULL
                                  : arena_printf(arena, "if it is the command, write -- %s", name);
    return arena_printf(arena, "if it is an image, write --image %s, and put -- before a command",
                        name);
}

struct result start_options_parse(struct usage own, int argc, char **argv, struct launch *launch,
                                  struct arguments *arguments, struct error *err)
{
    struct sandbox_request *request = &launch->request;
    const struct option_spec shared[] = {
        {.name = "file",
         .letter = 'f',
         .value = "FILE",
         .help = "the Sandboxfile",
         .text = &request->file},
        {.name = "allow",
         .value = "RULE",
         .help = "allow this too; may be repeated",
         .list = &request->allow},
        {.name = "secret",
         .value = "NAME[@HOST]",
         .help = "give this secret too; may be repeated",
         .list = &request->secrets},
        {.name = "id",
         .value = "ID",
         .help = "the run's ID, in place of a new one",
         .text = &launch->id},
        {.name = "name", .value = "ID", .help = "the same as --id", .text = &launch->id},
        {.name = "label",
         .letter = 'l',
         .value = "KEY=VALUE",
         .help = "a label for the audit log; may be repeated",
         .list = &launch->labels},
        {.name = "audit",
         .value = "FILE",
         .help = "append the audit log here; - is standard output",
         .text = &launch->audit},
        {.name = "tenant",
         .value = "NAME",
         .help = "keep to what the host configuration grants this tenant",
         .text = &request->tenant},
    };
    enum docker_options_use use =
        launch->mode->has_guest ? DOCKER_OPTIONS_RUN : DOCKER_OPTIONS_WRAP;
    struct option_spec options[COUNT_OF(shared) + OWN_OPTIONS_MAX + DOCKER_OPTIONS_MAX];
    struct usage usage = own;

    usage.options = options;
    usage.option_count = COUNT_OF(shared);
    usage.words_max = 1;
    memcpy(options, shared, sizeof shared);
    for (size_t i = 0; i < own.option_count && i < OWN_OPTIONS_MAX; i++)
        options[usage.option_count++] = own.options[i];
    if (!launch->mode->is_foreign) {
        usage.option_count +=
            docker_options_list(use, &request->overrides, options + usage.option_count);
        usage.advice = docker_options_advice(use);
    }
    TRY(options_parse(&usage, argc, argv, arguments, err));
    TRY(docker_options_finish(&request->overrides, &arguments->arena, err));
    if (launch->detach && span_is(span_of(launch->audit), "-"))
        return error_usage(err,
                           "a detached sandbox has no standard output; name a file with --audit");
    launch->config = arguments->config;
    launch->command = arguments->command;
    request->name = arguments->words[0];
    if (request->name && own.takes_command)
        request->name_advice = advice_on_name(launch, &arguments->arena);
    request->starts_sandbox = true;
    return RESULT_OK;
}
