/* `keyweir wrap`: the sandbox is a host command in new namespaces, connected to the gate by a veth
 * pair. keyweir-wrap, in init/, is the first process of those namespaces. */
#include <errno.h>
#include <sched.h>
#include <signal.h>

#include "base/file.h"
#include "base/handover.h"
#include "base/helper.h"
#include "base/owning_event.h"
#include "console/interrupt.h"
#include "supervisor/modes/modes.h"
#include "supervisor/modes/wrap/covers/covers.h"
#include "supervisor/modes/wrap/forwarder.h"
#include "supervisor/modes/wrap/home.h"
#include "supervisor/modes/wrap/init/plan.h"
#include "supervisor/modes/wrap/system_files.h"
#include "supervisor/modes/wrap/variables.h"

struct wrapped_command {
    struct supervisor *supervisor;
    struct reservations reservations;
    struct project_search search; /* until the covers are planned */
    struct event *reports;        /* owns the socket to keyweir-wrap */
    struct forwarder *forwarder;
};

static void announce(struct supervisor *supervisor, const char *const *withheld)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    TEXTS_FOREACH (name, withheld)
        buffer_printf(&line, "%s%s", line.len ? ", " : "hidden from the command: ", name);
    if (!line.len)
        return;
    buffer_printf(&line, "; other files may still hold keys; list a key under "
                         "'secrets', or what must stay as it is under 'expose'");
    supervisor_notice(supervisor, buffer_text(&line));
}

static struct result make_plan(struct wrapped_command *wrapped, int *fd, struct error *err)
{
    CLEANUP(buffer_free) struct buffer plan = {0};
    struct supervisor *supervisor = wrapped->supervisor;
    const char **withheld = NULL;
    const char **env;

    TRY(wrap_variables(supervisor, &env, &withheld, err));
    TRY(wrap_covers_plan(supervisor, &wrapped->reservations, &wrapped->search, env, &plan,
                         &withheld, err));
    project_search_free(&wrapped->search);
    TRY(wrap_system_files_plan(supervisor, &plan, err));
    TRY(wrap_home_plan(supervisor, &plan, err));
    /* The variables go in the plan. In keyweir-wrap's own environment, an LD_PRELOAD among them
     * would run before anything is confined. */
    nv_add_texts(&plan, WRAP_VARIABLE, env);
    if (plan.failed)
        return error_no_memory(err);
    announce(supervisor, withheld);
    return file_in_memory("plan", buffer_span(&plan), fd, err);
}

/* Returns whether the command has stopped. */
static bool read_reports(struct wrapped_command *wrapped)
{
    char bytes[64];
    ssize_t len = recv(event_get_fd(wrapped->reports), bytes, sizeof bytes, MSG_DONTWAIT);

    if (len == 0 || (len < 0 && errno != EAGAIN))
        event_del(wrapped->reports);
    if (len > 0 && bytes[len - 1] == WRAP_KILLED)
        interrupt_note_death();
    return len > 0 && bytes[len - 1] == WRAP_STOPPED;
}

static void on_reports(evutil_socket_t fd, short what, void *context)
{
    struct wrapped_command *wrapped = context;

    (void)fd, (void)what;
    if (read_reports(wrapped))
        supervisor_suspend(wrapped->supervisor);
}

/* The loop may see keyweir-wrap end before it has read that program's last report. */
static void ended(void *state, int *status)
{
    struct wrapped_command *wrapped = state;

    (void)status;
    while (wrapped->reports && read_reports(wrapped))
        continue;
    forwarder_drain(wrapped->forwarder);
}

static struct result connect_sandbox(struct supervisor *supervisor, int helper, struct error *err)
{
    int gate_routes = supervisor_link(supervisor)->namespace[NAMESPACE_ROUTES];
    AUTO_CLOSE int sandbox_routes = -1;

