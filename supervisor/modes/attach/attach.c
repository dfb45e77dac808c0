/* `keyweir attach`: the sandbox is another runner's namespace or VM, connected to the gate by a
 * veth pair. */
#include <fcntl.h>
#include <poll.h>
#include <sys/pidfd.h>

#include "base/readiness.h"
#include "base/text.h"
#include "control/json.h"
#include "netd/kernel/netlink.h"
#include "policy/ranges.h"
#include "supervisor/kernel/foreign.h"
#include "supervisor/kernel/tap.h"
#include "supervisor/modes/export.h"
#include "supervisor/modes/modes.h"

enum {
    CHECK_EVERY_US = 500 * 1000,
    /* A VMM that reboots its guest closes the device and opens it again. */
    CLOSED_CHECKS_MAX = 4,
};

struct attachment {
    struct supervisor *supervisor;
    /* A netlink socket. It is in the sandbox's namespace until that is connected, or in the host's
     * for a TAP device. */
    int routes;
    int process; /* a pidfd, or -1 */
    uint64_t owner;
    bool made_namespace;
    bool is_connected;
    uint32_t first_carrier_ups;
    unsigned closed_checks;
    struct event *check;
    const struct control_attachment *description; /* once the sandbox may start */
};

/* The sandbox gets the given address, or the second one if a network was given. The gateway gets
 * the first free address. */
static struct result choose_addresses(struct supervisor *supervisor, const char *text,
                                      struct error *err)
{
    struct prefix given;

    if (!prefix_parse(span_of(text), &given) || given.bits > LINK_PREFIX_BITS ||
        given.bits < (address_is_ipv4(given.address) ? IPV4_MAPPED_BITS : 0) + 8 ||
        prefix_reach(given) > REACH_PRIVATE || address_equal(given.address, prefix_last(given)))
        return error_usage(err, "write --address as the sandbox's address in a network that has "
                                "room for a gateway, such as 172.16.0.2/30");

    enum family family = address_is_ipv4(given.address) ? FAMILY_IPV4 : FAMILY_IPV6;
    struct prefix stand_ins = supervisor_spec(supervisor)->config->stand_ins[family];
    struct address first = prefix_first(given);
    struct address gateway = address_plus(first, LINK_GATEWAY_OFFSET);

    if (address_equal(given.address, first))
        given.address = address_plus(first, LINK_SANDBOX_OFFSET);
    if (address_equal(given.address, gateway))
        gateway = address_plus(first, LINK_SANDBOX_OFFSET);
    if ((prefix_covers(given, stand_ins) || prefix_covers(stand_ins, given)) &&
        !prefix_covers(supervisor_link(supervisor)->addresses.sandbox[family], given))
        return error_usage(err, "%s overlaps the stand-in addresses, %s; choose another network",
                           text, prefix_text(stand_ins).text);
    supervisor_link(supervisor)->addresses.sandbox[family] = given;
    supervisor_link(supervisor)->addresses.gateway[family] =
        (struct prefix){.address = gateway, .bits = given.bits};
    return RESULT_OK;
}

static struct result open_process(struct attachment *attachment, const char *text,
                                  struct error *err)
{
    struct arena *arena = supervisor_arena(attachment->supervisor);
    uint64_t pid;

    if (!span_to_number(span_of(text), INT_MAX, &pid) ||
        (attachment->process = pidfd_open((pid_t)pid, 0)) < 0)
        return error_usage(err, "there is no process %s; --pid takes the number of a running one",
                           text);
    return foreign_open(arena_printf(arena, "/proc/%d/ns/net", (int)pid),
                        arena_printf(arena, "the network namespace of process %s", text),
                        &attachment->routes, err);
}

static struct result open_host(struct attachment *attachment,
                               const struct attachment_request *request, struct error *err)
{
    if (!is_plain_name(request->tap, IF_NAMESIZE - 1))
        return error_usage(err, "a device's name has " PLAIN_NAME_RULE, IF_NAMESIZE - 1);
    if (request->owner &&
        !span_to_number(span_of(request->owner), UINT32_MAX - 1, &attachment->owner))
        return error_usage(err, "--owner takes a user's number, as 'id -u USER' prints it");
    return netlink_open(&attachment->routes, NETLINK_ROUTE)
               ? RESULT_OK
               : error_errno(err, "cannot open a netlink socket");
}

