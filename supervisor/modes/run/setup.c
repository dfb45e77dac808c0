/* The mode of a builder: a microVM that runs the steps of a setup, one job for each. Its main job
 * waits for them, and then lists their changes for keyweir-image. */
#include <fcntl.h>
#include <signal.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/streams.h"
#include "base/text.h"
#include "supervisor/modes/modes.h"
#include "supervisor/modes/run/guest.h"
#include "supervisor/modes/run/step_output.h"
#include "supervisor/setup/order.h"
#include "vm-launcher/change_list.h"

#define NO_VOLUMES_HINT "\n  steps see no volumes; run what needs your files in the sandbox itself"

enum {
    TIME_LIMIT_H = 2,
    SHOWN_COMMAND_MAX = 200,
};

struct builder {
    struct guest guest; /* first, so that the hooks of `run` work on a builder */
    const struct setup_order *order;
    size_t *steps_done;
    struct guest_job step;
    const char *step_argv[4];
    uint64_t step_started_ms;
    struct step_output output;
    struct step_output main_errors;
    int main_input; /* closed once all steps are done */
    struct event *time_limit;
    struct child converter;
};

static struct result prepare(struct supervisor *supervisor, void **state, struct error *err)
{
    const struct spec *spec = supervisor_spec(supervisor);
    const struct setup_order *order = spec->launch->setup.order;
    struct builder *builder = *state = malloc(sizeof *builder);

    if (!builder)
        return error_no_memory(err);
    *builder = (struct builder){.guest = guest_unprepared(supervisor),
                                .order = order,
                                .steps_done = spec->launch->setup.steps_done,
                                .output.pipe = -1,
                                .main_errors.pipe = -1,
                                .main_input = -1};

    struct guest *guest = &builder->guest;

    guest->disk.image = BUILDER_FD_IMAGE;
    if (order->disk) {
        guest->disk.name = order->disk;
        guest->disk.fd = BUILDER_FD_TARGET;
        guest->disk.size = (uint64_t)lseek(guest->disk.fd, 0, SEEK_END);
    } else {
        TRY(disk_make_scratch(spec->sandbox->machine.disk_size, &guest->disk, err));
    }
    TRY(image_read_description(guest->disk.image, "the image", supervisor_arena(supervisor),
                               &guest->image, err));
    return vm_prepare(&guest->vm, spec->launch->engine, err);
}

static const char *const *complete_command(void *state, const char *const *given,
                                           struct arena *arena)
{
    const struct builder *builder = state;

    (void)given, (void)arena;
    return builder->order->steps + builder->order->first_step;
}

static const char *what_is_left(const struct builder *builder)
{
    return builder->order->disk ? "the disk keeps what the steps have changed so far"
                                : "nothing was cached";
}

/* A kept disk is still written out. */
static void give_up(struct builder *builder, const struct error *why)
{
    supervisor_fail(builder->guest.supervisor, why);
    supervisor_stop(builder->guest.supervisor);
}

/* The start of the text, on one line. */
static const char *abridged(const struct builder *builder, struct span whole)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    while (span_ends_with(whole, SPAN("\n")))
        whole.len--;

    struct span start = span_first(whole, SHOWN_COMMAND_MAX);

    while (start.len && start.len < whole.len && (whole.data[start.len] & 0xc0) == 0x80)
        start.len--;
    replace_all(&text, start, SPAN("\n"), SPAN("; "));
    return arena_printf(supervisor_arena(builder->guest.supervisor), "%s%s", buffer_text(&text),
                        start.len < whole.len ? "..." : "");
}

struct step_text {
    struct span comment; /* its first line, if that is one; without the "#" */
    struct span command; /* the rest */
};

static struct step_text current_step(const struct builder *builder)
{
    struct span whole = span_of(builder->order->steps[*builder->steps_done]);
    struct span rest = whole;
    struct span first = span_split(&rest, '\n');

    if (!span_starts_with(first, SPAN("#")) || span_starts_with(first, SPAN("#!")))
        return (struct step_text){.command = whole};
    return (struct step_text){.comment = span_trim(span_after(first, 1)), .command = rest};
}

static const char *shown_command(const struct builder *builder)
{
    return abridged(builder, current_step(builder).command);
}

static const char *shown_title(const struct builder *builder)
{
    struct step_text step = current_step(builder);

    return abridged(builder, step.comment.len ? step.comment : step.command);
}

static struct result start_step(struct builder *builder, struct error *err)
{
    const struct setup_order *order = builder->order;
    struct guest *guest = &builder->guest;
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int writer = -1;
    struct console_streams streams;

