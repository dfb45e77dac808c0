#include <stdio.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/options.h"
#include "policy/sandbox.h"

int command_check(int argc, char **argv)
{
    struct sandbox_request request = {0};
    const struct option_spec options[] = {
        {"file", 'f', "FILE", "the Sandboxfile", .text = &request.file},
    };
    const struct usage usage = {
        "check [-f FILE] [NAME]",
        "Validates a Sandboxfile, and prints what each sandbox may reach and which secret goes\n"
        "where. It reads no secret's value.",
        options, COUNT_OF(options), .words_max = 1};
    CLEANUP(arguments_free) struct arguments arguments = {0};
    CLEANUP(host_config_free) struct host_config config = {0};
    CLEANUP(buffer_free) struct buffer description = {0};
    CLEANUP(buffer_free) struct buffer safe = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)))
        return error_report(&err);
    request.name = arguments.words[0];
    if (result_failed(host_config_load(arguments.config, &config, &err)) ||
        result_failed(sandboxfile_describe(&request, &config, &description, &err)))
        return error_report(&err);
    text_for_terminal(&safe, buffer_span(&description));
    fputs(buffer_text(&safe), stdout);
    return EXIT_SUCCESS;
}
