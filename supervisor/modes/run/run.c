/* `keyweir run`: the sandbox is a microVM, connected to the gate by a TAP device. */
#include <signal.h>

#include "base/clock.h"
#include "console/interrupt.h"
#include "supervisor/environment.h"
#include "supervisor/modes/modes.h"
#include "supervisor/modes/run/guest.h"
#include "supervisor/setup/setup.h"
#include "supervisor/trust.h"

struct guest guest_unprepared(struct supervisor *supervisor)
{
    return (struct guest){.supervisor = supervisor,
                          .vm = VM_UNPREPARED,
                          .disk = DISK_UNOPENED,
                          .files = FILE_GATE_UNOPENED,
                          .status = JOB_CUT_SHORT};
}

static struct result prepare(struct supervisor *supervisor, void **state, struct error *err)
{
    struct guest *guest = *state = malloc(sizeof *guest);

    if (!guest)
        return error_no_memory(err);
    *guest = guest_unprepared(supervisor);
    TRY(guest_prepare(guest, err));
    if (guest->disk.name) {
        TRY(disk_repair(&guest->disk, supervisor_link(supervisor)->namespace[NAMESPACE_USER], err));
        TRY(setup_update_disk(supervisor_spec(supervisor), &guest->disk, err));
    }
    return vm_prepare(&guest->vm, supervisor_spec(supervisor)->launch->engine, err);
}

static struct guest *guest_of_main_job(struct guest_job *job)
{
    return (struct guest *)((char *)job - offsetof(struct guest, main));
}

static void on_main_ended(struct guest_job *job, int status)
{
    struct guest *guest = guest_of_main_job(job);
    const struct event_task task = {
        .argv = supervisor_command(guest->supervisor), .cwd = guest->workdir, .exit = status};
    struct error lost;

    if (job->stream_failure) {
        error_set(&lost, "some of the command's input or output is lost: %s",
                  strerror(job->stream_failure));
        supervisor_fail(guest->supervisor, &lost);
    }
    if (status != JOB_CUT_SHORT)
        guest->status = status;
    netd_record(supervisor_netd(guest->supervisor),
                &(struct audit_event){.kind = EVENT_EXEC,
                                      .ms = clock_ms() - guest->started_ms,
                                      .task = &task,
                                      .reason = reason_of(status == JOB_CUT_SHORT
                                                              ? REASON_MACHINE_ENDED_FIRST
                                                              : REASON_NONE)});
}

static void on_main_wants_keys(struct guest_job *job)
{
    supervisor_want_keys(guest_of_main_job(job)->supervisor);
}

static void on_main_raw_mode(struct guest_job *job, bool is_raw)
{
    supervisor_note_raw_mode(guest_of_main_job(job)->supervisor, is_raw);
}

static void on_main_stopped(struct guest_job *job)
{
    supervisor_suspend(guest_of_main_job(job)->supervisor);
}

/* Whether `env` sets the name that `variable` sets. */
static bool sets_same_name(const char *const *env, const char *variable)
{
    struct span name_and_sign = span_first(span_of(variable), strcspn(variable, "=") + 1);

    TEXTS_FOREACH (other, env)
        if (span_starts_with(span_of(other), name_and_sign))
            return true;
    return false;
}

static struct result make_environment(struct guest *guest, const char *const *extra,
                                      struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    const char **own;

    TRY(environment_make(supervisor, NULL, GUEST_CA_BUNDLE, &own, err));
    TEXTS_FOREACH (variable, extra)
        texts_add(supervisor_arena(supervisor), &own, variable);
    TEXTS_FOREACH (variable, guest->image.env)
        if (!sets_same_name(own, variable))
            texts_add(supervisor_arena(supervisor), &guest->env, variable);
    TEXTS_FOREACH (variable, own)
        texts_add(supervisor_arena(supervisor), &guest->env, variable);
    return supervisor_arena(supervisor)->failed ? error_no_memory(err) : RESULT_OK;
}

/* The variables that must survive sudo and login shells in the guest: those that make clients trust
 * the gate, git's settings, and the secrets'. */
static const char **list_carried_names(struct supervisor *supervisor)
{
    static const char *const git_settings[] = {"GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_*",
                                               "GIT_CONFIG_VALUE_*", NULL};
    const char **names = NULL;

    TEXTS_FOREACH (name, trust_variables)
        texts_add(supervisor_arena(supervisor), &names, name);
    TEXTS_FOREACH (name, git_settings)
        texts_add(supervisor_arena(supervisor), &names, name);
    for (size_t i = 0; i < supervisor_spec(supervisor)->sandbox->secret_count; i++)
        TEXTS_FOREACH (name, supervisor_spec(supervisor)->sandbox->secrets[i].variables)
            texts_add(supervisor_arena(supervisor), &names, name);
    return names;
}

struct result guest_boot(struct guest *guest, const struct boot_extras *extras, struct error *err)
{
    struct supervisor *supervisor = guest->supervisor;
    CLEANUP(trust_free) struct trust trust = {0};
    struct link_addresses *addresses = &supervisor_link(supervisor)->addresses;

    TRY(trust_make(supervisor_spec(supervisor)->config->ca_file, supervisor_roots(supervisor),
                   supervisor_authority(supervisor), &trust, err));
    TRY(make_environment(guest, extras->env, err));
    TRY(routes_set_up_gate(supervisor_link(supervisor)->namespace[NAMESPACE_ROUTES], addresses,
                           err));
    TRY(supervisor_link_is_up(supervisor, err));

