/* For api/server/ alone. */
#pragma once

#include <llhttp.h>

#include "api/server/server.h"

enum client_stage {
    STAGE_HEAD,
    STAGE_BODY,
    STAGE_SERVING,
    STAGE_ANSWERING,
    STAGE_ANSWERED,
    /* Further input is read and discarded. Closing with unread input would reset the connection,
     * and the client could lose the answer. */
    STAGE_CLOSING,
};

struct client {
    struct exchange exchange; /* first, so that an exchange can be cast to its client */
    struct server *server;
    const struct server_handlers *handlers;
    struct bufferevent *connection;
    llhttp_t parser;
    enum client_stage stage;
    struct buffer head; /* the target, then each name and value; each ends in a NUL */
    size_t head_len;    /* the size of the head on the wire */
    size_t body_len;
    const char *query;
    bool keeps_alive;
    bool is_chunked;
    TAILQ_ENTRY(client) link;
};

/* connection.c */
void client_enter_stage(struct client *client, enum client_stage stage);

/* request.c */
void client_expect_request(struct client *client);
void client_parse(struct client *client);
