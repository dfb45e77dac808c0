/* Reads a ClientHello (RFC 8446, section 4.1.2) without taking part in the handshake. */
#pragma once

#include "base/name.h"
#include "base/queue.h"

enum {
    TLS_RECORD_HEADER_SIZE = 5,
    TLS_RECORD_HANDSHAKE = 22,
    HELLO_SIZE_MAX = 32 << 10,
    SERVER_HELLO_START_SIZE = 43, /* a ServerHello up to the end of its random field */
};

enum hello_status {
    HELLO_MALFORMED,
    HELLO_INCOMPLETE,
    HELLO_WHOLE,
};

struct hello {
    char name[NAME_SIZE]; /* canonical; empty if SNI is missing or is an address */
    bool encrypted;       /* it has an encrypted ClientHello inside, or a dummy one */
    bool lacks_http;      /* it has ALPN, and offers no version of HTTP */
    size_t size;          /* in bytes, with the headers of its records */
};

/* Reads the ClientHello at the start of `bytes`, and leaves the queue unchanged. */
enum hello_status hello_read(const struct queue *bytes, struct hello *hello);

/* Returns whether the server's first bytes are a HelloRetryRequest. */
bool hello_is_retry_request(const struct queue *bytes);
