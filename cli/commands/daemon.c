/* `keyweir daemon`. It is a program of its own, so that no supervisor links a TLS server. */
#include "base/helper.h"
#include "cli/commands/command.h"

int command_daemon(int argc, char **argv)
{
    struct error err;

    (void)argc;
    helper_exec(HELPER_DAEMON, argv, &err);
    return error_report(&err);
}
