/* keyweir: finds the command, runs it, and checks that its output was written. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/commands/command.h"
#include "cli/common/unknown_command.h"
#include "console/interrupt.h"
#include "policy/files/key_shapes.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
#define COMMAND(word, text) {.name = #word, .run = command_##word, .summary = (text)},
#include "cli/commands/commands.def"
#undef COMMAND
    {0},
};

static void print_help(FILE *out)
{
    fputs("keyweir lets a sandbox reach only what its Sandboxfile allows, with keys that it never "
          "sees.\n\nUsage: keyweir COMMAND [ARGUMENTS]\n\nCommands:\n",
          out);
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            fprintf(out, "  %-10s%s\n", command->name, command->summary);
    fputs("\n'keyweir COMMAND --help' tells more.\n\nExample:\n"
          "  $ keyweir wrap --allow preset:npm -- npm install\n",
          out);
}

#define COMMAND(word, text) #word " "
static const char command_names[] =
#include "cli/commands/commands.def"
    ;
#undef COMMAND

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    /* `help audit show` is `audit show --help`. */
    if (argc > 2 && !strcmp(argv[1], "help")) {
        memmove(argv + 1, argv + 2, (size_t)(argc - 2) * sizeof *argv);
        argv[argc - 1] = "--help";
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "version")) {
        puts("keyweir " KEYWEIR_VERSION);
        return EXIT_SUCCESS;
    }
    for (const struct command *command = commands; command->name; command++)
        if (!strcmp(argv[1], command->name))
            return command->run(argc - 1, argv + 1);
    return unknown_command_report("", argv[1], command_names);
}

int main(int argc, char **argv)
{
    error_mask_keys(mask_likely_keys);

    int status = dispatch(argc, argv);
    /* Some file systems report a failed write only when the file is closed. */
    bool had_failed = ferror(stdout);

    if (fflush(stdout) != 0 || (close(STDOUT_FILENO) < 0 && errno != EBADF)) {
        notice("cannot write to standard output: %s", strerror(errno));
        return EXIT_KEYWEIR_FAILED;
    }
    if (had_failed) {
        notice("cannot write to standard output");
        return EXIT_KEYWEIR_FAILED;
    }
    interrupt_pass_on(status);
    return status;
}
