/* One request to the daemon, and all that serves it. For this folder alone. */
#pragma once

#include <event2/event.h>

#include "api/daemon/daemon.h"
#include "api/fields.h"
#include "api/server/server.h"
#include "control/socket.h"
#include "policy/host_config.h"

enum {
    FILE_SIZE_MAX = 1 << 30,
    HTTP_STATUS_LIMIT = 600,
};

enum trait {
    TRAIT_OPEN = 1,     /* needs no token */
    TRAIT_JSON = 2,     /* takes a JSON body */
    TRAIT_UPLOAD = 4,   /* takes a file */
    TRAIT_TRANSFER = 8, /* counts against the tenant's copies and commands */
};

struct daemon {
    const struct daemon_settings *settings;
    struct event_base *loop;
    struct host_config config; /* SIGHUP replaces it, so nothing of it is kept across the loop */
    struct path state;
    struct path program;
    struct ssl_ctx_st *tls;
    struct server *servers[2];
    struct event *signals[3];
    LIST_HEAD(, request) requests;
    LIST_HEAD(, creation) creations;
    uint64_t answers[HTTP_STATUS_LIMIT];
};

struct request {
    LIST_ENTRY(request) link;
    struct daemon *daemon;
    struct exchange *exchange;
    struct arena *arena;
    struct routing routing;
    const char *tenant; /* NULL on an open route */
    const char *id;     /* of the sandbox in the path, or NULL */
    json_t *body;
    LIST_HEAD(, call) calls;
    /* For a route that answers later. */
    void *work;
    void (*abandon)(void *work);
};

/* request.c */
extern const struct server_handlers request_handlers;
/* Takes over `answer`, which is NULL for 204. */
void request_answer(struct request *request, enum http_status status, json_t *answer);
void request_fail(struct request *request, const struct error *err);
/* Zeroed memory that lasts as long as the request, as its `work`. */
void *request_work(struct request *request, size_t size, void (*abandon)(void *work));
/* `below` in a tenant's state folder. */
const char *tenant_path(const struct daemon *daemon, const char *tenant, const char *below,
                        struct arena *arena);
/* Its folder of control sockets. */
MUST_USE struct result tenant_sockets(const char *tenant, int *folder, struct error *err);

/* call.c: a question to a netd. The request's end cancels it. */
struct call_setup {
    int folder;
    const char *id;
    json_t *question; /* taken over */
    const struct descriptors *with;
    unsigned timeout_s; /* or 0 */
    /* `answer` is NULL, and `err` set, if the sandbox refused, ended or was silent for too long. */
    void (*done)(struct request *request, json_t *answer, const struct error *err, void *context);
    void *context;
};
MUST_USE struct result call_start(struct request *request, struct call_setup setup,
                                  struct error *err);
/* To the request's own sandbox. Only a good answer reaches `then`; a failure is the request's. */
typedef struct result call_sequel(struct request *request, json_t *answer, struct error *err);
MUST_USE struct result call_sandbox(struct request *request, json_t *question, call_sequel *then,
                                    struct error *err);
call_sequel answer_nothing;
void calls_cancel(struct request *request);

/* survey.c: gets the status of each sandbox of `tenants`, with its "tenant" and "state". */
MUST_USE struct result survey_start(struct request *request, const char *const *tenants,
                                    call_sequel *then, struct error *err);

/* helper.c: a run of `keyweir` with a tenant's state. Set the fields before `pid`. */
struct helper {
    struct daemon *daemon;
    /* `err` has its words, and is NULL if it succeeded. */
    void (*done)(const struct error *err, void *context);
    void *context;
    bool gets_our_variables; /* with the host's secrets in them, which only a new sandbox needs */
    pid_t pid;
    int words;
    struct event *exited;
};
/* A stream of -1 is /dev/null. */
MUST_USE struct result helper_start(struct helper *helper, const char *tenant,
                                    const char *const *arguments, const char *const *variables,
                                    int input, int output, struct error *err);
/* Kills it, and `done` is not called. */
void helper_stop(struct helper *helper);

/* create.c */
void creations_free(struct daemon *daemon);
/* The Sandboxfile for one sandbox's keys. */
MUST_USE struct result sandboxfile_write(const char *name, const json_t *keys, struct buffer *out,
                                         struct error *err);

/* sandboxes.c: a status as a tenant sees it. */
json_t *sandbox_describe(const json_t *status);

extern const struct route daemon_routes[];
typedef struct result route_server(struct request *request, struct error *err);
route_server sandbox_create, sandbox_list, sandbox_get, sandbox_delete, sandbox_exec;
route_server policy_show, policy_replace, secret_list, secret_set, secret_renew, secret_revoke;
route_server file_put, file_get, tail_events, tail_output, metrics_show;
