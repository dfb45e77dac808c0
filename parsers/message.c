/* A message is its length in 4 bytes, and then that many bytes. */
#include "parsers/message.h"

#include <errno.h>

#include "base/file.h"
#include "parsers/protocol.h"

struct result parser_message_send(int socket, struct span message)
{
    if (message.len > PARSER_MESSAGE_MAX)
        return RESULT_FAILED;
    TRY(fd_write_all(socket, span_bytes(&(uint32_t){(uint32_t)message.len}, sizeof(uint32_t))));
    return fd_write_all(socket, message);
}

static struct result read_exactly(int socket, char *to, size_t len)
{
    for (ssize_t got; len; to += got, len -= (size_t)got)
        if ((got = TEMP_FAILURE_RETRY(read(socket, to, len))) <= 0)
            return RESULT_FAILED;
    return RESULT_OK;
}

struct result parser_message_receive(int socket, struct buffer *message)
{
    uint32_t len;

    TRY(read_exactly(socket, (char *)&len, sizeof len));
    if (len == 0)
        return RESULT_OK;

    char *room = len <= PARSER_MESSAGE_MAX ? buffer_reserve(message, len) : NULL;

    if (!room)
        return RESULT_FAILED;
    TRY(read_exactly(socket, room, len));
    message->len += len;
    return RESULT_OK;
}
