/* Masks the messages that a server sends over a WebSocket (RFC 6455, section 5.2). A value may be
 * split between frames, so payloads are masked as one stream and put back behind their headers. */
#pragma once

#include "vault/mask.h"

/* Starts as zeros. */
struct websocket {
    uint64_t unread; /* of the payload of the frame that is coming in */
    bool ends_message;
    struct queue payloads; /* masked */
    struct queue headers;  /* each with its size, and the size of the payload that it waits for */
    uint64_t unwritten;    /* of the payload of the frame that is going out */
};

/* False if the frames are malformed, or use an extension. */
bool websocket_mask(struct websocket *websocket, struct mask *mask, struct queue *in,
                    struct queue *out);

void websocket_free(struct websocket *websocket);
