/* The messages between keyweir-front, which speaks HTTP, and keyweir-opensandbox, which decides.
 * Each message follows its length, and each request is answered before the next is sent.
 *
 * A request has its stage in one byte; the method, path, token and X-Forwarded-Proto as strings;
 * the peer's address; and the body. An answer has the status; the content type and the Allow header
 * as strings; and the body. */
#pragma once

enum {
    FRONT_FD_RELAY = 3,
    FRONT_FD_LISTENER,
    FRONT_FD_COUNT
};

/* An HTTP request is relayed twice, so that no body is read for a client without the token. */
enum relay_stage {
    RELAY_HEAD,
    RELAY_WHOLE,
};

enum {
    RELAY_LENGTH_WIDTH = 4,
    RELAY_STATUS_WIDTH = 2,
    RELAY_SEND_BODY = 0, /* in place of a status: the head is admitted */
    RELAY_BODY_MAX = 1 << 20,
    RELAY_REQUEST_MAX = RELAY_BODY_MAX + 65536,
};
