/* An HTTP/1.1 server for our own APIs. It lets the API check a request's head before it reads the
 * body, so an unauthenticated client costs only a few kilobytes. When it is full, it drops the
 * unauthenticated or idle client that has waited longest. */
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

/* One request and its answer. It is valid until `release` is called. That happens only from the
 * event loop, and never inside one of the functions below. */
struct exchange {
    struct arena arena;
    const char *method;
    const char *path; /* as sent, without the query */
    struct address peer;
    /* The peer is on a Unix socket, runs as our user or as root, and is not in a sandbox. */
    bool is_own_user;
    struct buffer body;
    enum http_status status; /* 0 until it is answered */

    /* For the handlers to set. */
    bool is_authenticated; /* the client is not dropped when the server is full */
    size_t body_max;
    int spool; /* A file that gets the body in place of `body`, or -1. The server closes it. */
    struct buffer answer_headers;   /* whole lines */
    void (*drained)(void *context); /* everything written so far has been sent */
    void (*release)(void *context); /* the answer was sent, or the client has gone */
    void *context;
};

struct server_handlers {
    /* Called when the head has arrived. It either answers at once, or sets `body_max`. */
    void (*admit)(struct exchange *exchange, void *context);
    /* Called when the body has arrived. It answers, now or later. */
    void (*serve)(struct exchange *exchange, void *context);
    /* Answers with an error that the server has found. */
    void (*refuse)(struct exchange *exchange, enum http_status status, const char *text);
    /* Puts TLS over a socket, and takes it over. NULL for plain HTTP. */
    struct bufferevent *(*secure)(struct event_base *loop, int fd, void *context);
    void *context;
};

struct server;

enum server_socket {
    SERVER_ON_TCP,
    SERVER_ON_UNIX, /* only here can a client be `is_own_user` */
};

/* Takes over `listener`. NULL without memory. */
struct server *server_new(struct event_base *loop, int listener, enum server_socket kind,
                          struct server_handlers handlers);
void server_free(struct server *server);

/* Each returns NULL if there is no such header or parameter. A parameter is percent-decoded. */
const char *exchange_header(const struct exchange *exchange, const char *name);
const char *exchange_parameter(struct exchange *exchange, const char *name);
/* Every value of a parameter, and every name, in the query's order. A failure marks the arena. */
const char **exchange_parameters(struct exchange *exchange, const char *name);
const char **exchange_parameter_names(struct exchange *exchange);

void exchange_answer(struct exchange *exchange, enum http_status status, const char *type,
                     struct span body);
enum answer_ending {
    ANSWER_CUT_SHORT, /* the client sees that the body is incomplete */
    ANSWER_COMPLETE,
};

/* Answers in steps, for a body of unknown length. */
void exchange_begin(struct exchange *exchange, const char *type);
void exchange_write(struct exchange *exchange, struct span bytes);
void exchange_end(struct exchange *exchange, enum answer_ending ending);
