/* `keyweir exec`: runs one more command in the guest, with the secrets that are lent to it. */
#include "base/clock.h"
#include "base/streams.h"
#include "supervisor/environment.h"
#include "supervisor/modes/run/task.h"
#include "supervisor/tls_advice.h"

enum {
    NOTICE_EVERY_MS = 5000,
    MODE_EVENTS_AFTER_NOTICE = 4,
};

/* The caller needs the mode only to know when it may print a notice. So that a guest cannot fill
 * the caller's socket, it gets a few changes after each notice, of which the last one says raw. */
static void tell_raw_mode(struct task *task)
{
    if (task->is_raw == task->is_told_raw || (!task->is_raw && !task->mode_events_left) ||
        !task_tell_caller(
            task, (struct control_event){.kind = CONTROL_EVENT_RAW_MODE, .is_raw = task->is_raw}))
        return;
    task->is_told_raw = task->is_raw;
    task->mode_events_left -= task->mode_events_left != 0;
}

static void on_raw_mode(struct guest_job *job, bool is_raw)
{
    struct task *task = (struct task *)job;

    task->is_raw = is_raw;
    tell_raw_mode(task);
}

static bool tell_notice(struct task *task, const char *text)
{
    task->mode_events_left = MODE_EVENTS_AFTER_NOTICE;
    tell_raw_mode(task);
    return task_tell_caller(task,
                            (struct control_event){.kind = CONTROL_EVENT_NOTICE, .notice = text});
}

static void on_notice(struct guest_job *job, const char *text)
{
    struct task *task = (struct task *)job;

    if (clock_ms() - task->last_notice_ms >= NOTICE_EVERY_MS && tell_notice(task, text))
        task->last_notice_ms = clock_ms();
}

void tasks_advise_on_tls(void *state, const char *text)
{
    struct guest *guest = state;
    struct task *task;

    LIST_FOREACH (task, &guest->tasks, link)
        if (task->kind == TASK_COMMAND && tls_advice_add(&task->tls_advice, text))
            tell_notice(task, text);
}

void tasks_show_refusal(void *state, const struct refusal *refusal)
{
    struct guest *guest = state;
    struct task *task;

    LIST_FOREACH (task, &guest->tasks, link) {
        CLEANUP(buffer_free) struct buffer text = {0};

        if (task->kind == TASK_COMMAND)
            refusal_reader_take(&task->refusals, supervisor_spec(guest->supervisor), refusal,
                                &text);
        if (text.len)
            tell_notice(task, buffer_text(&text));
    }
}

/* No further stop is reported until the caller sends a signal, so that a guest cannot fill the
 * caller's socket. */
static void on_stopped(struct guest_job *job)
{
    struct task *task = (struct task *)job;

    if (!task->has_reported_stop)
        task->has_reported_stop =
            task_tell_caller(task, (struct control_event){.kind = CONTROL_EVENT_STOPPED});
}

static void on_wants_keys(struct guest_job *job)
{
    const struct task *task = (struct task *)job;

    /* If this event is lost, the caller still takes its terminal when the first line is typed. */
    task_tell_caller(task, (struct control_event){.kind = CONTROL_EVENT_WANTS_KEYS});
}

/* Puts a pump between the guest and the caller's stream. */
static struct result mask_output(struct task *task, enum stream_index index, struct error *err)
{
    struct supervisor *supervisor = task->guest->supervisor;
    int *caller_fd = &task->streams.fds[index];
    struct pump_setup setup = {.owns_source = true,
                               .owns_target = true,
                               .is_interactive = task->streams.layout.is_terminal[index],
                               .leases = supervisor_leases(supervisor),
                               .done = task_part_ended,
                               .context = task};
    int guest_fd;

    TRY(pipe_open(&setup.from, &guest_fd, err));
    setup.to = *caller_fd;
    *caller_fd = guest_fd;
    task->parts_left++;
    task->pumps[index - STREAM_OUTPUT] = pump_new(supervisor_loop(supervisor), &setup);
    return task->pumps[index - STREAM_OUTPUT] ? RESULT_OK : error_no_memory(err);
}

