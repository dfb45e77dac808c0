/* `keyweir supervise`: the supervisor as control/launch.h starts it. Users do not type it. */
#include "cli/commands/command.h"
#include "supervisor/entry/entry.h"

int command_supervise(int argc, char **argv)
{
    (void)argc, (void)argv;
    return launch_from_request();
}
