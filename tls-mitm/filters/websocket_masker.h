/* Masks the messages that a server sends over a WebSocket (RFC 6455, section 5.2). A secret may be
 * split between frames, so the payloads are masked as one stream and then put back behind their
 * headers. */
#pragma once

#include "vault/mask.h"

/* It starts zeroed. */
struct websocket_masker {
    uint64_t unread; /* payload bytes left in the incoming frame */
    bool ends_message;
    struct queue payloads; /* already masked */
    struct queue headers;  /* of struct waiting_header: headers that wait for their payloads */
    uint64_t unwritten;    /* payload bytes left in the outgoing frame */
};

/* Returns false if the frames are malformed, or use an extension. */
bool websocket_mask(struct websocket_masker *websocket, struct mask *mask, struct queue *in,
                    struct queue *out);

void websocket_masker_free(struct websocket_masker *websocket);
