/* `keyweir sidecar`: the sandbox is the network namespace that keyweir itself runs in. The packet
 * filter's rules stay in place after keyweir ends. */
#include <sys/stat.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/folders.h"
#include "base/netns.h"
#include "base/readiness.h"
#include "netd/kernel/netlink.h"
#include "netd/upstream/outbound.h"
#include "supervisor/kernel/listeners.h"
#include "supervisor/kernel/ruleset_compiler.h"
#include "supervisor/kernel/secret_mark.h"
#include "supervisor/modes/export.h"
#include "supervisor/modes/modes.h"
#include "supervisor/modes/sidecar/pod_devices.h"
#include "supervisor/modes/sidecar/pod_resolver.h"

/* An abstract socket of this name is bound while the sidecar serves. Such names belong to one
 * network namespace, and a shell can list them. */
#define READY_SOCKET "keyweir-sidecar"

enum {
    SMALL_FILE_MAX = 65536,
};

struct sidecar {
    struct supervisor *supervisor;
    const struct control_attachment *description; /* once the workload may start */
    uint16_t ports[LISTENER_COUNT];
    struct pod_devices devices;
    int ready_socket;
};

/* No other network namespace has this name, in this boot or another. Before Linux 5.14 there is
 * only the inode number, which a later namespace may get again. */
static struct result name_own_namespace(struct arena *arena, const char **name, struct error *err)
{
    CLEANUP(buffer_free) struct buffer boot = {0};
    uint64_t number = netns_own_cookie();
    struct stat status;

    TRY(file_read("/proc/sys/kernel/random/boot_id", SMALL_FILE_MAX, &boot, err));
    if (!number && stat("/proc/self/ns/net", &status) == 0)
        number = status.st_ino;
    *name = arena_printf(arena, "%.8s-%llu", buffer_text(&boot), (unsigned long long)number);
    return arena->failed ? error_no_memory(err) : RESULT_OK;
}

/* The folder is named after the namespace. So a restarted sidecar finds it again, and a sidecar in
 * another namespace does not. */
static struct result open_own_identity(struct supervisor *supervisor, const char *namespace,
                                       struct error *err)
{
    struct path folder;

    if (!netns_own_cookie())
        return error_set(err, "before Linux 5.14, name a private folder with --identity");
    TRY(folder_ensure(FOLDER_STATE,
                      arena_printf(supervisor_arena(supervisor), SIDECARS_FOLDER "/%s", namespace),
                      &folder, err));
    return identity_open(supervisor_identity(supervisor), folder.text, err);
}

static struct result lacks_net_admin(struct error *err)
{
    return error_set(err, "a sidecar needs the capability NET_ADMIN; add it to this container");
}

static struct result use_own_namespace(struct supervisor *supervisor, struct error *err)
{
    struct identity *identity = supervisor_identity(supervisor);
    const char *namespace = NULL;

    /* Only the host's first namespace has this setting. */
    if (access("/proc/sys/net/core/netdev_max_backlog", F_OK) == 0)
        return error_usage(err, "this is the host's own network, which a sidecar would cut off for "
                                "good; run it in a pod or container, or use 'keyweir wrap'");
    if (!outbound_start_marking(secret_mark_choose()))
        return lacks_net_admin(err);
    TRY(name_own_namespace(supervisor_arena(supervisor), &namespace, err));
    if (!identity->file)
        TRY(open_own_identity(supervisor, namespace, err));
    return pod_resolver_pin(identity, namespace, &supervisor_link(supervisor)->search_list, err);
}

/* Reuses the previous sidecar's ports, because tracked flows still lead there. If the workload has
 * taken one of them, the kernel chooses another. */
static bool open_listeners(struct supervisor *supervisor, struct sidecar *sidecar)
{
    static const enum namespace_fd fd_of_listener[] = {NAMESPACE_TCP, NAMESPACE_DNS, NAMESPACE_UDP};
    const json_t *earlier = json_object_get(supervisor_identity(supervisor)->kept, "ports");
    uint16_t *ports = sidecar->ports;

    for (enum listener listener = 0; listener < LISTENER_COUNT; listener++) {
        int type = listener == LISTENER_TCP ? SOCK_STREAM : SOCK_DGRAM;
        int *fd = &supervisor_link(supervisor)->namespace[fd_of_listener[listener]];

        ports[listener] = (uint16_t)json_integer_value(json_array_get(earlier, listener));
        if (listener_open(fd, type, &ports[listener], LISTEN_ON_OWN_ADDRESSES))
            continue;
        fd_close(fd);
        ports[listener] = 0;
        if (!listener_open(fd, type, &ports[listener], LISTEN_ON_OWN_ADDRESSES))
            return false;
    }
    return json_object_set_new(supervisor_identity(supervisor)->kept, "ports",
                               json_pack("[iii]", ports[0], ports[1], ports[2])) == 0;
}