    notice("%s: step %zu of %zu: %s", order->title, *builder->steps_done + 1,
           texts_count(order->steps), shown_title(builder));
    TRY(step_output_begin(&builder->output, supervisor_loop(guest->supervisor), &writer, err));
    memset(&streams, 0, sizeof streams); /* the layout's padding is sent to the guest too */
    streams.fds[STDIN_FILENO] = nothing;
    streams.fds[STDOUT_FILENO] = streams.fds[STDERR_FILENO] = writer;
    streams.layout.merges_errors = true;
    builder->step_argv[0] = "/bin/sh";
    builder->step_argv[1] = "-ec";
    builder->step_argv[2] = order->steps[*builder->steps_done];
    builder->step_started_ms = clock_ms();
    return job_start_task(guest, &builder->step, &streams, TASK_COMMAND, builder->step_argv,
                          guest->env, err);
}

static void record_step(const struct builder *builder, int status)
{
    const struct event_task task = {
        .argv = builder->step_argv, .cwd = builder->guest.workdir, .exit = status};
    enum reason_code reason = status == JOB_CUT_SHORT ? REASON_MACHINE_ENDED_FIRST : REASON_NONE;

    netd_record(supervisor_netd(builder->guest.supervisor),
                &(struct audit_event){.kind = EVENT_EXEC,
                                      .ms = clock_ms() - builder->step_started_ms,
                                      .task = &task,
                                      .reason = reason_of(reason)});
}

static void on_step_ended(struct guest_job *job, int status)
{
    struct builder *builder = (struct builder *)((char *)job - offsetof(struct builder, step));
    const struct setup_order *order = builder->order;
    struct error why;

    step_output_end(&builder->output);
    record_step(builder, status);
    if (status == JOB_CUT_SHORT || supervisor_has_failed(builder->guest.supervisor))
        return;
    if (status != EXIT_SUCCESS) {
        bool were_seen = order->caller_sees_output && !builder->output.has_unshown_lines;

        error_set(&why, "step %zu failed with the status %d, and %s: %s%s%s",
                  *builder->steps_done + 1, status, what_is_left(builder), shown_command(builder),
                  were_seen ? "" : buffer_text(&builder->output.last_lines),
                  order->may_expect_volumes ? NO_VOLUMES_HINT : "");
        give_up(builder, &why);
    } else if (!order->steps[++*builder->steps_done]) {
        if (!order->disk)
            notice("%s: saving the result", order->title);
        fd_close(&builder->main_input);
    } else if (result_failed(start_step(builder, &why))) {
        give_up(builder, &why);
    }
}

static void on_main_ended(struct guest_job *job, int status)
{
    struct builder *builder =
        (struct builder *)((char *)job - offsetof(struct builder, guest.main));
    struct error why;

    if (status == JOB_CUT_SHORT)
        return;
    builder->guest.status = status;
    if (builder->main_input >= 0)
        error_set(&why, "step %zu killed the process that waits for the steps, and %s: %s",
                  *builder->steps_done + 1, what_is_left(builder), shown_command(builder));
    else if (status != EXIT_SUCCESS || job->stream_failure)
        error_set(&why, "could not save the result; see above");
    else
        return;
    supervisor_fail(builder->guest.supervisor, &why);
}

static void on_converter_ended(int status, void *context)
{
    struct builder *builder = context;
    struct error why;

    if (status == EXIT_SUCCESS)
        return;
    error_set(&why, "could not save the result; see above");
    give_up(builder, &why);
}

/* `list` is where the guest's list of changes is to go. */
static struct result start_converter(struct builder *builder, int *list, struct error *err)
{
    CLEANUP(buffer_free) struct buffer certificate = {0};
    struct guest *guest = &builder->guest;
    AUTO_CLOSE int authority = -1;
    AUTO_CLOSE int reader = -1;

    authority_add_certificate(supervisor_authority(guest->supervisor), &certificate);
    if (certificate.failed)
        return error_no_memory(err);
    TRY(file_in_memory("authority", buffer_span(&certificate), &authority, err));
    TRY(pipe_open(&reader, list, err));
    fcntl(reader, F_SETFL, 0);

    const int fds[CHANGE_FD_COUNT] = {[STDIN_FILENO] = reader,
                                      [STDOUT_FILENO] = -1,
                                      [STDERR_FILENO] = STDERR_FILENO,
                                      [CHANGE_FD_OUTPUT] = BUILDER_FD_TARGET,
                                      [CHANGE_FD_IMAGE] = guest->disk.image,
                                      [CHANGE_FD_DISK] = guest->disk.fd,
                                      [CHANGE_FD_AUTHORITY] = authority};

    TRY(helper_spawn(&builder->converter, HELPER_IMAGE,
                     &(struct spawn){.argv = (char *[]){"--changes", NULL},
                                     .fds = fds,
                                     .fd_count = COUNT_OF(fds)},
                     err));
    return child_watch(&builder->converter, supervisor_loop(guest->supervisor), CHILD_NO_TIME_LIMIT,
                       on_converter_ended, builder, err);
}

