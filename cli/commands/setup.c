/* `keyweir setup`: the builder that supervisor/setup/ starts. Users do not type it. */
#include "cli/commands/command.h"
#include "supervisor/entry/entry.h"

int command_setup(int argc, char **argv)
{
    (void)argc, (void)argv;
    return launch_from_order();
}
