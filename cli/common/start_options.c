/* The options of every command that starts a sandbox. */
#include "cli/common/start_options.h"

enum {
    OWN_OPTIONS_MAX = 8
};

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
        {.name = "label",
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
    struct option_spec options[COUNT_OF(shared) + OWN_OPTIONS_MAX];
    struct usage usage = {
        .synopsis = own.synopsis,
        .about = own.about,
        .example = own.example,
        .options = options,
        .option_count = COUNT_OF(shared),
        .words_max = 1,
        .takes_command = own.takes_command,
    };

    memcpy(options, shared, sizeof shared);
    for (size_t i = 0; i < own.option_count && i < OWN_OPTIONS_MAX; i++)
        options[usage.option_count++] = own.options[i];
    TRY(options_parse(&usage, argc, argv, arguments, err));
    if (launch->detach && span_is(span_of(launch->audit), "-"))
        return error_usage(err,
                           "a detached sandbox has no standard output; name a file with --audit");
    launch->config = arguments->config;
    launch->command = arguments->command;
    request->name = arguments->words[0];
    request->starts_sandbox = true;
    return RESULT_OK;
}