static struct result prepare(struct supervisor *supervisor, void **state, struct error *err)
{
    struct sidecar *sidecar = *state = arena_alloc(supervisor_arena(supervisor), sizeof *sidecar);
    int *fds = supervisor_link(supervisor)->namespace;

    if (!sidecar)
        return error_no_memory(err);
    *sidecar = (struct sidecar){.supervisor = supervisor, .ready_socket = -1};
    if (!open_listeners(supervisor, sidecar) ||
        !netlink_open(&fds[NAMESPACE_ROUTES], NETLINK_ROUTE) ||
        !netlink_open(&fds[NAMESPACE_NFTABLES], NETLINK_NETFILTER) ||
        !netlink_open(&fds[NAMESPACE_NFLOG], NETLINK_NETFILTER))
        return errno == EPERM ? lacks_net_admin(err) /* NET_RAW is enough for marking */
                              : error_errno(err, "cannot open the gate's sockets, which need a "
                                                 "kernel with netfilter");
    supervisor_link(supervisor)->redirects = sidecar->ports;
    return RESULT_OK;
}

/* If the workload has taken the name, it is running already, behind the previous sidecar's
 * rules. */
static struct result bind_ready_socket(int *fd, struct error *err)
{
    static const struct sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = "\0" READY_SOCKET};

    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*fd < 0 || (bind(*fd, (const struct sockaddr *)&name,
                         offsetof(struct sockaddr_un, sun_path) + 1 + strlen(READY_SOCKET)) < 0 &&
                    errno != EADDRINUSE))
        return error_errno(err, "cannot tell the workload that it may start");
    return RESULT_OK;
}

/* Shell commands that return once a sidecar gates this network namespace. A runner may start the
 * workload first, or in a new namespace while the sidecar is still in the old one. */
static const char *wait_for_sidecar_script(void)
{
    return "is_gated() (\n"
           "    while read -r socket; do\n"
           "        case $socket in *' @" READY_SOCKET "') exit 0 ;; esac\n"
           "    done </proc/net/unix\n"
           "    exit 1\n"
           ")\n"
           "is_gated || echo 'keyweir: waiting for a sidecar in this network namespace' >&2\n"
           "until is_gated; do sleep 1; done\n";
}

static struct result export_start_script(const struct path *folder, struct arena *arena,
                                         const char **path, struct error *err)
{
    CLEANUP(buffer_free) struct buffer script = {0};

    buffer_add(&script, SPAN("# Runs a command with its placeholders and the CA, once a sidecar "
                             "gates this network namespace.\n"));
    buffer_add(&script, span_of(wait_for_sidecar_script()));
    buffer_add(&script, SPAN("set -a\n. \"${0%start}./env\" && exec \"$@\"\n"));
    if (script.failed)
        return error_no_memory(err);
    return export_file(folder, "start", buffer_span(&script), arena, path, err);
}

static struct result start(void *state, const struct console_streams *streams, struct error *err)
{
    struct sidecar *sidecar = state;
    struct supervisor *supervisor = sidecar->supervisor;
    struct control_attachment *description =
        arena_alloc(supervisor_arena(supervisor), sizeof *description);
    struct path folder;

    (void)streams;
    if (!description)
        return error_no_memory(err);
    *description = (struct control_attachment){.id = supervisor_spec(supervisor)->id,
                                               .namespace = netns_own_cookie()};
    TRY(supervisor_link_is_up(supervisor, err));
    TRY(pod_devices_watch(&sidecar->devices, supervisor, err));
    TRY(netd_open_inbound(supervisor_netd(supervisor), err));
    TRY(export_files(supervisor, ENV_FILE_SHELL, description, &folder, err));
    TRY(export_start_script(&folder, supervisor_arena(supervisor), &description->start_file, err));
    TRY(bind_ready_socket(&sidecar->ready_socket, err));
    sidecar->description = description;
    announce_readiness();
    return RESULT_OK;
}

static void describe(void *state, struct control_status *status)
{
    const struct sidecar *sidecar = state;

    status->attachment = sidecar->description;
}

static void ended(void *state, int *status)
{
    struct sidecar *sidecar = state;

    (void)status;
    fd_close(&sidecar->ready_socket);
    netd_close_inbound(supervisor_netd(sidecar->supervisor));
}

static void release(void *state)
{
    struct sidecar *sidecar = state;

    fd_close(&sidecar->ready_socket);
    pod_devices_close(&sidecar->devices);
}

const struct mode mode_sidecar = {
    .name = "sidecar",
    .is_foreign = true,
    .shares_namespace = true,
    .open = use_own_namespace,
    .configure = pod_resolver_bypass_docker,
    .prepare = prepare,
    .start = start,
    .describe = describe,
    .ended = ended,
    .release = release,
};
