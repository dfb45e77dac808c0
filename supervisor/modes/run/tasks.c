/* `keyweir exec` and `keyweir cp`: jobs that a caller waits for, on streams that it has sent. */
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
    struct control_caller *caller; /* NULL once it has gone */
    struct arena arena;
    enum task_kind kind;
    const char **argv;
    const char **env;
    struct console_streams streams;
    struct pump *pumps[2];
    struct loan loans[LOANS_MAX];
    size_t loan_count;
    struct gate_ack ack;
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
    gate_ack_cancel(&task->ack);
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
    netd_record(supervisor_netd(supervisor), &task->event);
    supervisor_flush(supervisor);
    if (task->caller && task->status == JOB_CUT_SHORT) {
        error_set(&err, "%s", reason_text(reason).text);
        caller_refuse(task->caller, &err);
    } else if (task->caller) {
        union control_reply reply = {
            .exit = {.status = (uint32_t)task->status, .was_killed = task->job.was_killed}};

        caller_reply(task->caller, &reply);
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
    task->ack = (struct gate_ack){on_part_ended, task};
    netd_send_policy(supervisor_netd(task->guest->supervisor), &task->ack);
}

/* False if the caller has gone, or does not read. */
static bool tell_caller(const struct task *task, struct control_event event)
{
    return !result_failed(caller_send_event(task->caller, &event));
}

static void on_notice(struct guest_job *job, const char *text)
{
    enum {
        NOTICE_EVERY_MS = 5000
    };
    struct task *task = (struct task *)job;

    if (clock_ms() - task->noticed_ms >= NOTICE_EVERY_MS &&
        tell_caller(task, (struct control_event){.kind = CONTROL_EVENT_NOTICE, .notice = text}))
        task->noticed_ms = clock_ms();
}

void tasks_advise_on_tls(void *state, const char *text)
{
    struct guest *guest = state;
    struct task *task;

    LIST_FOREACH (task, &guest->tasks, link)
        if (task->kind == TASK_COMMAND && tls_advice_add(&task->tls_advice, text))
            tell_caller(task, (struct control_event){.kind = CONTROL_EVENT_NOTICE, .notice = text});
}

/* Once until the caller has answered, so that a guest cannot fill the caller's socket. */
static void on_stopped(struct guest_job *job)
{
    struct task *task = (struct task *)job;

    if (!task->has_told_stop)
        task->has_told_stop =
            tell_caller(task, (struct control_event){.kind = CONTROL_EVENT_STOPPED});
}

static void on_wants_keys(struct guest_job *job)
{
    const struct task *task = (struct task *)job;

    /* A caller that has missed it takes its terminal with the first line that is typed. */
    tell_caller(task, (struct control_event){.kind = CONTROL_EVENT_WANTS_KEYS});
}

static struct winsize as_winsize(struct control_terminal_size size)
{
    return (struct winsize){.ws_row = size.rows, .ws_col = size.columns};
}

/* The caller reads or writes a copy's files, so it is the one to have their hash. */
static void take_totals(struct task *task, const struct control_copy_totals *totals)
{
    const char *failure = totals->failure;

    task->record.sha256 = arena_string(&task->arena, span_of(totals->sha256));
    task->record.count = totals->files;
    *(task->kind == TASK_COPY_IN ? &task->event.received : &task->event.sent) = totals->bytes;
    task->event.reason =
        reason_copy(reason_with(failure ? REASON_JOB_FAILED : REASON_NONE, failure), &task->arena);
    on_part_ended(task);
}

static void on_input(const struct control_input *input, void *context)
{
    struct task *task = context;

    if (input->kind == CONTROL_INPUT_SIGNAL) {
        task->has_told_stop = false;
        job_tell(task->guest, &task->job, FRAME_SIGNAL,
                 span_bytes(&input->signal, sizeof input->signal));
    } else if (input->kind == CONTROL_INPUT_RESIZE) {
        struct winsize size = as_winsize(input->size);

        job_tell(task->guest, &task->job, FRAME_RESIZE, span_bytes(&size, sizeof size));
    } else if (input->kind == CONTROL_INPUT_COPY_TOTALS && task->kind != TASK_COMMAND &&
               !task->record.sha256) {
        take_totals(task, &input->copy_totals);
    }
}

