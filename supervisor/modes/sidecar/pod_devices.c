#include "supervisor/modes/sidecar/pod_devices.h"

#include "netd/kernel/netlink.h"
#include "netd/upstream/outbound.h"
#include "supervisor/kernel/secret_mark.h"

#define UNGUARDED "a workload with NET_RAW can send past the rules, so take that from it: "

enum {
    /* Time for the runner to make the namespace that the next sidecar is to join. */
    EMPTY_CHECKS_MAX = 3
};

static struct result guard_devices(struct pod_devices *pod, const struct net_device *devices,
                                   size_t count, struct error *err)
{
    /* With stacked devices, the upper one would clear the mark, and the lower one would then send
     * nothing. */
    for (size_t i = 0; i < count; i++)
        if (devices[i].is_stacked) {
            notice(UNGUARDED "the device %s is stacked with another", devices[i].name);
            count = 0;
        }
    pod->is_guarding =
        !result_failed(secret_mark_guard_devices(pod->nftables, outbound_mark(), devices, count));
    if (pod->is_guarding)
        return RESULT_OK;
    if (errno != EOPNOTSUPP && errno != EAFNOSUPPORT)
        return error_errno(err, "cannot guard the devices against packet sockets");
    notice(UNGUARDED "this kernel lacks netfilter's egress hook, which came with Linux 5.16");
    return RESULT_OK;
}

static struct result follow_devices(struct pod_devices *pod, struct error *err)
{
    const int *fds = supervisor_link(pod->supervisor)->namespace;
    CLEANUP(buffer_free) struct buffer list = {0};
    CLEANUP(buffer_free) struct buffer names = {0};

    if (result_failed(devices_list_exits(fds[NAMESPACE_ROUTES], &list)))
        return error_errno(err, "cannot list the network devices");

    const struct net_device *devices = (const struct net_device *)list.data;
    size_t count = list.len / sizeof *devices;

    pod->had_any |= count > 0;
    pod->empty_checks = count || !pod->had_any ? 0 : pod->empty_checks + 1;
    for (size_t i = 0; i < count; i++)
        buffer_printf(&names, "%d %s %d\n", devices[i].index, devices[i].name,
                      devices[i].is_stacked);
    if (names.failed)
        return error_no_memory(err);
    if (span_is(buffer_span(&names), buffer_text(&pod->known)) &&
        (!pod->is_guarding || secret_mark_guards_devices(pod->nftables)))
        return RESULT_OK;
    buffer_free(&pod->known);
    TRY(guard_devices(pod, devices, count, err));
    pod->known = names;
    names = (struct buffer){0};
    return RESULT_OK;
}

static void on_check(evutil_socket_t fd, short what, void *context)
{
    struct pod_devices *pod = context;
    struct error err;

    (void)fd, (void)what;
    if (result_failed(follow_devices(pod, &err)))
        notice("%s", err.text);
    /* Under an API the sidecar's own container holds the namespace, and nothing restarts it. */
    if (pod->empty_checks < EMPTY_CHECKS_MAX ||
        supervisor_spec(pod->supervisor)->launch->controller.name)
        return;
    error_set(&err, "this network namespace has lost its devices, as when the container that "
                    "holds it restarts; start the sidecar again, so that it joins the new one");
    supervisor_abort(pod->supervisor, &err);
}

struct result pod_devices_watch(struct pod_devices *pod, struct supervisor *supervisor,
                                struct error *err)
{
    pod->supervisor = supervisor;
    if (!netlink_open(&pod->nftables, NETLINK_NETFILTER))
        return error_errno(err, "cannot open a netlink socket");
    TRY(follow_devices(pod, err));
    pod->check = event_new(supervisor_loop(supervisor), -1, EV_PERSIST, on_check, pod);
    return pod->check && event_add(pod->check, &(struct timeval){.tv_sec = 1}) == 0
               ? RESULT_OK
               : error_no_memory(err);
}

void pod_devices_close(struct pod_devices *pod)
{
    if (pod->check)
        event_free(MOVE(pod->check));
    if (pod->supervisor)
        fd_close(&pod->nftables);
    buffer_free(&pod->known);
}
