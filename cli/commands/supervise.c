/* `keyweir supervise`: the supervisor as control/launch.h starts it. Users do not type it. */
#include "cli/command.h"
#include "supervisor/launch.h"

int command_supervise(int argc, char **argv)
{
    (void)argc, (void)argv;
    return launch_from_request();
}
