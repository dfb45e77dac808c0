/* A task is a job that a caller waits for, on streams that the caller has sent: one `keyweir exec`
 * or one `keyweir cp`. For task.c, exec.c and copy.c alone. */
#pragma once

#include "base/table.h"
#include "console/pump.h"
#include "supervisor/modes/run/guest.h"
#include "supervisor/refusals.h"
#include "supervisor/secrets/loans.h"

enum {
    LOANS_MAX = 16
};

struct task {
    struct guest_job job; /* first, so that a job's hooks can find the task */
    LIST_ENTRY(task) link;
    struct guest *guest;
    struct control_caller *caller; /* NULL once the caller has gone */
    struct arena arena;
    enum task_kind kind;
    const char **argv; /* for a copy, the path in the guest and the source's name */
    struct console_streams streams;
    uint64_t started_ms;
    int status;
    /* The caller is answered once all parts have ended: the job, each pump, and a copy's totals. */
    unsigned parts_left;
    struct audit_event event;
    struct event_task record;

    /* Only for `exec`. */
    const char **env;
    struct pump *pumps[2]; /* mask the output and the errors */
    struct loan loans[LOANS_MAX];
    size_t loan_count;
    struct gate_ack ack; /* waits until the gate knows that the loans have begun, or ended */
    uint64_t last_notice_ms;
    struct table tls_advice; /* what the caller has been told */
    struct refusal_reader refusals;
    bool is_raw;      /* the mode of the command's terminal */
    bool is_told_raw; /* the same, as the caller knows it */
    unsigned mode_events_left;
    bool has_reported_stop;
    bool has_timed_out; /* by its caller's limit */
};

/* Takes the request's streams. `on_input` gets what the caller sends later, and the task. */
MUST_USE struct result task_new(struct guest *guest, struct control_caller *caller,
                                struct descriptors *streams, const char *const *argv,
                                void (*on_input)(const struct control_input *input, void *context),
                                struct task **task, struct error *err);
/* Copies `argv` with a placeholder for each real value. A shell expands "$KEY" before keyweir
 * starts, so a real value easily gets into the arguments. */
void task_take_arguments(struct task *task, const char *const *argv);
/* The same for one text. The copy lasts as long as the task. */
const char *task_conceal(struct task *task, const char *given);
/* Where a function takes a `context`, that is the task.
 * Starts the job in the guest. After a failure, the caller is answered and the task is freed. */
void task_start(void *context);
/* After the last part, the task is recorded, answered and freed. */
void task_part_ended(void *context);
/* For a task that was never started. It is not recorded. */
void task_free(struct task *task);

/* Returns false if the caller has gone, or does not read. */
bool task_tell_caller(const struct task *task, struct control_event event);
/* Forwards a signal, or a terminal's new size, to the job. `context` is the task. */
void task_forward_input(const struct control_input *input, void *context);

static inline struct winsize winsize_from_control(struct control_terminal_size size)
{
    return (struct winsize){.ws_row = size.rows, .ws_col = size.columns};
}
