/* Follows where the messages of a binary stream end: gRPC's and Connect's, and AWS's events. Their
 * last bytes may look like a value's start, and must not wait for the next message. */
#pragma once

#include "tls-mitm/http/head.h"

struct boundaries {
    size_t header_size; /* 0 for a body of any other type */
    size_t header_seen;
    uint32_t length; /* the last four bytes of a header */
    uint64_t unread;
};

struct boundaries boundaries_of(const struct head *head);
/* Returns whether these bytes end with a message's end. */
bool boundaries_follow(struct boundaries *boundaries, struct span bytes);
