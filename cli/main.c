#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/paths.h"
#include "cli/command.h"
#include "console/interrupt.h"
#include "policy/files/key_shapes.h"

/* The command NAME is a program of its own, keyweir-NAME. */
static int become_helper(int argc, char **argv)
{
    struct path program;
    struct error err;

    (void)argc;
    if (!result_failed(path_format(&program, &err, "keyweir-%s", argv[0])) &&
        !result_failed(path_beside_program(program.text, &program, &err))) {
        argv[0] = program.text;
        execv(program.text, argv);
        error_errno(&err, "cannot start %s", program.text);
    }
    return error_report(&err);
}

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"init", command_init, "write a Sandboxfile to start from"},
    {"import", command_import, "print a Sandboxfile made from another tool's file"},
    {"check", command_check, "validate a Sandboxfile, and show what it allows"},
    {"trust", command_trust, "approve what a Sandboxfile grants of this host"},
    {"explain", command_explain, "decide a host or URL, and name the rule"},
    {"run", command_run, "run a command in a microVM behind the gate"},
    {"wrap", command_wrap, "run a command of this host behind the gate"},
    {"attach", command_attach, "gate another runner's network namespace or VM"},
    {"sidecar", command_sidecar, "gate the pod or Compose service that this runs in"},
    {"ready", command_ready, "tell whether the sidecar here is ready"},
    {"daemon", command_daemon, "serve the HTTP API"},
    {"ls", command_ls, "list running sandboxes"},
    {"exec", command_exec, "run a command or a shell in a running microVM"},
    {"cp", command_cp, "copy files into or out of a running microVM"},
    {"stop", command_stop, "end a sandbox"},
    {"reload", command_reload, "put a changed Sandboxfile in force"},
    {"secret", command_secret, "list, set, revoke or renew a running sandbox's secrets"},
    {"audit", command_audit, "show, verify, export or ship what sandboxes did"},
    {"suggest", command_suggest, "print a Sandboxfile that allows what a log shows"},
    {"image", command_image, "pull, import, list or remove images"},
    {"disk", command_disk, "list, fork, export, import or remove kept disks"},
    {"doctor", command_doctor, "check what this host lacks, and say how to get it"},
    {"selftest", become_helper, "check in a sealed lab that this installation's guards hold"},
    {"apparmor", command_apparmor, "print the profile that Ubuntu needs"},
    {NULL},
};

static void print_help(FILE *out)
{
    fputs("keyweir lets a sandbox reach only what its Sandboxfile allows, with keys that it never "
          "sees.\n\nUsage: keyweir COMMAND [ARGUMENTS]\n\nCommands:\n",
          out);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-10s%s\n", command->name, command->summary);
    fputs("\n'keyweir COMMAND --help' tells more.\n", out);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (!strcmp(argv[1], "--version")) {
        puts("keyweir " KEYWEIR_VERSION);
        return EXIT_SUCCESS;
    }
    for (const struct command *command = commands; command->name; command++)
        if (!strcmp(argv[1], command->name))
            return command->run(argc - 1, argv + 1);
    notice("unknown command '%s'; see 'keyweir --help'", argv[1]);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    error_mask_keys(mask_likely_keys);

    int status = dispatch(argc, argv);
    /* Some file systems tell of a failed write only on closing. */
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
