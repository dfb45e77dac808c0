/* Tracks where the messages of a binary stream end, for gRPC, Connect and AWS's event stream.
 * Masking holds back bytes that could start a secret, but the end of a message must not wait for
 * the next message. */
#pragma once

#include "tls-mitm/http/head.h"

struct message_boundaries {
    size_t header_size; /* 0 for a body of any other type */
    size_t header_seen;
    uint32_t length; /* the last four bytes of a header */
    uint64_t unread;
};

struct message_boundaries boundaries_of(const struct head *head);
/* Returns whether the last of these bytes is the end of a message. */
bool boundaries_follow(struct message_boundaries *boundaries, struct span bytes);
