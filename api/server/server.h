/* An HTTP/1.1 server for our own APIs. It shows a request's head before it reads the body, so a
 * stranger costs it a few kilobytes; and when it is full, strangers and idlers go. */
#pragma once

#include <event2/bufferevent.h>
#include <sys/queue.h>

#include "api/route.h"
#include "base/address.h"
#include "base/texts.h"

enum {
    SERVER_CONNECTIONS_MAX = 1024,
    SERVER_HEAD_MAX = 16384,
};

/* One request and its answer. It lasts until `release`, which never comes from within a call. */
struct exchange {
    struct arena arena;
    const char *method;
    const char *path; /* as sent, without the query */
    struct address peer;
    bool is_own_user; /* ours or root, on a Unix socket, and from no sandbox */
    struct buffer body;
    enum http_status status; /* 0 until it is answered */

    /* For the handlers to set. */
    bool is_known; /* it has shown a token */
    size_t body_max;
    int spool; /* takes the body in place of `body`, and is closed at the end; or -1 */
    struct buffer answer_headers;   /* whole lines */
    void (*drained)(void *context); /* all that was written has left */
    void (*release)(void *context); /* the answer is out, or the client has gone */
    void *context;
};

struct server_handlers {
    /* The head has come. It may answer at once; else it sets `body_max`. */
    void (*admit)(struct exchange *exchange, void *context);
    /* The body has come. It answers, now or later. */
    void (*serve)(struct exchange *exchange, void *context);
    /* Answers with an error that the server has found. */
    void (*refuse)(struct exchange *exchange, enum http_status status, const char *text);
    /* Puts TLS over a socket, and takes it over. NULL for plain HTTP. */
    struct bufferevent *(*secure)(struct event_base *loop, int fd, void *context);
    void *context;
};

struct server;

/* Takes over `listener`. NULL without memory. */
struct server *server_new(struct event_base *loop, int listener, bool is_unix,
                          struct server_handlers handlers);
void server_free(struct server *server);

/* Each is NULL if it is absent. A parameter comes decoded. */
const char *exchange_header(const struct exchange *exchange, const char *name);
const char *exchange_parameter(struct exchange *exchange, const char *name);
/* Every value of a parameter, and every name, in the query's order. A failure marks the arena. */
const char **exchange_parameters(struct exchange *exchange, const char *name);
const char **exchange_parameter_names(struct exchange *exchange);

void exchange_answer(struct exchange *exchange, enum http_status status, const char *type,
                     struct span body);
/* The same in steps, for a body of unknown length. Without `is_whole`, the client sees it cut. */
void exchange_begin(struct exchange *exchange, const char *type);
void exchange_write(struct exchange *exchange, struct span bytes);
void exchange_end(struct exchange *exchange, bool is_whole);
