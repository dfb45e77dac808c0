#include "vm-launcher/protocol.h"

#include "base/cursor.h"
#include "base/file.h"

struct result frame_send(int fd, enum frame_type type, struct span data)
{
    char bytes[FRAME_HEADER_SIZE + FRAME_DATA_MAX];

    data = span_first(data, FRAME_DATA_MAX);
    bytes[0] = (char)type;
    bytes[1] = (char)(data.len >> 8);
    bytes[2] = (char)data.len;
    if (data.len)
        memcpy(bytes + FRAME_HEADER_SIZE, data.data, data.len);
    return fd_write_all(fd, span_bytes(bytes, FRAME_HEADER_SIZE + data.len));
}

struct result frames_read(struct frame_reader *reader, int fd)
{
    memmove(reader->bytes, reader->bytes + reader->start, reader->end - reader->start);
    reader->end -= reader->start;
    reader->start = 0;

    ssize_t len = read(fd, reader->bytes + reader->end, sizeof reader->bytes - reader->end);

    reader->end += len > 0 ? (size_t)len : 0;
    return result_from(len > 0);
}

bool frames_next(struct frame_reader *reader, struct frame *frame)
{
    struct cursor in =
        cursor_over(span_bytes(reader->bytes + reader->start, reader->end - reader->start));

    frame->type = cursor_u8(&in);
    frame->data = cursor_prefixed(&in, 2);
    if (!in.failed)
        reader->start = reader->end - in.rest.len;
    return !in.failed;
}
