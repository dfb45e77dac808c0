/* The link of `keyweir wrap`: a host command in namespaces of its own, at the end of a veth. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/handover.h"
#include "base/helper.h"
#include "base/owning_event.h"
#include "console/interrupt.h"
#include "supervisor/modes/wrap/covers/covers.h"
#include "supervisor/modes/wrap/init/plan.h"
#include "supervisor/modes/wrap/variables.h"
#include "supervisor/trust.h"
#include "vm-launcher/stores.h"

struct wrapped {
    struct supervisor *supervisor;
    struct reservations reservations;
    struct event *news; /* owns the socket to keyweir-wrap */
};

static void replace_files(struct buffer *plan, const char *own, struct span content,
                          const char *const *paths)
{
    wrap_plan_add_file(plan, WRAP_FILE, own, content);
    /* Links are followed here, while /run is still the host's. What does not exist needs no step.
     */
    TEXTS_FOREACH (path, paths) {
        AUTO_FREE char *real = realpath(path, NULL);

        if (real)
            cover_encode(plan, WRAP_SYSTEM_COVER,
                         &(struct cover){.kind = COVER_REPLACE, .path = real, .source = own});
        else
            plan->failed |= errno == ENOMEM;
    }
}

/* A VPN may point the host's resolv.conf at another file, even at one that the sandbox lacks. */
static void replace_name(struct buffer *plan, const char *own, struct span content,
                         const char *path)
{
    struct stat status;

    wrap_plan_add_file(plan, WRAP_FILE, own, content);
    if (lstat(path, &status) == 0)
        cover_encode(plan, WRAP_SYSTEM_COVER,
                     &(struct cover){
                         .kind = COVER_REPLACE, .path = path, .is_on_link = true, .source = own});
}

/* Besides the system's store, those of the Javas that the command is likely to run. */
static const char **java_stores_here(struct arena *arena)
{
    const char **stores = NULL;

    TEXTS_FOREACH (store, java_stores)
        texts_add(arena, &stores, store);
    if (getenv("JAVA_HOME"))
        texts_add(arena, &stores,
                  arena_printf(arena, "%s/lib/security/cacerts", getenv("JAVA_HOME")));
    for (struct span rest = span_of(getenv("PATH")); rest.len;) {
        struct span folder = span_split(&rest, ':');
        AUTO_FREE char *java =
            realpath(arena_printf(arena, "%.*s/java", SPAN_FORMAT(folder)), NULL);

        if (java)
            texts_add(arena, &stores,
                      arena_printf(arena, "%.*s/../lib/security/cacerts",
                                   (int)(strrchr(java, '/') - java), java));
    }
    return stores;
}

static struct result plan_files(struct supervisor *supervisor, struct buffer *plan,
                                struct error *err)
{
    CLEANUP(trust_free) struct trust trust = {0};
    struct arena *arena = supervisor_arena(supervisor);
    struct utsname node = {0};

    uname(&node);
    TRY(trust_make(supervisor_spec(supervisor)->config->ca_file, supervisor->roots,
                   supervisor->authority, &trust, err));
    replace_files(plan, WRAP_BUNDLE, buffer_span(&trust.bundle), system_bundles);
    replace_files(plan, WRAP_FOLDER "/cacerts", buffer_span(&trust.java_store),
                  java_stores_here(arena));
    replace_name(plan, WRAP_FOLDER "/resolv.conf",
                 span_of(arena_printf(
                     arena, "nameserver %s\n",
                     address_text(supervisor->addresses.gateway[FAMILY_IPV4].address).text)),
                 "/etc/resolv.conf");
    /* The host's own entries would lead names past their stand-ins, to addresses that are refused.
     */
    replace_name(plan, WRAP_FOLDER "/hosts",
                 span_of(arena_printf(arena, "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n",
                                      node.nodename)),
                 "/etc/hosts");
    TEXTS_FOREACH (path, chromium_policies)
        wrap_plan_add_file(plan, WRAP_OVERLAY_FILE, path, buffer_span(&trust.chromium_policy));
    return RESULT_OK;
}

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

static struct result make_plan(struct wrapped *wrapped, int *fd, struct error *err)
{
    CLEANUP(buffer_free) struct buffer plan = {0};
    struct supervisor *supervisor = wrapped->supervisor;
    const char **withheld = NULL;
    const char **env;

    TRY(wrap_variables(supervisor, &env, &withheld, err));
    TRY(wrap_covers_plan(supervisor, &wrapped->reservations, env, &plan, &withheld, err));
    TRY(plan_files(supervisor, &plan, err));
    /* Not as the helper's own: an LD_PRELOAD among them would run before anything is confined. */
    nv_add_texts(&plan, WRAP_VARIABLE, env);
    if (plan.failed)
        return error_no_memory(err);
    announce(supervisor, withheld);
    return file_in_memory("plan", buffer_span(&plan), fd, err);
}