static struct result prepare(struct supervisor *supervisor, void **state, struct error *err)
{
    const struct attachment_request *request = &supervisor_spec(supervisor)->launch->attachment;
    struct attachment *attachment = *state =
        arena_alloc(supervisor_arena(supervisor), sizeof *attachment);

    if (!attachment)
        return error_no_memory(err);
    *attachment = (struct attachment){
        .supervisor = supervisor, .routes = -1, .process = -1, .owner = geteuid()};
    if (request->address)
        TRY(choose_addresses(supervisor, request->address, err));
    if (request->tap)
        return open_host(attachment, request, err);
    if (request->pid)
        return open_process(attachment, request->pid, err);
    if (access(request->netns, F_OK) < 0)
        return RESULT_OK;
    return foreign_open(
        request->netns,
        arena_printf(supervisor_arena(supervisor), "the network namespace %s", request->netns),
        &attachment->routes, err);
}

/* The socket in the sandbox's namespace is closed at the end, so that keyweir does not keep that
 * namespace alive. When the namespace goes, the veth pair goes too. */
static struct result connect_namespace(struct attachment *attachment, struct error *err)
{
    struct supervisor *supervisor = attachment->supervisor;
    int gate = supervisor_link(supervisor)->namespace[NAMESPACE_ROUTES];

    if (attachment->routes < 0) {
        TRY(foreign_make(supervisor_spec(supervisor)->launch->attachment.netns, &attachment->routes,
                         err));
        attachment->made_namespace = true;
    }
    TRY(device_add_veth(gate, attachment->routes, SANDBOX_DEVICE, err));
    attachment->is_connected = true;
    TRY(routes_set_up_gate(gate, &supervisor_link(supervisor)->addresses, err));
    TRY(routes_set_up_sandbox(attachment->routes, &supervisor_link(supervisor)->addresses, err));
    fd_close(&attachment->routes);
    return RESULT_OK;
}

static struct result connect_tap(struct attachment *attachment, struct error *err)
{
    struct supervisor *supervisor = attachment->supervisor;
    const char *name = supervisor_spec(supervisor)->launch->attachment.tap;
    int gate = supervisor_link(supervisor)->namespace[NAMESPACE_ROUTES];
    struct net_device tap;

    TRY(tap_connect(attachment->routes, gate, name, (uid_t)attachment->owner, err));
    attachment->is_connected = true;
    device_read(attachment->routes, name, &tap);
    attachment->first_carrier_ups = tap.carrier_ups - tap.has_carrier;
    return routes_set_up_gate(gate, &supervisor_link(supervisor)->addresses, err);
}

/* A TAP device has a carrier while a VMM has it open. */
static bool vmm_has_gone(struct attachment *attachment, const char *name)
{
    struct net_device tap;

    if (!device_read(attachment->routes, name, &tap))
        return true;
    if (tap.has_carrier || tap.carrier_ups == attachment->first_carrier_ups)
        attachment->closed_checks = 0;
    return attachment->closed_checks++ == CLOSED_CHECKS_MAX;
}

static void on_check(evutil_socket_t fd, short what, void *context)
{
    struct attachment *attachment = context;
    struct supervisor *supervisor = attachment->supervisor;
    const char *tap = supervisor_spec(supervisor)->launch->attachment.tap;

    (void)fd, (void)what;
    if (!device_read(
            supervisor_link(supervisor)->namespace [NAMESPACE_ROUTES], GATE_DEVICE,
            &(struct net_device) { 0 }) ||
        poll(&(struct pollfd){.fd = attachment->process, .events = POLLIN, .revents = 0}, 1, 0) ==
            1 ||
        (tap && vmm_has_gone(attachment, tap)))
        supervisor_sandbox_ended(supervisor);
}

