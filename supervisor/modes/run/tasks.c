/* `keyweir exec` and `keyweir cp`: jobs that a caller waits for, on streams that it has sent. */
#include "supervisor/modes/run/tasks.h"

#include <errno.h>

#include "audit/tls_advice.h"
#include "base/clock.h"
#include "base/streams.h"
#include "console/pump.h"
#include "supervisor/environment.h"
#include "supervisor/modes/run/guest.h"
#include "supervisor/secrets/loans.h"

enum {
    LOANS_MAX = 16
};

struct task {
    struct guest_job job; /* first */
    LIST_ENTRY(task) link;
    struct guest *guest;
    struct caller *caller; /* NULL once it has gone */
    struct arena arena;
    enum task_kind kind;
    const char **argv;
    const char **env;
    struct console_streams streams;
    struct pump *pumps[2];
    struct loan loans[LOANS_MAX];
    size_t loan_count;
    struct order order;
    uint64_t started_ms;
    uint64_t noticed_ms;
    struct table tls_advice; /* that its caller has had */
    bool has_told_stop;
    int status;
    unsigned awaited; /* how many things must still end before the caller is answered */
    struct audit_event event;
    struct event_task record;
};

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

static void task_free(struct task *task)
{
    job_drop(task->guest, &task->job);
    end_loans(task);
    order_cancel(&task->order);
    pump_free(task->pumps[0]);
    pump_free(task->pumps[1]);
    close_streams(task);
    LIST_REMOVE(task, link);
    task->guest->task_count--;
    task->guest->active_ms = clock_awake_ms();
    tls_advice_free(&task->tls_advice);
    arena_free(&task->arena);
    free(task);
}

static void finish(struct task *task, struct reason reason)
{
    struct supervisor *supervisor = task->guest->supervisor;
    struct error err;

    task->record.exit = task->status;
    task->event.reason = reason.code ? reason : task->event.reason;
    task->event.ms = clock_ms() - task->started_ms;
    audit_add(supervisor->log, &task->event);
    supervisor_flush(supervisor);
    if (task->caller && task->status == JOB_CUT_SHORT) {
        error_set(&err, "%s", reason_text(reason).text);
        caller_refuse(task->caller, &err);
    } else if (task->caller) {
        caller_answer(task->caller, json_pack("{s:i, s:b}", "exit", task->status, "killed",
                                              task->job.was_killed));
    }
    task_free(task);
}

static void on_part_ended(void *context)
{
    struct task *task = context;

    if (--task->awaited)
        return;

    int cause = task->job.stream_failure;

    /* A broken pipe is the caller's own doing, and the caller tells of it. */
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

    if ((task->status = status) == JOB_CUT_SHORT)
        return;
    if (task->loan_count == 0) {
        on_part_ended(task);
        return;
    }
    /* The command returns only once the gate refuses its placeholders. */
    end_loans(task);
    task->order = (struct order){on_part_ended, task};
    gate_order_policy(task->guest->supervisor, &task->order);
}

static void on_notice(struct guest_job *job, const char *text)
{
    enum {
        NOTICE_EVERY_MS = 5000
    };
    struct task *task = (struct task *)job;

    if (clock_ms() - task->noticed_ms >= NOTICE_EVERY_MS &&
        !result_failed(control_send(task->caller->fd, json_pack("{s:s}", "notice", text), NULL)))
        task->noticed_ms = clock_ms();
}

void tasks_advise_on_tls(struct supervisor *supervisor, const char *text)
{
    struct guest *guest =
        supervisor_spec(supervisor)->launch->mode == &mode_run ? supervisor->mode_state : NULL;
    struct task *task;

    if (!guest)
        return;
    LIST_FOREACH (task, &guest->tasks, link)
        if (task->kind == TASK_COMMAND && tls_advice_add(&task->tls_advice, text) &&
            result_failed(control_send(task->caller->fd, json_pack("{s:s}", "notice", text), NULL)))
            continue; /* its caller has gone, and the sandbox's own output has the advice too */
}

/* Once until the caller has answered, so that a guest cannot fill the caller's socket. */
static void on_stopped(struct guest_job *job)
{
    struct task *task = (struct task *)job;

    if (!task->has_told_stop)
        task->has_told_stop = !result_failed(
            control_send(task->caller->fd, json_pack("{s:b}", "stopped", true), NULL));
}

static void on_wants_keys(struct guest_job *job)
{
    const struct task *task = (struct task *)job;

    /* A caller that has missed it takes its terminal with the first line that is typed. */
    if (result_failed(control_send(task->caller->fd, json_pack("{s:b}", "wants_keys", true), NULL)))
        return;
}

static uint64_t number_in(const json_t *message, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(message, key));
}

static struct winsize size_in(const json_t *message)
{
    return (struct winsize){(uint16_t)number_in(message, "rows"),
                            (uint16_t)number_in(message, "columns")};
}

