/* The messages between keyweir-front, which speaks HTTP, and keyweir-opensandbox, which decides.
 * Each is a name-value list after its length. Each request is answered before the next is sent. */
#pragma once

/* The fields of a request. */
#define RELAY_STAGE "stage" /* an enum relay_stage */
#define RELAY_METHOD "method"
#define RELAY_PATH "path"
#define RELAY_TOKEN "token"                     /* optional */
#define RELAY_FORWARDED_PROTO "forwarded_proto" /* optional */
#define RELAY_PEER "peer"                       /* a struct address */
#define RELAY_BODY "body"

/* The fields of an answer, which has a RELAY_BODY too. */
#define RELAY_STATUS "status"
#define RELAY_CONTENT_TYPE "content_type"
#define RELAY_ALLOW "allow" /* for the header of that name; optional */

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
    RELAY_STATUS_MAX = 599,
    RELAY_SEND_BODY = 0, /* in place of a status: the head is admitted */
    RELAY_BODY_MAX = 1 << 20,
    RELAY_REQUEST_MAX = RELAY_BODY_MAX + 65536,
};
