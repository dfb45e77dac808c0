/* Lines and descriptors over one control connection. */
#include "control/connection.h"

#include <errno.h>
#include <sys/socket.h>

#include "control/protocol.h"

enum {
    READ_SIZE = 16384
};

struct control_connection control_connection_over(int fd)
{
    /* The longest line then fits in the socket, so no sender needs a queue. */
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){CONTROL_MESSAGE_MAX}, sizeof(int));
    return (struct control_connection){.fd = fd, .line_max = CONTROL_MESSAGE_MAX};
}

void control_connection_close(struct control_connection *connection)
{
    fd_close(&connection->fd);
    descriptors_close(&connection->received);
    buffer_free(&connection->unread);
}

struct result control_connection_send(const struct control_connection *connection,
                                      const struct buffer *line, const struct descriptors *with)
{
    if (line->failed || line->len > connection->line_max) {
        errno = line->failed ? ENOMEM : E2BIG;
        return RESULT_FAILED;
    }

    ssize_t sent =
        send_with(connection->fd, buffer_span(line), with ? with : &(struct descriptors){0});

    if (sent >= 0 && (size_t)sent < line->len) {
        /* The peer must not take the next line for the rest of this one. */
        shutdown(connection->fd, SHUT_RDWR);
        errno = E2BIG;
    }
    return result_from(sent == (ssize_t)line->len);
}

enum control_read_outcome control_connection_read(struct control_connection *connection,
                                                  struct span *line)
{
    struct buffer *unread = &connection->unread;
    const char *end;

    if (connection->taken) {
        explicit_bzero(unread->data, connection->taken); /* the line may hold a secret */
        buffer_drop_front(unread, connection->taken);
        connection->taken = connection->searched = 0;
    }
    while (!(end = span_find(span_after(buffer_span(unread), connection->searched), SPAN("\n")))) {
        connection->searched = unread->len;

        char *room = unread->len < connection->line_max ? buffer_reserve(unread, READ_SIZE) : NULL;
        ssize_t len =
            room ? receive_with(connection->fd, room, READ_SIZE, &connection->received) : 0;

        if (len <= 0)
            return len < 0 && errno == EAGAIN ? CONTROL_READ_WAITING : CONTROL_READ_ENDED;
        unread->len += (size_t)len;
    }
    *line = span_bytes(unread->data, (size_t)(end - unread->data));
    connection->taken = line->len + 1;
    return CONTROL_READ_LINE;
}