/* The caller reads or writes a copy's files, so it is the one to have their hash. */
static void take_totals(struct task *task, const json_t *message)
{
    const char *failure = json_string_value(json_object_get(message, "failure"));

    task->record.sha256 =
        arena_string(&task->arena, span_of(json_string_value(json_object_get(message, "sha256"))));
    task->record.count = number_in(message, "files");
    *(task->kind == TASK_COPY_IN ? &task->event.received : &task->event.sent) =
        number_in(message, "bytes");
    task->event.reason =
        reason_copy(reason_with(failure ? REASON_JOB_FAILED : REASON_NONE, failure), &task->arena);
    on_part_ended(task);
}

static void follow(void *context, const json_t *message)
{
    struct task *task = context;
    struct winsize size = size_in(message);

    if (!message) {
        task->caller = NULL;
        finish(task, reason_of(REASON_CALLER_GONE));
    } else if (json_object_get(message, "signal")) {
        task->has_told_stop = false;
        job_tell(task->guest, &task->job, FRAME_SIGNAL,
                 span_bytes(&(char){(char)number_in(message, "signal")}, 1));
    } else if (json_object_get(message, "rows")) {
        job_tell(task->guest, &task->job, FRAME_RESIZE, span_bytes(&size, sizeof size));
    } else if (task->kind != TASK_COMMAND && !task->record.sha256) {
        take_totals(task, message);
    }
}

static void begin(void *context)
{
    struct task *task = context;
    struct error err;
    struct result started = job_start_task(task->guest, &task->job, &task->streams, task->kind,
                                           task->argv, task->env, &err);

    close_streams(task);
    if (result_failed(started))
        finish(task, reason_with(REASON_JOB_FAILED, err.text));
}

static struct result task_new(struct caller *caller, const json_t *request, struct task **made,
                              struct error *err)
{
    struct supervisor *supervisor = caller->supervisor;
    struct guest *guest = supervisor->mode_state;

    if (supervisor_spec(supervisor)->launch->mode != &mode_run)
        return error_usage(err,
                           "'%s' is no microVM, and only one from 'keyweir run' takes exec and cp",
                           supervisor_spec(supervisor)->id);
    if (supervisor->sandbox_pid <= 0)
        return error_set(err, "the sandbox '%s' %s", supervisor_spec(supervisor)->id,
                         supervisor->ending ? "has ended" : "is still starting; try again");
    if (guest->task_count == JOB_TASKS_MAX)
        return error_set(err, "a sandbox runs at most %d commands and copies at once; wait for one",
                         JOB_TASKS_MAX);
    if (caller->descriptors.count != COUNT_OF((*made)->streams.fds) ||
        json_array_size(json_object_get(request, "argv")) == 0)
        return error_usage(err, "the request lacks its streams or its arguments");

    struct task *task = *made = calloc(1, sizeof *task);

    if (!task)
        return error_no_memory(err);
    *task = (struct task){{.ended = on_job_ended, .hear = on_notice},
                          .guest = guest,
                          .caller = caller,
                          .started_ms = clock_ms(),
                          .status = JOB_CUT_SHORT,
                          .awaited = 1,
                          .event.task = &task->record};
    for (size_t i = 0; i < COUNT_OF(task->streams.fds); i++)
        task->streams.fds[i] = fd_move(&caller->descriptors.fds[i]);
    LIST_INSERT_HEAD(&guest->tasks, task, link);
    guest->task_count++;
    caller->follow = follow;
    caller->context = task;
    return RESULT_OK;
}

/* A shell expands "$KEY" before keyweir starts, so a real value easily lands in the command. */
static void take_arguments(struct task *task, const json_t *request)
{
    TEXTS_FOREACH (word, control_unpack_texts(json_object_get(request, "argv"), &task->arena)) {
        CLEANUP(buffer_free) struct buffer text = {0};

        loans_conceal(supervisor_secrets(task->guest->supervisor), task->loans, task->loan_count,
                      span_of(word), &text);
        task->arena.failed |= text.failed;
        texts_add(&task->arena, &task->argv, arena_printf(&task->arena, "%s", buffer_text(&text)));
    }
}

static struct result mask_output(struct task *task, enum stream_index index, struct error *err)
{
    struct supervisor *supervisor = task->guest->supervisor;
    int *callers = &task->streams.fds[index];
    struct pump_setup setup = {.owns_source = true,
                               .owns_target = true,
                               .is_interactive = task->streams.layout.is_terminal[index],
                               .leases = supervisor_leases(supervisor),
                               .done = on_part_ended,
                               .context = task};
    int guests;

    TRY(pipe_open(&setup.from, &guests, err));
    setup.to = *callers;
    *callers = guests;
    task->awaited++;
    return (task->pumps[index - STREAM_OUTPUT] = pump_new(supervisor_loop(supervisor), &setup))
               ? RESULT_OK
               : error_no_memory(err);
}

