/* Blocking calls from a child, as the supervisor sees them. */
#include "control/handshake.h"

#include <errno.h>
#include <sys/socket.h>

#include "control/connection.h"

struct control_handshake {
    struct control_connection connection;
    enum control_request_kind kind; /* of the last request */
};

static struct result error_closed(struct error *err)
{
    return error_with_code(err, ERROR_NO_ANSWER, "a child has closed its control connection");
}

struct result control_handshake_open(struct control_handshake **opened, int *childs_end,
                                     struct error *err)
{
    AUTO_FREE struct control_handshake *handshake = calloc(1, sizeof *handshake);
    int ends[2];

    if (!handshake)
        return error_no_memory(err);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a control connection");
    handshake->connection = control_connection_over(ends[0]);
    handshake->connection.line_max = CONTROL_CHILD_MESSAGE_MAX;
    *childs_end = ends[1];
    *opened = MOVE(handshake);
    return RESULT_OK;
}

struct result control_handshake_receive(struct control_handshake *handshake, struct arena *arena,
                                        struct control_request *request, struct error *err)
{
    struct span line;

    if (control_connection_read(&handshake->connection, &line) != CONTROL_READ_LINE)
        return error_closed(err);
    TRY(control_decode_request(line, arena, request, err));
    handshake->kind = request->kind;
    request->streams = handshake->connection.received;
    handshake->connection.received.count = 0;
    return RESULT_OK;
}

struct result control_handshake_reply(struct control_handshake *handshake,
                                      const union control_reply *reply, struct error *err)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    control_encode_reply(handshake->kind, reply, &line);
    if (!result_failed(control_connection_send(&handshake->connection, &line, NULL)))
        return RESULT_OK;
    return errno == EPIPE ? error_closed(err) : error_errno(err, "cannot answer a child's request");
}

struct result control_handshake_finish(struct control_handshake *handshake,
                                       struct control_server *server, struct error *err)
{
    int fd = fd_move(&handshake->connection.fd);

    control_handshake_close(handshake);
    return control_server_adopt(server, fd, err);
}

void control_handshake_close(struct control_handshake *handshake)
{
    if (handshake)
        control_connection_close(&handshake->connection);
    free(handshake);
}
