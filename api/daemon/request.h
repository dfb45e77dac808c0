/* One request to the daemon, and all that serves it. For this folder alone. */
#pragma once

#include <event2/event.h>

#include "api/daemon/daemon.h"
#include "api/fields.h"
#include "api/server/server.h"
#include "base/json_text.h"
#include "control/client.h"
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
    const char *state;  /* the tenant's state folder */
    const char *id;     /* of the sandbox in the path, or NULL */
    json_t *body;
    LIST_HEAD(, daemon_call) calls;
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
/* A tenant's own state folder. */
const char *tenant_state(const struct daemon *daemon, const char *tenant, struct arena *arena);
/* The sandbox that the request's path names. */
struct control_address request_sandbox(const struct request *request);

/* call.c */
struct daemon_call_setup {
    struct control_address address;
    unsigned timeout_s;  /* or 0 */
    struct arena *arena; /* if set, the reply borrows from it, and so outlasts `on_end` */
    /* Either `reply` or `err` is NULL. */
    void (*on_end)(struct request *request, const union control_reply *reply,
                   const struct error *err, void *context);
    void *context;
};
/* The request's end cancels the call. */
MUST_USE struct result call_start(struct request *request, const struct control_request *question,
                                  struct daemon_call_setup setup, struct error *err);
/* Asks the request's own sandbox. A reply goes to `then`, and an error becomes the answer. */
typedef struct result reply_handler(struct request *request, const union control_reply *reply,
                                    struct error *err);
MUST_USE struct result call_sandbox(struct request *request, const struct control_request *question,
                                    reply_handler *then, struct error *err);
reply_handler answer_no_content;
void calls_cancel(struct request *request);

/* survey.c */
struct surveyed_sandbox {
    TAILQ_ENTRY(surveyed_sandbox) link;
    const char *tenant;
    const char *id;
    bool has_answered;
    struct control_status status; /* zeros unless it has answered */
};
TAILQ_HEAD(surveyed_sandboxes, surveyed_sandbox);
typedef struct result survey_handler(struct request *request,
                                     const struct surveyed_sandboxes *sandboxes, struct error *err);
/* Gets the status of each running sandbox of `tenants`. */
MUST_USE struct result survey_start(struct request *request, const char *const *tenants,
                                    survey_handler *then, struct error *err);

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
json_t *sandbox_describe(const struct control_status *status);

extern const struct route daemon_routes[];
typedef struct result route_server(struct request *request, struct error *err);
route_server sandbox_create, sandbox_list, sandbox_get, sandbox_delete, sandbox_exec;
route_server policy_show, policy_replace, secret_list, secret_set, secret_renew, secret_revoke;
route_server file_put, file_get, tail_events, tail_output, metrics_show;
