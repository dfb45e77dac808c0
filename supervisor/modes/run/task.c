/* What `exec` and `cp` share: a task's start, its end, its audit record and its caller's answer. */
#include "supervisor/modes/run/task.h"

#include <errno.h>

#include "base/clock.h"
#include "supervisor/tls_advice.h"
#include "vm-launcher/copy/copy.h"

static void close_streams(struct task *task)
{
    for (size_t i = 0; i < COUNT_OF(task->streams.fds); i++)
        fd_close(&task->streams.fds[i]);
}

static void end_loans(struct task *task)
{
    for (size_t i = 0; i < task->loan_count; i++)
        loan_end(supervisor_secrets(task->guest->supervisor), &task->loans[i]);
}

void task_free(struct task *task)
{
    job_drop(task->guest, &task->job);
    end_loans(task);
    gate_ack_cancel(&task->ack);
    pump_free(task->pumps[0]);
    pump_free(task->pumps[1]);
    close_streams(task);
    LIST_REMOVE(task, link);
    task->guest->task_count--;
    task->guest->active_ms = clock_awake_ms();
    tls_advice_free(&task->tls_advice);
    refusal_reader_free(&task->refusals);
    arena_free(&task->arena);
    free(task);
}

/* The caller gets the cause as a word. The caller and the log get the usual status of a failure. */
static enum control_copy_failure take_copy_failure(struct task *task)
{
    int status = task->status;

    if (task->kind == TASK_COMMAND ||
        (status != COPY_EXIT_NO_SUCH_FILE && status != COPY_EXIT_IS_A_FOLDER))
        return CONTROL_COPY_OTHER;
    task->status = EXIT_KEYWEIR_FAILED;
    return status == COPY_EXIT_NO_SUCH_FILE ? CONTROL_COPY_NO_SUCH_FILE : CONTROL_COPY_IS_A_FOLDER;
}

/* The caller has counted the files that it sent, and the guest may have stored none of them. */
static void note_failed_copy(struct task *task, enum control_copy_failure failure)
{
    static const char *const causes[] = {
        [CONTROL_COPY_OTHER] = "the copy failed in the guest",
        [CONTROL_COPY_NO_SUCH_FILE] = "the copy failed: the guest has no such file or folder",
        [CONTROL_COPY_IS_A_FOLDER] = "the copy failed: the guest's path is a folder"};

    if (task->kind == TASK_COPY_IN)
        task->record.count = 0;
    if (!task->event.reason.code)
        task->event.reason = reason_with(REASON_JOB_FAILED, causes[failure]);
}

static void finish(struct task *task, struct reason reason)
{
    struct supervisor *supervisor = task->guest->supervisor;
    enum control_copy_failure copy_failure = take_copy_failure(task);
    struct error err;

    task->record.exit = task->status;
    task->event.reason = reason.code ? reason : task->event.reason;
    if (task->has_timed_out) {
        task->record.exit = EXIT_TIME_LIMIT;
        task->event.reason = reason_of(REASON_COMMAND_TIMED_OUT);
    }
    if (task->kind != TASK_COMMAND && (task->status || task->event.reason.code))
        note_failed_copy(task, copy_failure);
    task->event.ms = clock_ms() - task->started_ms;
    netd_record(supervisor_netd(supervisor), &task->event);
    supervisor_flush(supervisor);
    if (task->caller && task->status == JOB_CUT_SHORT) {
        error_set(&err, "%s", reason_text(reason).text);
        caller_refuse(task->caller, &err);
    } else if (task->caller) {
        union control_reply reply = {.exit = {.status = (uint32_t)task->status,
                                              .was_killed = task->job.was_killed,
                                              .copy_failure = copy_failure}};

        caller_reply(task->caller, &reply);
    }
    task_free(task);
}

void task_part_ended(void *context)
{
    struct task *task = context;

    if (--task->parts_left)
        return;

    int cause = task->job.stream_failure;

    /* A pump's other failures mean that the caller closed its pipe, and the caller reports that. */
    for (size_t i = 0; i < COUNT_OF(task->pumps); i++)
        if (task->pumps[i] && pump_failure(task->pumps[i]) == ENOMEM)
            cause = ENOMEM;
    if (cause)
        task->status = JOB_CUT_SHORT;
    finish(task,
           cause ? reason_with(REASON_STREAMS_LOST, strerror(cause)) : reason_of(REASON_NONE));
}

