#include <unistd.h>

#include "base/paths.h"
#include "cli/command.h"

int command_daemon(int argc, char **argv)
{
    struct path program;
    struct error err;

    (void)argc;
    if (!result_failed(path_beside_program("keyweir-daemon", &program, &err))) {
        argv[0] = program.text;
        execv(program.text, argv);
        error_errno(&err, "cannot start %s", program.text);
    }
    return error_report(&err);
}
