/* `keyweir audit`: the table of its subcommands, which are in cli/audit/. */
#include <stdio.h>

#include "cli/audit/call.h"
#include "cli/commands/command.h"
#include "cli/common/unknown_command.h"

int command_audit(int argc, char **argv)
{
    static const struct {
        const char *name;
        audit_command *run;
        const char *summary;
    } commands[] = {
        {.name = "ls", .run = audit_command_ls, .summary = "list the runs that have a log"},
        {.name = "show",
         .run = audit_command_show,
         .summary = "show, filter, sum up or follow records"},
        {.name = "serve", .run = audit_command_serve, .summary = "serve the timeline on loopback"},
        {.name = "report",
         .run = audit_command_report,
         .summary = "write the timeline as one file"},
        {.name = "verify",
         .run = audit_command_verify,
         .summary = "check that a log is whole and sealed"},
        {.name = "key", .run = audit_command_key, .summary = "print this host's public key"},
        {.name = "export", .run = audit_command_export, .summary = "print records as OCSF or CSV"},
        {.name = "ship", .run = audit_command_ship, .summary = "send the sinks what they lack"},
        {.name = "replay",
         .run = audit_command_replay,
         .summary = "try a changed Sandboxfile on a log"},
    };
    bool wants_help = argc > 1 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"));
    CLEANUP(buffer_free) struct buffer names = {0};
    FILE *out = wants_help ? stdout : stderr;

    for (size_t i = 0; argc > 1 && i < COUNT_OF(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return audit_call_run(commands[i].run, argc - 1, argv + 1);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buffer_printf(&names, "%s ", commands[i].name);
    if (argc > 1 && !wants_help)
        return unknown_command_report("audit ", argv[1], buffer_text(&names));
    fputs("Usage: keyweir audit COMMAND [LOG...]\n\n" ABOUT_LOG "\n\nCommands:\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\nExample:\n  $ keyweir audit show --summary\n", out);
    return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
}
