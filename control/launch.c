/* Both ends of the request that starts a supervisor. */
#include "control/launch.h"

#include <sys/socket.h>

#include "base/helper.h"
#include "control/connection.h"

struct result control_launch_open(const struct control_launch *launch, char *const *env,
                                  struct child *process, struct control_call **call,
                                  struct error *err)
{
    const struct control_request request = {.kind = CONTROL_LAUNCH, .launch = *launch};
    OWNED(control_call_close) struct control_call *opened = NULL;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket for the sandbox's supervisor");

    AUTO_CLOSE int theirs = ends[1];
    const int fds[] = {theirs, -1, -1};
    /* The ID is an argument only so that `ps` shows it. */
    const struct spawn spawn = {.argv = (char *[]){"supervise", (char *)launch->id, NULL},
                                .env = env,
                                .fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .new_session = true};

    /* The whole request is in the socket before the supervisor starts, so neither end waits. */
    TRY(control_call_open_over(ends[0], &request, &opened, err));
    TRY(helper_spawn(process, HELPER_KEYWEIR, &spawn, err));
    *call = MOVE(opened);
    return RESULT_OK;
}

struct result control_launch_receive(int socket, struct arena *arena, struct control_launch *launch,
                                     struct error *err)
{
    CLEANUP(control_connection_close)
    struct control_connection connection = control_connection_over(dup(socket));
    struct control_request request;
    struct span line;

    if (control_connection_read(&connection, &line) != CONTROL_READ_LINE)
        return error_usage(err, "no request came; to start a sandbox, use 'keyweir run'");
    TRY(control_decode_request(line, arena, &request, err));
    if (request.kind != CONTROL_LAUNCH)
        return error_usage(err, "a new supervisor takes only the request that starts it");
    *launch = request.launch;
    return RESULT_OK;
}

void control_launch_answer(int socket, const struct error *failure)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    if (failure)
        control_encode_error(failure, &line);
    else
        control_encode_reply(CONTROL_LAUNCH, NULL, &line);
    /* If the client has gone, the sandbox goes on, and the next client finds its control socket. */
    send(socket, line.data, line.failed ? 0 : line.len, MSG_NOSIGNAL);
}
