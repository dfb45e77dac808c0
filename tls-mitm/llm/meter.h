/* A meter watches the bytes of one stream, and accounts for the calls to models in them. */
#pragma once

#include "tls-mitm/http/stream.h"
#include "tls-mitm/llm/routes.h"

/* A meter sees bytes before they are passed on, and may deny the stream. */
struct meter_side {
    void (*feed)(void *meter, struct span bytes);
    void (*end)(void *meter); /* may be NULL */
};

struct meter_kind {
    /* Allocates the meter in the stream's arena. Returns NULL if memory runs out. */
    void *(*open)(struct stream *stream, enum llm_route route);
    void (*reply_head)(void *meter, const struct head *head); /* may be NULL */
    struct meter_side request;
    struct meter_side reply;
    /* Settles the calls that are still under way. */
    void (*close)(void *meter);
};

extern const struct meter_kind meter_exchange;
extern const struct meter_kind meter_socket;
