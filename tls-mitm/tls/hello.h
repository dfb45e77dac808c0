/* Reads a ClientHello (RFC 8446, section 4.1.2) without taking part in the handshake. */
#pragma once

#include "base/name.h"
#include "base/queue.h"

enum {
    TLS_RECORD_HEADER_SIZE = 5,
    TLS_RECORD_HANDSHAKE = 22,
    HELLO_SIZE_MAX = 32 << 10,
    SERVER_HELLO_START_SIZE = 43, /* up to the end of its random */
};

enum hello_status {
    HELLO_MALFORMED,
    HELLO_INCOMPLETE,
    HELLO_WHOLE,
};

struct hello {
    char name[NAME_SIZE]; /* canonical; empty if there is none, or an address */
    bool encrypted;       /* it has an encrypted one inside, or pretends to */
    bool lacks_http;      /* it names the protocols that it speaks, and none is HTTP */
    size_t size;          /* of its records */
};

/* Looks at the start of `bytes`, which stay in the queue. */
enum hello_status hello_read(const struct queue *bytes, struct hello *hello);

/* The server's first bytes ask the client for a second ClientHello. */
bool hello_is_retry_request(const struct queue *bytes);