/* The secrets that were added after the guest's own variables were made. */
static void add_late_secrets(struct task *task)
{
    const struct supervisor *supervisor = task->guest->supervisor;

    TEXTS_FOREACH (name, secret_store_added(supervisor_secrets(supervisor)))
        if (secret_store_has(supervisor_secrets(supervisor), name))
            environment_add_secret(supervisor, name,
                                   leases_find(supervisor_leases(supervisor), name)->placeholder,
                                   &task->arena, &task->env);
}

static struct result take_loans(struct task *task, const struct control_exec *exec,
                                struct error *err)
{
    const char *const *wanted = exec->secrets;
    const char *const *values = exec->values;

    if (texts_count(wanted) > LOANS_MAX || texts_count(values) != texts_count(wanted))
        return error_usage(err, "a command takes at most %d secrets", LOANS_MAX);
    for (; wanted && wanted[task->loan_count]; task->loan_count++) {
        struct loan *loan = &task->loans[task->loan_count];
        struct span value = arena_copy(&task->arena, span_of(values[task->loan_count]));

        TRY(loan_begin(supervisor_secrets(task->guest->supervisor), wanted[task->loan_count], value,
                       &task->arena, loan, err));
        environment_add_secret(task->guest->supervisor, loan->name, loan->placeholder, &task->arena,
                               &task->env);
        task->event.secrets[task->event.secret_count++] = loan->name;
    }
    return RESULT_OK;
}

/* The guest takes the last variable of each name. */
static struct result take_options(struct task *task, const struct control_exec *exec,
                                  struct error *err)
{
    if (exec->workdir && exec->workdir[0] != '/')
        return error_usage(err, "the command's folder must start with '/'");
    TEXTS_FOREACH (variable, exec->env)
        texts_add(&task->arena, &task->env, task_conceal(task, variable));
    task->job.workdir = exec->workdir ? task_conceal(task, exec->workdir) : NULL;
    task->job.user = exec->user ? task_conceal(task, exec->user) : NULL;
    return RESULT_OK;
}

static struct result prepare_command(struct task *task, const struct control_exec *exec,
                                     struct error *err)
{
    struct job_start *layout = &task->streams.layout;

    TEXTS_FOREACH (variable, task->guest->env)
        texts_add(&task->arena, &task->env, variable);
    add_late_secrets(task);
    TRY(take_loans(task, exec, err));
    TRY(take_options(task, exec, err));
    task_take_arguments(task, exec->argv);
    for (size_t i = 0; i < COUNT_OF(layout->is_terminal); i++)
        layout->is_terminal[i] = exec->is_terminal[i];
    layout->merges_errors = exec->merges_errors;
    layout->size = winsize_from_control(exec->size);
    task->job.notify = on_notice;
    task->job.raw_mode = on_raw_mode;
    task->job.stopped = exec->has_job_control ? on_stopped : NULL;
    task->job.wants_keys = layout->is_terminal[STREAM_INPUT] ? on_wants_keys : NULL;
    task->event.kind = EVENT_EXEC;
    task->record = (struct event_task){
        .argv = task->argv, .cwd = task->job.workdir ? task->job.workdir : task->guest->workdir};
    TRY(mask_output(task, STREAM_OUTPUT, err));
    TRY(mask_output(task, STREAM_ERRORS, err));
    return task->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result tasks_exec(void *state, struct control_caller *caller,
                         struct control_request *request, struct error *err)
{
    struct guest *guest = state;
    struct task *task = NULL;

    TRY(task_new(guest, caller, &request->streams, request->exec.argv, task_forward_input, &task,
                 err));
    if (result_failed(prepare_command(task, &request->exec, err))) {
        task_free(task);
        return RESULT_FAILED;
    }
    netd_repeat_refusals(supervisor_netd(guest->supervisor)); /* this caller has seen none */
    task->ack = (struct gate_ack){.done = task_start, .context = task};
    if (task->loan_count)
        netd_send_policy(supervisor_netd(guest->supervisor), &task->ack);
    else
        task_start(task);
    return RESULT_OK;
}
