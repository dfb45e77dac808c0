/* For api/server/ alone. */
#pragma once

#include <llhttp.h>

#include "api/server/server.h"

enum stage {
    STAGE_HEAD,
    STAGE_BODY,
    STAGE_SERVING,
    STAGE_ANSWERING,
    STAGE_ANSWERED,
    STAGE_CLOSING, /* what still comes is dropped: to close over it would lose the answer */
};

struct client {
    struct exchange exchange; /* first */
    struct server *server;
    const struct server_handlers *handlers;
    struct bufferevent *wire;
    llhttp_t parser;
    enum stage stage;
    struct buffer head; /* the target, then each name and value; each ends in a NUL */
    size_t head_len;    /* as sent */
    size_t body_len;
    const char *query;
    bool keeps_alive;
    bool is_chunked;
    TAILQ_ENTRY(client) link;
};

/* connection.c */
void client_enter(struct client *client, enum stage stage);

/* request.c */
void client_expect_request(struct client *client);
void client_parse(struct client *client);
