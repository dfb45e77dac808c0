/* Gives a program its name in `ps` and /proc/PID/comm. Before Linux 6.14, a program that is started
 * from a descriptor is named after the descriptor's number. Each of the host's programs links this
 * file. */
#include <errno.h>
#include <sys/prctl.h>

__attribute__((constructor)) static void set_process_name(void)
{
    prctl(PR_SET_NAME, program_invocation_short_name);
}