static struct result export_and_describe(struct attachment *attachment, struct error *err)
{
    struct supervisor *supervisor = attachment->supervisor;
    const struct attachment_request *request = &supervisor_spec(supervisor)->launch->attachment;
    const struct link_addresses *addresses = &supervisor_link(supervisor)->addresses;
    struct address_text gateway = address_text(addresses->gateway[FAMILY_IPV4].address);
    struct arena *arena = supervisor_arena(supervisor);
    struct control_attachment *description = arena_alloc(arena, sizeof *description);
    struct path folder;

    if (!description)
        return error_no_memory(err);
    *description = (struct control_attachment){
        .id = supervisor_spec(supervisor)->id,
        .address = arena_printf(arena, "%s", prefix_text(addresses->sandbox[FAMILY_IPV4]).text),
        .gateway = arena_printf(arena, "%s", gateway.text),
        .netns = request->netns,
        .tap = request->tap,
    };
    if (!addresses->lacks_ipv6) {
        description->address6 =
            arena_printf(arena, "%s", prefix_text(addresses->sandbox[FAMILY_IPV6]).text);
        description->gateway6 =
            arena_printf(arena, "%s", address_text(addresses->gateway[FAMILY_IPV6].address).text);
    }
    TRY(export_files(supervisor, ENV_FILE_PLAIN, description, &folder, err));
    TRY(export_file(
        &folder, "resolv.conf",
        span_of(arena_printf(supervisor_arena(supervisor), "nameserver %s\n", gateway.text)), arena,
        &description->resolv_conf, err));
    attachment->description = description;
    return RESULT_OK;
}

static struct result start(void *state, const struct console_streams *streams, struct error *err)
{
    struct attachment *attachment = state;
    struct supervisor *supervisor = attachment->supervisor;
    const char *address = supervisor_spec(supervisor)->launch->attachment.address;

    (void)streams;
    TRY(supervisor_spec(supervisor)->launch->attachment.tap ? connect_tap(attachment, err)
                                                            : connect_namespace(attachment, err));
    if (supervisor_link(supervisor)->addresses.lacks_ipv6 && address && strchr(address, ':'))
        return error_usage(
            err, "IPv6 is off where the sandbox runs; give --address in IPv4, or turn it on there");
    TRY(supervisor_link_is_up(supervisor, err));
    TRY(export_and_describe(attachment, err));

    json_auto_t *description = control_attachment_as_json(attachment->description);
    AUTO_FREE char *line = json_dumps(description, JSON_COMPACT);

    attachment->check =
        event_new(supervisor_loop(supervisor), -1, EV_PERSIST, on_check, attachment);
    if (!line || !attachment->check ||
        event_add(attachment->check, &(struct timeval){.tv_usec = CHECK_EVERY_US}) < 0)
        return error_no_memory(err);
    if (supervisor_spec(supervisor)->launch->detach)
        supervisor_announce(supervisor, line);
    else if (dprintf(STDOUT_FILENO, "%s\n", line) < 0)
        return error_errno(err, "cannot write to standard output");
    announce_readiness();
    return RESULT_OK;
}

static void describe(void *state, struct control_status *status)
{
    const struct attachment *attachment = state;

    status->attachment = attachment->description;
}

/* The kernel would remove the veth with our namespace, but only after we have ended. */
static void release(void *state)
{
    struct attachment *attachment = state;
    struct supervisor *supervisor = attachment->supervisor;

    const struct attachment_request *request = &supervisor_spec(supervisor)->launch->attachment;

    if (attachment->is_connected && request->tap)
        device_remove(attachment->routes, request->tap);
    if (attachment->is_connected)
        device_remove(supervisor_link(supervisor)->namespace[NAMESPACE_ROUTES], GATE_DEVICE);
    if (attachment->made_namespace)
        foreign_remove(request->netns);
    if (attachment->check)
        event_free(attachment->check);
    fd_close(&attachment->routes);
    fd_close(&attachment->process);
}

static struct result open_namespace(struct supervisor *supervisor, struct error *err)
{
    return namespace_create(NAMESPACE_WITHOUT_TAP, supervisor_link(supervisor)->namespace, err);
}

const struct mode mode_attach = {
    .name = "attach",
    .is_foreign = true,
    .open = open_namespace,
    .prepare = prepare,
    .start = start,
    .describe = describe,
    .release = release,
};
