/* Between keyweir-front, which speaks HTTP, and netd. Each message follows its length, and each
 * request is answered before the next.
 *
 * A request: a byte that is 1 for a trial, which only asks whether its body is worth reading;
 * method, path, token and X-Forwarded-Proto as strings; the peer's address; the body.
 * An answer: the status in 2 bytes, or 0 for "it is"; type and Allow as strings; the body. */
#pragma once

enum {
    FRONT_FD_RELAY = 3,
    FRONT_FD_LISTENER,
    FRONT_FD_COUNT
};

enum {
    RELAY_LENGTH_WIDTH = 4,
    RELAY_BODY_MAX = 1 << 20,
    RELAY_REQUEST_MAX = RELAY_BODY_MAX + 65536,
};