/* Returns whether the command has stopped. */
static bool read_news(struct wrapped *wrapped)
{
    char news[64];
    ssize_t len = recv(event_get_fd(wrapped->news), news, sizeof news, MSG_DONTWAIT);

    if (len == 0 || (len < 0 && errno != EAGAIN))
        event_del(wrapped->news);
    if (len > 0 && news[len - 1] == WRAP_KILLED)
        interrupt_note_death();
    return len > 0 && news[len - 1] == WRAP_STOPPED;
}

static void on_news(evutil_socket_t fd, short what, void *context)
{
    struct wrapped *wrapped = context;

    (void)fd, (void)what;
    if (read_news(wrapped))
        supervisor_suspend(wrapped->supervisor);
}

/* The loop may learn of keyweir-wrap's end before it has read its last news. */
static void ended(void *state, int *status)
{
    struct wrapped *wrapped = state;

    (void)status;
    while (wrapped->news && read_news(wrapped))
        continue;
}

static struct result connect_sandbox(struct supervisor *supervisor, int helper, struct error *err)
{
    int gate_routes = supervisor->namespace[NAMESPACE_ROUTES];
    AUTO_CLOSE int sandbox_routes = -1;

    if (result_failed(handover_wait(helper, &sandbox_routes)))
        return error_set(err, "the sandbox could not be set up");
    TRY(device_add_veth(gate_routes, sandbox_routes, SANDBOX_DEVICE, err));
    TRY(routes_set_up_gate(gate_routes, &supervisor->addresses, err));
    TRY(routes_set_up_sandbox(sandbox_routes, &supervisor->addresses, err));
    TRY(supervisor_link_is_up(supervisor, err));
    return result_failed(handover_send(helper, -1)) ? error_errno(err, "cannot start the command")
                                                    : RESULT_OK;
}

static struct result start(void *state, const struct console_streams *streams, struct error *err)
{
    struct wrapped *wrapped = state;
    struct supervisor *supervisor = wrapped->supervisor;
    const int *stdio = streams->fds;
    AUTO_CLOSE int plan = -1;
    struct child init;
    int ends[2];

    TRY(make_plan(wrapped, &plan, err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_CLOSE int helper = ends[0];
    AUTO_CLOSE int helpers_end = ends[1];
    const int fds[WRAP_FD_COUNT] = {stdio[0], stdio[1], stdio[2], helpers_end, plan};

    /* Below the gate's user namespace, since a veth takes rights over both of its ends. */
    const struct spawn spawn = {.argv = (char **)supervisor_command(supervisor),
                                .fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .new_session = true,
                                .namespaces = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET,
                                .user_namespace = supervisor->namespace[NAMESPACE_USER]};

    TRY(helper_spawn(&init, HELPER_WRAP, &spawn, err));
    TRY(supervisor_adopt(supervisor, &init, err));
    fd_close(&helpers_end);
    TRY(connect_sandbox(supervisor, helper, err));
    wrapped->news =
        event_new(supervisor_loop(supervisor), helper, EV_READ | EV_PERSIST, on_news, wrapped);
    if (!wrapped->news)
        return error_no_memory(err);
    fd_move(&helper);
    return event_add(wrapped->news, NULL) < 0 ? error_no_memory(err) : RESULT_OK;
}

static struct result prepare(struct supervisor *supervisor, void **state, struct error *err)
{
    /* The file's command is for a microVM. It is not run on the host. */
    if (!supervisor_spec(supervisor)->launch->command[0])
        return error_usage(
            err, "name the command to run, as in: keyweir wrap -- curl https://example.com");

    struct wrapped *wrapped = *state = malloc(sizeof *wrapped);

    if (!wrapped)
        return error_no_memory(err);
    *wrapped = (struct wrapped){.supervisor = supervisor, .reservations.lock = -1};
    return RESULT_OK;
}

static void release(void *state)
{
    AUTO_FREE struct wrapped *wrapped = state;

    close_event(&wrapped->news);
    reservations_close(&wrapped->reservations);
}

static void send_signal(void *state, int number)
{
    struct wrapped *wrapped = state;
    struct supervisor *supervisor = wrapped->supervisor;

    supervisor_signal_process(supervisor, number);
}

static struct result open_namespace(struct supervisor *supervisor, struct error *err)
{
    return namespace_create(false, supervisor->namespace, err);
}

const struct mode mode_wrap = {
    .name = "wrap",
    .shares_host_files = true,
    .open = open_namespace,
    .prepare = prepare,
    .start = start,
    .signal = send_signal,
    .ended = ended,
    .release = release,
};