/* Its errors are the guest's text too, so they are shown as a step's are. */
static struct result start_main_job(struct builder *builder, struct error *err)
{
    struct guest *guest = &builder->guest;
    AUTO_CLOSE int input = -1;
    AUTO_CLOSE int list = -1;
    AUTO_CLOSE int errors = -1;
    struct console_streams streams;

    TRY(pipe_open(&input, &builder->main_input, err));
    TRY(step_output_begin(&builder->main_errors, supervisor_loop(guest->supervisor), &errors, err));
    if (!builder->order->disk)
        TRY(start_converter(builder, &list, err));
    memset(&streams, 0, sizeof streams);
    streams.fds[STDIN_FILENO] = input;
    streams.fds[STDOUT_FILENO] = list >= 0 ? list : errors;
    streams.fds[STDERR_FILENO] = errors;
    guest->user = "0";
    guest->workdir = "/";
    guest->main.ended = on_main_ended;
    return job_start_task(guest, &guest->main, &streams, TASK_AWAIT_STEPS, (const char *[]){""},
                          NULL, err);
}

static void on_time_limit(evutil_socket_t fd, short what, void *context)
{
    struct error why;

    (void)fd, (void)what;
    error_set(&why, "the steps have run for %d hours, which is the limit, and %s", TIME_LIMIT_H,
              what_is_left(context));
    give_up(context, &why);
}

static struct result start(void *state, const struct console_streams *unused, struct error *err)
{
    struct builder *builder = state;
    const struct setup_order *order = builder->order;
    struct guest *guest = &builder->guest;
    struct supervisor *supervisor = guest->supervisor;
    const char **env = NULL;

    (void)unused;
    if (order->disk)
        notice("%s: the disk '%s' has not had these steps, so they run on it", order->title,
               order->disk);
    /* Nobody can answer a question of a package's. */
    texts_add(supervisor_arena(supervisor), &env, "DEBIAN_FRONTEND=noninteractive");
    TEXTS_FOREACH (variable, order->env)
        texts_add(supervisor_arena(supervisor), &env, variable);
    /* Other sandboxes may use the result, so it must not depend on this one's name. */
    TRY(guest_boot(
        guest,
        &(struct boot_extras){.hostname = "setup", .env = env, .lists_changes = !order->disk},
        err));
    builder->time_limit = evtimer_new(supervisor_loop(supervisor), on_time_limit, builder);
    if (!builder->time_limit ||
        evtimer_add(builder->time_limit, (&(struct timeval){.tv_sec = TIME_LIMIT_H * 3600L})) < 0)
        return error_no_memory(err);
    TRY(start_main_job(builder, err));
    guest->user = order->user ? order->user : guest->image.user;
    guest->workdir = *guest->image.workdir ? guest->image.workdir : "/";
    builder->step.ended = on_step_ended;
    return start_step(builder, err);
}

static void send_signal(void *state, int number)
{
    struct builder *builder = state;
    struct error why;

    if (number != SIGHUP && number != SIGINT && number != SIGTERM && number != SIGKILL)
        return;
    error_set(&why, "it was stopped, and %s", what_is_left(builder));
    give_up(builder, &why);
    child_kill(&builder->converter);
    mode_run.signal(state, SIGKILL);
}

static bool restart(void *state)
{
    return machine_fall_back(state);
}

static void ended(void *state, int *status)
{
    struct builder *builder = state;
    struct supervisor *supervisor = builder->guest.supervisor;
    struct error why;

    mode_run.ended(state, status);
    step_output_end(&builder->main_errors);
    if (supervisor_has_failed(supervisor)) {
        child_kill(&builder->converter);
    } else if (child_wait(&builder->converter) != EXIT_SUCCESS) {
        error_set(&why, "could not save the result; see above");
        supervisor_fail(supervisor, &why);
    }
}

static void release(void *state)
{
    struct builder *builder = state;

    child_kill(&builder->converter);
    step_output_free(&builder->output);
    step_output_free(&builder->main_errors);
    fd_close(&builder->main_input);
    if (builder->time_limit)
        event_free(builder->time_limit);
    mode_run.release(state);
}

static struct result open_namespace(struct supervisor *supervisor, struct error *err)
{
    return mode_run.open(supervisor, err);
}

const struct mode mode_setup = {
    .name = "setup",
    .has_guest = true,
    .has_fixed_policy = true,
    .open = open_namespace,
    .prepare = prepare,
    .complete_command = complete_command,
    .start = start,
    .signal = send_signal,
    .is_saving_data = storage_is_saving,
    .restart = restart,
    .ended = ended,
    .release = release,
};