static struct result take_loans(struct task *task, const json_t *request, struct error *err)
{
    const char **wanted = control_unpack_texts(json_object_get(request, "secrets"), &task->arena);
    const char **values = control_unpack_texts(json_object_get(request, "value"), &task->arena);

    if (texts_count(wanted) > LOANS_MAX || texts_count(values) != texts_count(wanted))
        return error_usage(err, "a command takes at most %d secrets", LOANS_MAX);
    for (; wanted && wanted[task->loan_count]; task->loan_count++) {
        struct loan *loan = &task->loans[task->loan_count];

        TRY(loan_begin(supervisor_secrets(task->guest->supervisor), wanted[task->loan_count],
                       span_of(values[task->loan_count]), &task->arena, loan, err));
        environment_add_secret(task->guest->supervisor, loan->name, loan->placeholder, &task->arena,
                               &task->env);
        task->event.secrets[task->event.secret_count++] = loan->name;
    }
    return RESULT_OK;
}

static struct result prepare_command(struct task *task, const json_t *request, struct error *err)
{
    struct job_start *layout = &task->streams.layout;

    TEXTS_FOREACH (variable, task->guest->env)
        texts_add(&task->arena, &task->env, variable);
    TRY(take_loans(task, request, err));
    take_arguments(task, request);
    for (size_t i = 0; i < COUNT_OF(layout->is_terminal); i++)
        layout->is_terminal[i] =
            json_is_true(json_array_get(json_object_get(request, "terminals"), i));
    layout->merges_errors = json_is_true(json_object_get(request, "merges_errors"));
    layout->size = size_in(request);
    task->job.stopped = json_is_true(json_object_get(request, "job_control")) ? on_stopped : NULL;
    task->job.wants_keys = layout->is_terminal[STREAM_INPUT] ? on_wants_keys : NULL;
    task->event.kind = EVENT_EXEC;
    task->record = (struct event_task){task->argv, task->guest->workdir};
    TRY(mask_output(task, STREAM_OUTPUT, err));
    TRY(mask_output(task, STREAM_ERRORS, err));
    return task->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result tasks_exec(struct caller *caller, const json_t *request, struct error *err)
{
    struct task *task = NULL;

    TRY(task_new(caller, request, &task, err));
    if (result_failed(prepare_command(task, request, err))) {
        task_free(task);
        return RESULT_FAILED;
    }
    task->order = (struct order){begin, task};
    if (task->loan_count)
        gate_order_policy(caller->supervisor, &task->order);
    else
        begin(task);
    return RESULT_OK;
}

static json_t *writable_volumes(struct task *task)
{
    const struct machine_spec *machine =
        &supervisor_spec(task->guest->supervisor)->sandbox->machine;
    const char **sources = NULL;

    for (size_t i = 0; i < machine->volume_count; i++)
        if (!machine->volumes[i].is_read_only)
            texts_add(&task->arena, &sources, machine->volumes[i].source);
    return task->arena.failed ? NULL : control_pack_texts(sources);
}

/* The arguments are the guest's path, the name of what is copied, and the host's path. */
struct result tasks_copy(struct caller *caller, const json_t *request, struct error *err)
{
    bool is_inward = json_is_true(json_object_get(request, "inward"));
    struct task *task = NULL;

    TRY(task_new(caller, request, &task, err));
    take_arguments(task, request);

    const struct guest *guest = task->guest;
    uint64_t capacity =
        guest->disk.size + (uint64_t)lseek(guest->disk.image, 0, SEEK_END) +
        ((uint64_t)supervisor_spec(caller->supervisor)->sandbox->machine.memory_mib << 20);

    if (texts_count(task->argv) != 3 ||
        result_failed(control_send(caller->fd,
                                   json_pack("{s:I, s:o}", "capacity", (json_int_t)capacity,
                                             "writable", writable_volumes(task)),
                                   NULL))) {
        task_free(task);
        return error_usage(err, "the request lacks its paths");
    }
    task->kind = is_inward ? TASK_COPY_IN : TASK_COPY_OUT;
    task->job.hear = NULL;
    task->awaited++;
    task->event.kind = EVENT_FILE;
    task->event.direction = is_inward ? "in" : "out";
    task->event.path = task->argv[0];
    task->record.host_path = task->argv[2];
    task->argv[2] = NULL;
    begin(task);
    return RESULT_OK;
}

void tasks_close(struct guest *guest)
{
    for (struct task *task = LIST_FIRST(&guest->tasks), *next; task; task = next) {
        next = LIST_NEXT(task, link);
        task->status = JOB_CUT_SHORT;
        finish(task, reason_of(REASON_SANDBOX_ENDED_FIRST));
    }
}
