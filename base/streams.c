/* A process's standard streams, and pipes. */
#include "base/streams.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

void prepare_streams(void)
{
    /* Writing to a closed standard output must still fail. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDOUT_FILENO ? O_RDONLY : O_RDWR) != fd)
            _exit(EXIT_KEYWEIR_FAILED);
    signal(SIGPIPE, SIG_IGN);
}

struct result pipe_open(int *reader, int *writer, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "cannot make a pipe");
    *reader = ends[0];
    *writer = ends[1];
    return RESULT_OK;
}
