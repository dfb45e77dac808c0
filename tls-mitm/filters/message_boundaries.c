/* Reads the length prefixes of gRPC, Connect and AWS event-stream messages. */
#include "tls-mitm/filters/message_boundaries.h"

enum {
    GRPC_HEADER_SIZE = 5,  /* a flag, and the length of what follows */
    EVENT_HEADER_SIZE = 4, /* the length of the whole message */
};

struct message_boundaries boundaries_of(const struct head *head)
{
    const struct field *field = fields_find(&head->fields, "content-type");
    struct span type = field ? field->value : SPAN("");

    if (span_starts_with(type, SPAN("application/vnd.amazon.eventstream")))
        return (struct message_boundaries){.header_size = EVENT_HEADER_SIZE};
    if (span_starts_with(type, SPAN("application/connect+")) ||
        (span_starts_with(type, SPAN("application/grpc")) && !span_find(type, SPAN("-text"))))
        return (struct message_boundaries){.header_size = GRPC_HEADER_SIZE};
    return (struct message_boundaries){0};
}

bool boundaries_follow(struct message_boundaries *boundaries, struct span bytes)
{
    if (boundaries->header_size == 0)
        return false;
    while (bytes.len) {
        size_t skipped = span_first(bytes, boundaries->unread).len;

        boundaries->unread -= skipped;
        if (!skipped) {
            boundaries->length = boundaries->length << 8 | (uint8_t)bytes.data[0];
            boundaries->header_seen++;
        }
        if (boundaries->header_seen == boundaries->header_size) {
            boundaries->header_seen = 0;
            boundaries->unread = boundaries->length;
            if (boundaries->header_size == EVENT_HEADER_SIZE)
                boundaries->unread = (uint32_t)(boundaries->length - EVENT_HEADER_SIZE);
        }
        bytes = span_after(bytes, skipped ? skipped : 1);
    }
    return boundaries->unread == 0 && boundaries->header_seen == 0;
}
