#include "vm-launcher/inspect/protocol.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"

struct transfer_deadline {
    bool is_set;
    uint64_t at_ms;
};

static struct transfer_deadline deadline_in(int time_limit_ms)
{
    return (struct transfer_deadline){.is_set = time_limit_ms != INSPECTOR_NO_TIME_LIMIT,
                                      .at_ms = clock_awake_ms() + (uint64_t)time_limit_ms};
}

static struct result wait_for(int socket, short event, struct transfer_deadline deadline)
{
    uint64_t now = clock_awake_ms();
    int left_ms = !deadline.is_set ? -1 : now < deadline.at_ms ? (int)(deadline.at_ms - now) : 0;
    int ready = poll(&(struct pollfd){.fd = socket, .events = event}, 1, left_ms);

    if (ready == 0)
        errno = ETIMEDOUT;
    return result_from(ready > 0 || errno == EINTR);
}

static struct result send_all(int socket, struct span bytes, struct transfer_deadline deadline)
{
    while (bytes.len) {
        ssize_t sent = send(socket, bytes.data, bytes.len, MSG_DONTWAIT | MSG_NOSIGNAL);

        if (sent >= 0)
            bytes = span_after(bytes, (size_t)sent);
        else
            TRY(errno == EAGAIN ? wait_for(socket, POLLOUT, deadline) : RESULT_FAILED);
    }
    return RESULT_OK;
}

static struct result receive_all(int socket, char *to, size_t len,
                                 struct transfer_deadline deadline)
{
    for (size_t done = 0; done < len;) {
        ssize_t got = recv(socket, to + done, len - done, MSG_DONTWAIT);

        if (got == 0)
            errno = ECONNRESET;
        if (got > 0)
            done += (size_t)got;
        else
            TRY(errno == EAGAIN ? wait_for(socket, POLLIN, deadline) : RESULT_FAILED);
    }
    return RESULT_OK;
}

struct result inspector_message_send(int socket, const struct buffer *message, int time_limit_ms)
{
    struct transfer_deadline deadline = deadline_in(time_limit_ms);
    uint32_t len = (uint32_t)message->len;

    if (message->failed || message->len > INSPECTOR_MESSAGE_MAX) {
        errno = message->failed ? ENOMEM : EMSGSIZE;
        return RESULT_FAILED;
    }
    TRY(send_all(socket, span_bytes(&len, sizeof len), deadline));
    return send_all(socket, buffer_span(message), deadline);
}

struct result inspector_message_receive(int socket, struct buffer *message, int time_limit_ms)
{
    struct transfer_deadline deadline = deadline_in(time_limit_ms);
    uint32_t len;

    TRY(receive_all(socket, (char *)&len, sizeof len, deadline));

    char *room = len <= INSPECTOR_MESSAGE_MAX ? buffer_reserve(message, len + 1) : NULL;

    if (!room) {
        errno = message->failed ? ENOMEM : EMSGSIZE;
        return RESULT_FAILED;
    }
    TRY(receive_all(socket, room, len, deadline));
    message->len += len;
    return RESULT_OK;
}