    struct vm_boot boot = {
        .machine = &supervisor_spec(supervisor)->sandbox->machine,
        .disk = &guest->disk,
        .user_namespace = supervisor_link(supervisor)->namespace[NAMESPACE_USER],
        .tap = supervisor_link(supervisor)->namespace[NAMESPACE_TAP],
        .address = {addresses->sandbox[FAMILY_IPV4], addresses->sandbox[FAMILY_IPV6]},
        .gateway = {addresses->gateway[FAMILY_IPV4].address,
                    addresses->gateway[FAMILY_IPV6].address},
        .hostname = extras->hostname,
        .lists_changes = extras->lists_changes,
        .ca_bundle = buffer_span(&trust.bundle),
        .java_store = buffer_span(&trust.java_store),
        .chromium_policy = buffer_span(&trust.chromium_policy),
        .anchors = buffer_span(&trust.anchors),
        .authority = buffer_span(&trust.authority),
        .user = guest->user,
        .home_files = buffer_span(&supervisor_home_files(supervisor)->list),
        .variables = guest->env,
        .carried_names = list_carried_names(supervisor),
        .git_settings = git_settings_make(guest),
        .worktree_paths = machine_worktree_paths(&supervisor_spec(supervisor)->sandbox->machine,
                                                 supervisor_arena(supervisor)),
    };

    if (supervisor_arena(supervisor)->failed)
        return error_no_memory(err);
    TRY(file_gate_open(guest, &boot, err));
    exported_keys_mention(guest, MENTION_AT_START);
    supervisor_show_start_notices(guest->supervisor);
    TRY(vm_start(&guest->vm, &boot, err));
    TRY(supervisor_adopt(supervisor, &guest->vm.process, err));
    guest->started_ms = clock_ms();
    return machine_watch(guest, err);
}

static void send_signal(void *state, int number)
{
    struct guest *guest = state;
    struct supervisor *supervisor = guest->supervisor;
    struct winsize size;

    if (!guest->is_up && (number == SIGTSTP || number == SIGCONT)) /* there is no command yet */
        return;
    if (number == SIGWINCH) {
        if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
            job_send(guest, &guest->main, FRAME_RESIZE, span_bytes(&size, sizeof size));
        return;
    }
    if (number == SIGKILL)
        guest->killed_ms = clock_ms();
    if (guest->is_up && (number != SIGKILL || storage_outlasts_guest(guest))) {
        job_send(guest, &guest->main, FRAME_SIGNAL, span_bytes(&(char){(char)number}, 1));
    } else {
        guest->status = EXIT_SIGNAL_BASE + number;
        guest->main.was_killed = true;
        supervisor_signal_process(supervisor, SIGKILL);
    }
}

/* A guest that is still booting has no terminal to turn the key into a signal. */
static void on_interrupt_key(void *state, int number)
{
    struct guest *guest = state;

    if (!guest->is_up && run_state_has_process(supervisor_state(guest->supervisor)))
        send_signal(guest, number);
}

static struct result start(void *state, const struct console_streams *streams, struct error *err)
{
    struct guest *guest = state;
    struct supervisor *supervisor = guest->supervisor;

    TRY(guest_boot(
        guest, &(struct boot_extras){.hostname = supervisor_spec(supervisor)->sandbox->name}, err));
    guest->main.ended = on_main_ended;
    guest->main.wants_keys = on_main_wants_keys;
    guest->main.raw_mode = on_main_raw_mode;
    guest->main.stopped = supervisor_spec(supervisor)->launch->detach ? NULL : on_main_stopped;
    console_watch_interrupts(supervisor_console(supervisor), on_interrupt_key, guest);
    TRY(idle_watch(guest, err));
    return job_start_task(guest, &guest->main, streams, TASK_COMMAND,
                          supervisor_command(supervisor), guest->env, err);
}

static void describe(void *state, struct control_status *status)
{
    const struct guest *guest = state;

    /* A kept disk has the image that it was made from, whatever the file says now. */
    status->image = guest->disk.name
                        ? guest->disk.label.image
                        : supervisor_spec(guest->supervisor)->sandbox->machine.image.text;
    status->idle_timeout_s = idle_timeout_of(state);
}

static bool restart(void *state)
{
    return machine_fall_back(state);
}

static void ended(void *state, int *status)
{
    struct guest *guest = state;

    machine_finish(guest);
    storage_finish(guest);
    file_gate_finish(guest);
    if (guest->main.was_killed)
        interrupt_note_death();
    if (guest->status != JOB_CUT_SHORT)
        *status = guest->status;
    if (guest->status > 0 && guest->status < EXIT_CANNOT_EXECUTE)
        exported_keys_mention(guest, MENTION_AFTER_FAILURE);
    jobs_cut_short(guest);
    tasks_close(guest);
}

static void release(void *state)
{
    AUTO_FREE struct guest *guest = state;

    machine_unwatch(guest);
    if (guest->idle_check)
        event_free(guest->idle_check);
    vm_free(&guest->vm);
    file_gate_close(&guest->files);
    disk_close(&guest->disk);
}

static struct result open_namespace(struct supervisor *supervisor, struct error *err)
{
    return namespace_create(NAMESPACE_WITH_TAP, supervisor_link(supervisor)->namespace, err);
}

const struct mode mode_run = {
    .name = "run",
    .has_guest = true,
    .open = open_namespace,
    .prepare = prepare,
    .complete_command = guest_complete_command,
    .start = start,
    .signal = send_signal,
    .describe = describe,
    .exec = tasks_exec,
    .copy = tasks_copy,
    .forward = guest_forward,
    .advise_on_tls = tasks_advise_on_tls,
    .show_refusal = tasks_show_refusal,
    .is_saving_data = storage_is_saving,
    .restart = restart,
    .ended = ended,
    .release = release,
};
