/* `keyweir selftest`. It is a program of its own, with its own servers and clients. */
#include "base/helper.h"
#include "cli/commands/command.h"

int command_selftest(int argc, char **argv)
{
    struct error err;

    (void)argc;
    helper_exec(HELPER_SELFTEST, argv, &err);
    return error_report(&err);
}