static void on_job_ended(struct guest_job *job, int status)
{
    struct task *task = (struct task *)job;

    task->status = status;
    if (status == JOB_CUT_SHORT) /* tasks_close() answers the caller */
        return;
    if (task->loan_count == 0) {
        task_part_ended(task);
        return;
    }
    /* The caller is answered only once the gate refuses the lent placeholders. */
    end_loans(task);
    task->ack = (struct gate_ack){.done = task_part_ended, .context = task};
    netd_send_policy(supervisor_netd(task->guest->supervisor), &task->ack);
}

bool task_tell_caller(const struct task *task, struct control_event event)
{
    return !result_failed(caller_send_event(task->caller, &event));
}

void task_forward_input(const struct control_input *input, void *context)
{
    struct task *task = context;

    if (input->kind == CONTROL_INPUT_SIGNAL) {
        task->has_reported_stop = false;
        job_send(task->guest, &task->job, FRAME_SIGNAL,
                 span_bytes(&input->signal, sizeof input->signal));
    } else if (input->kind == CONTROL_INPUT_RESIZE) {
        struct winsize size = winsize_from_control(input->size);

        job_send(task->guest, &task->job, FRAME_RESIZE, span_bytes(&size, sizeof size));
    } else if (input->kind == CONTROL_INPUT_TIME_LIMIT) {
        task->has_timed_out = true;
    }
}

static void on_caller_gone(void *context)
{
    struct task *task = context;

    task->caller = NULL;
    finish(task, reason_of(REASON_CALLER_GONE));
}

void task_start(void *context)
{
    struct task *task = context;
    struct error err;
    struct result started = job_start_task(task->guest, &task->job, &task->streams, task->kind,
                                           task->argv, task->env, &err);

    close_streams(task);
    if (result_failed(started))
        finish(task, reason_with(REASON_JOB_FAILED, err.text));
}

struct result task_new(struct guest *guest, struct control_caller *caller,
                       struct descriptors *streams, const char *const *argv,
                       void (*on_input)(const struct control_input *input, void *task),
                       struct task **made, struct error *err)
{
    if (guest->task_count == JOB_TASKS_MAX)
        return error_set(err, "a sandbox runs at most %d commands and copies at once; wait for one",
                         JOB_TASKS_MAX);
    if (streams->count != CONTROL_STREAM_COUNT || texts_count(argv) == 0)
        return error_usage(err, "the request lacks its streams or its arguments");

    struct task *task = *made = calloc(1, sizeof *task);

    if (!task)
        return error_no_memory(err);
    *task = (struct task){.job.ended = on_job_ended,
                          .guest = guest,
                          .caller = caller,
                          .started_ms = clock_ms(),
                          .status = JOB_CUT_SHORT,
                          .parts_left = 1,
                          .event.task = &task->record};
    for (size_t i = 0; i < COUNT_OF(task->streams.fds); i++)
        task->streams.fds[i] = fd_move(&streams->fds[i]);
    LIST_INSERT_HEAD(&guest->tasks, task, link);
    guest->task_count++;
    caller_set_hooks(caller, (struct caller_hooks){
                                 .on_input = on_input, .on_gone = on_caller_gone, .context = task});
    return RESULT_OK;
}

const char *task_conceal(struct task *task, const char *given)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    loans_conceal(supervisor_secrets(task->guest->supervisor), task->loans, task->loan_count,
                  span_of(given), &text);
    task->arena.failed |= text.failed;
    return arena_printf(&task->arena, "%s", buffer_text(&text));
}

void task_take_arguments(struct task *task, const char *const *argv)
{
    TEXTS_FOREACH (word, argv)
        texts_add(&task->arena, &task->argv, task_conceal(task, word));
}

void tasks_close(struct guest *guest)
{
    for (struct task *task = LIST_FIRST(&guest->tasks), *next; task; task = next) {
        next = LIST_NEXT(task, link);
        task->status = JOB_CUT_SHORT;
        finish(task, reason_of(REASON_SANDBOX_ENDED_FIRST));
    }
}
