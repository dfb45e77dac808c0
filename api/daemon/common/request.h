/* One HTTP request to the daemon, as a route's handler sees it. */
#pragma once

#include <event2/event.h>

#include "api/daemon/common/route.h"
#include "api/daemon/common/settings.h"
#include "api/fields.h"
#include "api/server/server.h"
#include "base/json_text.h"
#include "control/client.h"
#include "policy/host_config.h"

enum {
    HTTP_STATUS_LIMIT = 600
};

struct daemon {
    const struct daemon_settings *settings;
    struct event_base *loop;
    /* SIGHUP replaces it, so keep no pointer into it from one turn of the loop to the next. */
    struct host_config config;
    struct path state;
    struct ssl_ctx_st *tls;
    struct server *unix_server;
    struct server *tcp_server; /* or NULL */
    struct event *signals[3];
    LIST_HEAD(, daemon_request) requests;
    LIST_HEAD(, startup) startups;
    uint64_t answer_counts[HTTP_STATUS_LIMIT]; /* by status; 0 is for a client that left first */
};

struct daemon_request {
    LIST_ENTRY(daemon_request) link;
    struct daemon *daemon;
    struct exchange *exchange;
    struct arena *arena;
    const struct daemon_route *route; /* or NULL */
    struct routing routing;
    const char *tenant; /* NULL on a route that needs no token */
    const char *state;  /* the tenant's state folder */
    const char *id;     /* of the sandbox in the path, or NULL */
    json_t *body;
    LIST_HEAD(, daemon_call) calls;
    /* The state of a route that answers later, and what releases it when the request ends. */
    void *work;
    void (*release_work)(void *work);
};

/* request.c */
/* Sets the request's `work` to zeroed memory that lasts as long as the request. */
void *request_work(struct daemon_request *request, size_t size, void (*release)(void *work));
/* A tenant's own state folder. */
const char *tenant_state(const struct daemon *daemon, const char *tenant, struct arena *arena);
/* The sandbox that the request's path names. */
struct control_address request_sandbox(const struct daemon_request *request);

/* answer.c */
/* Takes over `answer`, which is NULL for 204. */
void request_answer(struct daemon_request *request, enum http_status status, json_t *answer);
/* The error's code chooses the status. Does nothing if the request has been answered. */
void request_fail(struct daemon_request *request, const struct error *err);
/* Answers with an error that the HTTP server has found, and for which it has chosen the status. */
void answer_refusal(struct exchange *exchange, enum http_status status, const char *text);
/* A sandbox's status as a tenant sees it. */
json_t *sandbox_describe(const struct control_status *status);
