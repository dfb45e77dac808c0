/* Control calls that belong to an HTTP request, and that are cancelled when it ends. */
#pragma once

#include "api/daemon/common/request.h"

struct daemon_call_setup {
    struct control_address address;
    unsigned timeout_s;  /* or 0 */
    struct arena *arena; /* if set, holds the reply, which then outlasts `on_end` */
    /* Either `reply` or `err` is NULL. */
    void (*on_end)(struct daemon_request *request, const union control_reply *reply,
                   const struct error *err, void *context);
    void *context;
};

MUST_USE struct result call_start(struct daemon_request *request,
                                  const struct control_request *question,
                                  struct daemon_call_setup setup, struct error *err);

typedef struct result reply_handler(struct daemon_request *request,
                                    const union control_reply *reply, struct error *err);
/* Asks the sandbox in the request's path. A reply goes to `then`; an error becomes the answer. */
MUST_USE struct result call_sandbox(struct daemon_request *request,
                                    const struct control_request *question, reply_handler *then,
                                    struct error *err);

/* A reply handler that answers 204. */
reply_handler answer_no_content;

void calls_cancel(struct daemon_request *request);
/* Sends `input` on each of the request's open calls. */
void calls_send(struct daemon_request *request, const struct control_input *input);