    if (result_failed(handover_wait(helper, &sandbox_routes)))
        return error_set(err, "the sandbox could not be set up");
    TRY(device_add_veth(gate_routes, sandbox_routes, SANDBOX_DEVICE, err));
    TRY(routes_set_up_gate(gate_routes, &supervisor_link(supervisor)->addresses, err));
    TRY(routes_set_up_sandbox(sandbox_routes, &supervisor_link(supervisor)->addresses, err));
    TRY(supervisor_link_is_up(supervisor, err));
    /* A Ctrl-C that was typed meanwhile then ends the command's process before its exec. */
    console_relay_keys(supervisor_console(supervisor));
    return result_failed(handover_send(helper, -1)) ? error_errno(err, "cannot start the command")
                                                    : RESULT_OK;
}

static struct result start(void *state, const struct console_streams *streams, struct error *err)
{
    struct wrapped_command *wrapped = state;
    struct supervisor *supervisor = wrapped->supervisor;
    const int *stdio = streams->fds;
    AUTO_CLOSE int plan = -1;
    AUTO_CLOSE int connections = -1;
    struct child init;
    int ends[2];

    TRY(make_plan(wrapped, &plan, err));
    TRY(forwarder_new(supervisor, &wrapped->forwarder, &connections, err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_CLOSE int helper = ends[0];
    AUTO_CLOSE int helpers_end = ends[1];
    const int fds[WRAP_FD_COUNT] = {stdio[0], stdio[1], stdio[2], helpers_end, plan, connections};

    /* The namespaces belong to the gate's user namespace, because making a veth pair needs rights
     * over both ends. */
    const struct spawn spawn = {.argv = (char **)supervisor_command(supervisor),
                                .fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .new_session = true,
                                .namespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET,
                                .user_namespace =
                                    supervisor_link(supervisor)->namespace[NAMESPACE_USER]};

    TRY(helper_spawn(&init, HELPER_WRAP, &spawn, err));
    TRY(supervisor_adopt(supervisor, &init, err));
    fd_close(&helpers_end);
    TRY(connect_sandbox(supervisor, helper, err));
    ports_serve(supervisor);
    wrapped->reports =
        event_new(supervisor_loop(supervisor), helper, EV_READ | EV_PERSIST, on_reports, wrapped);
    if (!wrapped->reports)
        return error_no_memory(err);
    fd_move(&helper);
    return event_add(wrapped->reports, NULL) < 0 ? error_no_memory(err) : RESULT_OK;
}

static struct result prepare(struct supervisor *supervisor, void **state, struct error *err)
{
    const struct spec *spec = supervisor_spec(supervisor);

    /* The Sandboxfile's `command` is meant for a microVM, and is never run on the host. */
    if (!spec->launch->command[0] && !spec->launch->request.agent &&
        (!spec->sandbox->agent || spec->sandbox->command))
        return error_usage(
            err, "name the command to run, as in: keyweir wrap -- curl https://example.com");

    struct wrapped_command *wrapped = *state = malloc(sizeof *wrapped);

    if (!wrapped)
        return error_no_memory(err);
    *wrapped = (struct wrapped_command){
        .supervisor = supervisor, .reservations.lock = -1, .search = PROJECT_SEARCH_UNSTARTED};
    return project_search_begin(supervisor, &wrapped->search, err);
}

static void release(void *state)
{
    AUTO_FREE struct wrapped_command *wrapped = state;

    close_event(&wrapped->reports);
    forwarder_free(wrapped->forwarder);
    project_search_free(&wrapped->search);
    reservations_close(&wrapped->reservations);
}

static void send_signal(void *state, int number)
{
    struct wrapped_command *wrapped = state;
    struct supervisor *supervisor = wrapped->supervisor;

    supervisor_signal_process(supervisor, number);
}

static struct port_connection *forward(void *state, int client, uint16_t port)
{
    struct wrapped_command *wrapped = state;

    return forwarder_connect(wrapped->forwarder, client, port);
}

static struct result open_namespace(struct supervisor *supervisor, struct error *err)
{
    return namespace_create(NAMESPACE_WITHOUT_TAP, supervisor_link(supervisor)->namespace, err);
}

const struct mode mode_wrap = {
    .name = "wrap",
    .shares_host_files = true,
    .open = open_namespace,
    .prepare = prepare,
    .start = start,
    .signal = send_signal,
    .forward = forward,
    .ended = ended,
    .release = release,
};