static void on_caller_gone(void *context)
{
    struct task *task = context;

    task->caller = NULL;
    finish(task, reason_of(REASON_CALLER_GONE));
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

static struct result task_new(struct guest *guest, struct control_caller *caller,
                              struct descriptors *streams, const char *const *argv,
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
    *task = (struct task){{.ended = on_job_ended, .hear = on_notice},
                          .guest = guest,
                          .caller = caller,
                          .started_ms = clock_ms(),
                          .status = JOB_CUT_SHORT,
                          .awaited = 1,
                          .event.task = &task->record};
    for (size_t i = 0; i < COUNT_OF(task->streams.fds); i++)
        task->streams.fds[i] = fd_move(&streams->fds[i]);
    LIST_INSERT_HEAD(&guest->tasks, task, link);
    guest->task_count++;
    caller_set_hooks(caller, (struct caller_hooks){
                                 .on_input = on_input, .on_gone = on_caller_gone, .context = task});
    return RESULT_OK;
}

/* A shell expands "$KEY" before keyweir starts, so a real value easily lands in the command. */
static void take_arguments(struct task *task, const char *const *argv)
{
    TEXTS_FOREACH (word, argv) {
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

static struct result prepare_command(struct task *task, const struct control_exec *exec,
                                     struct error *err)
{
    struct job_start *layout = &task->streams.layout;

    TEXTS_FOREACH (variable, task->guest->env)
        texts_add(&task->arena, &task->env, variable);
    TRY(take_loans(task, exec, err));
    take_arguments(task, exec->argv);
    for (size_t i = 0; i < COUNT_OF(layout->is_terminal); i++)
        layout->is_terminal[i] = exec->is_terminal[i];
    layout->merges_errors = exec->merges_errors;
    layout->size = as_winsize(exec->size);
    task->job.stopped = exec->has_job_control ? on_stopped : NULL;
    task->job.wants_keys = layout->is_terminal[STREAM_INPUT] ? on_wants_keys : NULL;
    task->event.kind = EVENT_EXEC;
    task->record = (struct event_task){task->argv, task->guest->workdir};
    TRY(mask_output(task, STREAM_OUTPUT, err));
    TRY(mask_output(task, STREAM_ERRORS, err));
    return task->arena.failed ? error_no_memory(err) : RESULT_OK;
}

struct result tasks_exec(void *state, struct control_caller *caller,
                         struct control_request *request, struct error *err)
{
    struct guest *guest = state;
    struct task *task = NULL;

    TRY(task_new(guest, caller, &request->streams, request->exec.argv, &task, err));
    if (result_failed(prepare_command(task, &request->exec, err))) {
        task_free(task);
        return RESULT_FAILED;
    }
    task->ack = (struct gate_ack){begin, task};
    if (task->loan_count)
        netd_send_policy(supervisor_netd(guest->supervisor), &task->ack);
    else
        begin(task);
    return RESULT_OK;
}

static const char **writable_volumes(struct task *task)
{
    const struct machine_spec *machine =
        &supervisor_spec(task->guest->supervisor)->sandbox->machine;
    const char **sources = NULL;

    for (size_t i = 0; i < machine->volume_count; i++)
        if (!machine->volumes[i].is_read_only)
            texts_add(&task->arena, &sources, machine->volumes[i].source);
    return sources;
}

struct result tasks_copy(void *state, struct control_caller *caller,
                         struct control_request *request, struct error *err)
{
    struct guest *guest = state;
    const char *paths[] = {request->copy.guest_path, request->copy.name, request->copy.host_path,
                           NULL};
    bool is_inward = request->copy.is_inward;
    struct task *task = NULL;

    TRY(task_new(guest, caller, &request->streams, paths, &task, err));
    take_arguments(task, paths);

    uint64_t capacity =
        guest->disk.size + (uint64_t)lseek(guest->disk.image, 0, SEEK_END) +
        ((uint64_t)supervisor_spec(guest->supervisor)->sandbox->machine.memory_mib << 20);
    struct control_event limits = {
        .kind = CONTROL_EVENT_COPY_LIMITS,
        .copy_limits = {.capacity = capacity, .writable = writable_volumes(task)}};

    if (texts_count(task->argv) != COUNT_OF(paths) - 1 || task->arena.failed ||
        !tell_caller(task, limits)) {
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
