/* `keyweir import`: converts another tool's file to a Sandboxfile. */
#include "policy/compat/import.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/options.h"
#include "cli/commands/command.h"

int command_import(int argc, char **argv)
{
    static const struct usage usage = {
        .synopsis = "import FILE",
        .about =
            "Prints a Sandboxfile made from a file of microsandbox's or from an OpenSandbox "
            "policy,\n"
            "and names what it cannot carry over. Save it beside FILE, since paths are relative.",
        .example = "keyweir import sandbox.yaml > Sandboxfile",
        .words_min = 1,
        .words_max = 1,
    };
    CLEANUP(arguments_free) struct arguments arguments = {0};
    CLEANUP(buffer_free) struct buffer sandboxfile = {0};
    CLEANUP(buffer_free) struct buffer losses = {0};
    struct error err;

    if (result_failed(options_parse(&usage, argc, argv, &arguments, &err)) ||
        result_failed(import_file(arguments.words[0], &sandboxfile, &losses, &err)))
        return error_report(&err);
    if (losses.len)
        puts("# Not carried over from the original:");
    for (struct span rest = buffer_span(&losses); rest.len;) {
        struct span loss = span_split(&rest, '\n');

        printf("#   %.*s\n", SPAN_FORMAT(loss));
        notice("not carried over: %.*s", SPAN_FORMAT(loss));
    }
    fputs(buffer_text(&sandboxfile), stdout);
    return EXIT_SUCCESS;
}
