/* Takes the commands that other runs of keyweir send to this sandbox. */
#pragma once

#include "control/socket.h"
#include "supervisor/supervisor.h"

struct caller {
    LIST_ENTRY(caller) link;
    struct supervisor *supervisor;
    int fd;
    struct event *readable;
    struct buffer unread;
    struct descriptors descriptors; /* that came with the request */
    bool has_asked;
    bool awaits_end;
    struct order order;
    json_t *answer; /* for when the gate has obeyed `order`; or NULL */
    /* Set by a command that goes on. Gets each further message, and NULL if the caller has gone. */
    void (*follow)(void *context, const json_t *message);
    void *context;
};

MUST_USE struct result control_open(struct supervisor *supervisor, struct error *err);
void control_close(struct supervisor *supervisor);

/* Each is the caller's end. `answer` is taken over, and may be NULL. */
void caller_answer(struct caller *caller, json_t *answer);
void caller_refuse(struct caller *caller, const struct error *err);

/* commands.c: on success, it has answered the caller or will. */
MUST_USE struct result command_obey(struct caller *caller, const json_t *request,
                                    struct error *err);

/* status.c */
json_t *supervisor_status(const struct supervisor *supervisor);
