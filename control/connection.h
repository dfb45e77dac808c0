/* Lines and descriptors over one control connection, for the client and the server alike. */
#pragma once

#include "base/buffer.h"
#include "base/handover.h"

struct control_connection {
    int fd;
    size_t line_max; /* CONTROL_MESSAGE_MAX, unless it is raised */
    struct buffer unread;
    size_t searched; /* this much of `unread` has no line end */
    size_t taken;    /* the length of the line that was last returned, with its end */
    struct descriptors received;
};

enum control_read_outcome {
    CONTROL_READ_ENDED, /* the peer has closed the connection, or sent too long a line */
    CONTROL_READ_WAITING,
    CONTROL_READ_LINE,
};

/* Takes over `fd`. */
struct control_connection control_connection_over(int fd);
void control_connection_close(struct control_connection *connection);

/* Sends the whole line in one call. `with` may be NULL. errno tells the cause: E2BIG for a line
 * that is too long. */
MUST_USE struct result control_connection_send(const struct control_connection *connection,
                                               const struct buffer *line,
                                               const struct descriptors *with);

/* Blocks only if the socket does. `line` lasts until the next call. */
enum control_read_outcome control_connection_read(struct control_connection *connection,
                                                  struct span *line);
