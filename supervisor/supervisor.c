/* The parts of a supervisor that modes and the control server may use. */
#include "supervisor/supervisor_private.h"

const struct spec *supervisor_spec(const struct supervisor *supervisor)
{
    return supervisor->spec;
}

const char *const *supervisor_command(const struct supervisor *supervisor)
{
    return supervisor->command;
}

const struct console *supervisor_console(const struct supervisor *supervisor)
{
    return supervisor->console;
}

struct event_base *supervisor_loop(const struct supervisor *supervisor)
{
    return supervisor->loop;
}

struct sandbox_link *supervisor_link(struct supervisor *supervisor)
{
    return &supervisor->link;
}

struct identity *supervisor_identity(struct supervisor *supervisor)
{
    return &supervisor->identity;
}

struct home_files *supervisor_home_files(struct supervisor *supervisor)
{
    return &supervisor->home_files;
}

const struct authority *supervisor_authority(const struct supervisor *supervisor)
{
    return supervisor->authority;
}

int supervisor_roots(const struct supervisor *supervisor)
{
    return supervisor->roots;
}

time_t supervisor_start_time(const struct supervisor *supervisor)
{
    return supervisor->started;
}

struct arena *supervisor_arena(struct supervisor *supervisor)
{
    return &supervisor->arena;
}

void supervisor_notice(const struct supervisor *supervisor, const char *text)
{
    console_notice(supervisor->console, text);
}

void supervisor_closing_notice(const struct supervisor *supervisor, const char *text)
{
    /* A notice that did not fit into the socket would cost `stop` its reply. */
    char start[16 << 10];

    snprintf(start, sizeof start, "%s", text);
    supervisor_notice(supervisor, text);
    control_server_notify_waiting(supervisor->control, start);
}

void supervisor_show_start_notices(struct supervisor *supervisor)
{
    if (!supervisor->launch->start_hooks)
        detach_show_output(&supervisor->detachment);
}

void supervisor_announce(struct supervisor *supervisor, const char *line)
{
    const struct start_hooks *hooks = supervisor->launch->start_hooks;

    detach_announce(&supervisor->detachment, line);
    if (hooks)
        hooks->on_started(hooks->context);
}

void supervisor_want_keys(struct supervisor *supervisor)
{
    console_want_keys(supervisor->console);
}

void supervisor_note_raw_mode(struct supervisor *supervisor, bool is_raw)
{
    console_note_raw_mode(supervisor->console, is_raw);
}

const struct refusals *supervisor_refusals(const struct supervisor *supervisor)
{
    return &supervisor->refusals;
}

void supervisor_describe_mode(struct supervisor *supervisor, struct control_status *status)
{
    status->mode = supervisor->mode->name;
    if (supervisor->mode->describe)
        supervisor->mode->describe(supervisor->mode_state, status);
}

void supervisor_advise_on_tls(struct supervisor *supervisor, const char *text)
{
    if (supervisor->mode->advise_on_tls)
        supervisor->mode->advise_on_tls(supervisor->mode_state, text);
}

static struct result pass_to_mode(struct supervisor *supervisor, mode_request_hook *hook,
                                  struct control_caller *caller, struct control_request *request,
                                  struct error *err)
{
    const char *id = supervisor->spec->id;

    if (!hook)
        return error_usage(
            err, "'%s' is no microVM, and only one from 'keyweir run' takes exec and cp", id);
    if (!run_state_has_process(supervisor->state))
        return error_set(err, "the sandbox '%s' %s", id,
                         run_state_is_over(supervisor->state) ? "has ended"
                                                              : "is still starting; try again");
    return hook(supervisor->mode_state, caller, request, err);
}

struct result supervisor_exec(struct supervisor *supervisor, struct control_caller *caller,
                              struct control_request *request, struct error *err)
{
    return pass_to_mode(supervisor, supervisor->mode->exec, caller, request, err);
}

struct result supervisor_copy(struct supervisor *supervisor, struct control_caller *caller,
                              struct control_request *request, struct error *err)
{
    return pass_to_mode(supervisor, supervisor->mode->copy, caller, request, err);
}
