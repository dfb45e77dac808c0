/* The link of `keyweir wrap`: a host command in namespaces of its own, at the end of a veth. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/handover.h"
#include "base/spawn.h"
#include "netd/covers.h"
#include "netd/environment.h"
#include "netd/links/wrap_plan.h"
#include "netd/trust.h"
#include "vm-launcher/stores.h"

/* Links are followed here, while /run is still the host's. What does not exist needs no step. */
static void add_step(struct buffer *plan, enum wrap_step step, const char *path,
                     struct span content)
{
    AUTO_FREE char *real = step == WRAP_CREATE || step == WRAP_ADD || step == WRAP_VARIABLE
                               ? strdup(path)
                               : realpath(path, NULL);

    if (!real) {
        plan->failed |= errno == ENOMEM;
        return;
    }
    buffer_add_number(plan, step, 1);
    buffer_add_string(plan, real);
    buffer_add_prefixed(plan, content, 4);
}

static void replace_files(struct buffer *plan, const char *own, struct span content,
                          const char *const *paths)
{
    add_step(plan, WRAP_CREATE, own, content);
    TEXTS_FOREACH (path, paths)
        add_step(plan, WRAP_REPLACE, path, span_bytes(own, strlen(own) + 1));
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

static struct result plan_files(struct netd *netd, struct buffer *plan, struct error *err)
{
    CLEANUP(trust_free) struct trust trust = {0};
    struct arena *arena = &netd->arena;
    struct utsname node = {0};

    uname(&node);
    TRY(trust_make(netd->config.ca_file, netd->roots, netd->authority, &trust, err));
    replace_files(plan, WRAP_BUNDLE, buffer_span(&trust.bundle), system_bundles);
    replace_files(plan, WRAP_FOLDER "/cacerts", buffer_span(&trust.java_store),
                  java_stores_here(arena));
    replace_files(
        plan, WRAP_FOLDER "/resolv.conf",
        span_of(arena_printf(arena, "nameserver %s\n",
                             address_text(netd->addresses.gateway[FAMILY_IPV4].address).text)),
        (const char *[]){"/etc/resolv.conf", NULL});
    /* The host's own entries would lead names past their stand-ins, to addresses that are refused.
     */
    replace_files(plan, WRAP_FOLDER "/hosts",
                  span_of(arena_printf(arena, "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n",
                                       node.nodename)),
                  (const char *[]){"/etc/hosts", NULL});
    TEXTS_FOREACH (path, chromium_policies)
        add_step(plan, WRAP_ADD, path, buffer_span(&trust.chromium_policy));
    return RESULT_OK;
}

static struct result plan_covers(struct netd *netd, struct buffer *plan, struct error *err)
{
    static const char *const always_hidden[] = {".ssh", ".aws", ".config/gh", NULL};
    struct covers covers;
    struct error ignored;
    struct path home;

    TRY(covers_list(netd, &covers, err));
    TEXTS_FOREACH (path, netd->first.hide)
        texts_add(&netd->arena, &covers.hidden, path);
    TEXTS_FOREACH (name, result_failed(folder_home(&home, &ignored)) ? NULL : always_hidden) {
        const char *path = arena_printf(&netd->arena, "%s/%s", home.text, name);

        if (!texts_contain(netd->first.expose, span_of(path)))
            texts_add(&netd->arena, &covers.hidden, path);
    }
    TEXTS_FOREACH (path, covers.protected)
        add_step(plan, WRAP_PROTECT, path, SPAN(""));
    TEXTS_FOREACH (path, covers.hidden)
        add_step(plan, WRAP_HIDE, path, SPAN(""));
    return netd->arena.failed ? error_no_memory(err) : RESULT_OK;
}

static struct result make_plan(struct netd *netd, int *fd, struct error *err)
{
    CLEANUP(buffer_free) struct buffer plan = {0};
    const char **env;

    /* Not as the helper's own: an LD_PRELOAD among them would run before anything is confined. */
    TRY(environment_make(netd, environ, WRAP_BUNDLE, &env, err));
    TEXTS_FOREACH (variable, env)
        add_step(&plan, WRAP_VARIABLE, variable, SPAN(""));
    TRY(plan_files(netd, &plan, err));
    TRY(plan_covers(netd, &plan, err));
    return plan.failed ? error_no_memory(err) : file_in_memory("plan", buffer_span(&plan), fd, err);
}

static struct result connect_sandbox(struct netd *netd, int helper, struct error *err)
{
    int gate_routes = netd->namespace[NAMESPACE_ROUTES];
    AUTO_CLOSE int sandbox_routes = -1;

    if (result_failed(handover_wait(helper, &sandbox_routes)))
        return error_set(err, "the sandbox could not be set up");
    TRY(device_add_veth(gate_routes, sandbox_routes, SANDBOX_DEVICE, err));
    TRY(routes_set_up_gate(gate_routes, &netd->addresses, err));
    TRY(routes_set_up_sandbox(sandbox_routes, &netd->addresses, err));
    return result_failed(handover_send(helper, -1)) ? error_errno(err, "cannot start the command")
                                                    : RESULT_OK;
}

static struct result start(struct netd *netd, const struct console_streams *streams,
                           struct error *err)
{
    const int *stdio = streams->fds;
    AUTO_CLOSE int plan = -1;
    const char **argv = NULL;
    struct path program;
    int ends[2];

    TRY(path_beside_program("keyweir-wrap", &program, err));
    texts_add(&netd->arena, &argv, program.text);
    TEXTS_FOREACH (word, netd->command)
        texts_add(&netd->arena, &argv, word);
    TRY(make_plan(netd, &plan, err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_CLOSE int helper = ends[0];
    AUTO_CLOSE int helpers_end = ends[1];
    const int fds[WRAP_FD_COUNT] = {stdio[0], stdio[1], stdio[2], helpers_end, plan};

    /* Below the gate's user namespace, since a veth takes rights over both of its ends. */
    TRY(spawn_start(&(struct spawn){(char **)argv, NULL, fds, COUNT_OF(fds), true,
                                    CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET,
                                    netd->namespace[NAMESPACE_USER]},
                    &netd->sandbox_pid, err));
    fd_close(&helpers_end);
    return connect_sandbox(netd, helper, err);
}

static struct result prepare(struct netd *netd, struct error *err)
{
    /* The file's command is for a microVM. It is not run on the host. */
    return netd->launch->command[0]
               ? RESULT_OK
               : error_usage(err, "name the command to run, as in: keyweir wrap -- curl "
                                  "https://example.com");
}

static void send_signal(struct netd *netd, int number)
{
    kill(netd->sandbox_pid, number);
}

static struct result open_namespace(struct netd *netd, struct error *err)
{
    return namespace_create(false, netd->namespace, err);
}

const struct link link_wrap = {"wrap", false, open_namespace, prepare, start, send_signal};
