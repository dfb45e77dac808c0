#include "tests/fuzz/rig/gate.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/datagram.h"
#include "base/file.h"
#include "gate/gate.h"
#include "policy/binding.h"
#include "tls-mitm/filters/table.h"
#include "tls-mitm/tls/verifier.h"
#include "vault/authority.h"

enum {
    RECEIVED_MAX = 1 << 20 /* a few compressed bytes can stand for gigabytes */
};

static const char sandboxfile[] =
    "sandboxes:\n"
    " fuzz:\n"
    "  network:\n"
    "   allow: [api.example, body.example, aws.example, relayed.example, '*.wild.example',\n"
    "           {git: git.example/acme/app, push: ['agent/*']},\n"
    "           {host: other.example, limits: {tokens: 1000, upload: 100K, requests: 6/min}}]\n"
    "   block: [blocked.wild.example,\n"
    "           {host: api.example, paths: ['/private*']}, {host: api.example, methods: DELETE},\n"
    "           {host: body.example, paths: ['/private*']}, {host: body.example, methods: "
    "DELETE},\n"
    "           {host: other.example, paths: ['/private*']},\n"
    "           {host: other.example, methods: DELETE}]\n"
    "  secrets:\n"
    "   - {name: KEY, hosts: api.example, exclusive: true,\n"
    "      in: ['header:Authorization', 'query:key', path, 'form:key']}\n"
    "   - {name: BODY, hosts: body.example}\n"
    "   - {name: AWS_SECRET_ACCESS_KEY, hosts: aws.example,\n"
    "      sigv4: {services: [s3, sts], regions: eu-west-1}}\n";

struct gate_scene scene;
struct stand_ins rig_stand_ins;

static struct gate gate;
static struct channel *netd;
static struct buffer policy;
static struct endpoint wanted;
static struct sockaddr_un listener = {AF_UNIX};
static int resolver;
static int descriptor_at_rest;

int tell_wanted(int fd, union socket_address *address, socklen_t *len) REPLACES(getsockname);
int real_getsockname(int fd, struct sockaddr *address,
                     socklen_t *len) __asm__("__real_getsockname");

/* As a transparent socket does. */
int tell_wanted(int fd, union socket_address *address, socklen_t *len)
{
    (void)fd;
    *len = endpoint_to_socket(wanted, address);
    return 0;
}

static void answer_dial(const struct message *dial)
{
    struct message answer = {MESSAGE_DIALED, dial->id,
                             .dialed = {OUTCOME_DENIED, .reason = reason_of(REASON_BLOCKED)}};
    int ends[2];

    if (scene.refuses_dials || scene.origin_count == RIG_ORIGINS_MAX) {
        channel_send(netd, &answer);
        return;
    }
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    scene.origins[scene.origin_count++].fd = ends[0];
    require_ok(fd_write_all(ends[0], scene.greeting));
    answer.dialed.outcome = OUTCOME_OK;
    answer.dialed.reason = reason_of(REASON_NONE);
    require(address_parse(SPAN("192.0.2.1"), &answer.dialed.ip));
    channel_send_socket(netd, &answer, ends[1]);
}

static struct result on_message(const struct message *message, int socket, void *context)
{
    (void)socket, (void)context;
    if (message->type == MESSAGE_RECORD)
        scene.records[message->record.kind]++;
    if (message->type == MESSAGE_RECORD && message->id)
        channel_send(netd, &(struct message){MESSAGE_DONE, message->id});
    if (message->type == MESSAGE_DIAL)
        answer_dial(message);
    else if (scene.overhear)
        scene.overhear(message);
    return RESULT_OK;
}

/* Whatever the sandbox sends, the gate says nothing that netd would restart it for. */
static void on_ended(const char *why, void *context)
{
    (void)why, (void)context;
    abort();
}

static void place(int fd, enum gate_fd number)
{
    require(dup2(fd, number) == (int)number && close(fd) == 0);
}

static void open_resolver(void)
{
    int server = socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    union socket_address address;
    struct endpoint loopback = {0};

    require(address_parse(SPAN("::1"), &loopback.address));

    socklen_t len = endpoint_to_socket(loopback, &address);

    resolver = socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    require(datagram_want_destinations(server) && bind(server, &address.any, len) == 0 &&
            real_getsockname(server, &address.any, &len) == 0 &&
            connect(resolver, &address.any, len) == 0);
    place(server, GATE_FD_DNS);
}

/* Returns netd's end of the channel. */
static int open_descriptors(void)
{
    int channel[2];

    for (int fd = GATE_FD_CHANNEL; fd < GATE_FD_COUNT; fd++)
        require(dup2(STDOUT_FILENO, fd) == fd);
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, channel) == 0);
    place(channel[1], GATE_FD_CHANNEL);
    place(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), GATE_FD_TCP);
    place(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0), GATE_FD_UDP);
    place(memfd_create("budgets", 0), GATE_FD_BUDGETS);
    span_to_string(span_of(home_path("gate.sock").text), listener.sun_path,
                   sizeof listener.sun_path);
    require(bind(GATE_FD_TCP, (struct sockaddr *)&listener, sizeof listener) == 0 &&
            listen(GATE_FD_TCP, 1) == 0 && ftruncate(GATE_FD_BUDGETS, GATE_BUDGETS_SIZE) == 0);
    open_resolver();
    return channel[0];
}

static void load_policy(void)
{
    CLEANUP(host_config_free) struct host_config config = {0};
    CLEANUP(sandbox_free) struct sandbox sandbox = {0};
    struct error err;

    home_load_config("upstream: {public: 192.0.2.0/24}", &config);
    require_ok(
        sandbox_load(&(struct sandbox_request){"Sandboxfile", .content = span_of(sandboxfile)},
                     &config, &sandbox, &err));
    /* Only OpenSandbox's API can ask for this. */
    ((struct binding *)policy_binding(sandbox.policy, "BODY"))->in_body = true;
    policy_encode(sandbox.policy, &policy);
    memcpy(rig_stand_ins.ranges, config.stand_ins, sizeof rig_stand_ins.ranges);
}

static void brief(void)
{
    static const char *const leases[][3] = {
        {"KEY", "placeholder-of-key", OLDER_VALUE},
        {"KEY", "placeholder-of-key", REAL_VALUE},
        {"BODY", "placeholder-of-body", REAL_VALUE},
        {"AWS_SECRET_ACCESS_KEY", "placeholder-of-aws", REAL_VALUE},
        {AWS_KEY_ID, "PLACEHOLDEROFID", "THEKEYSOWNID"},
        /* Only this one is long enough for a request that holds it to be stopped. */
        {"LEAKED", "placeholder-of-leaked", "leaked-q7Zp01mXw2Lk93TbeRu5Yc8Hn"},
    };
    static const char *const hosts[] = {HOST_API, HOST_BODY,    HOST_AWS, HOST_OTHER,
                                        HOST_GIT, HOST_RELAYED, NULL};
    OWNED(authority_free) struct authority *authority = NULL;
    CLEANUP(buffer_free) struct buffer encoded = {0};
    struct message setup = {MESSAGE_SETUP, .setup = {1}};
    struct error err;

    require_ok(authority_create(&authority, &err));
    authority_encode(authority, &encoded);
    setup.setup.authority = buffer_span(&encoded);
    memcpy(setup.setup.stand_ins, rig_stand_ins.ranges, sizeof setup.setup.stand_ins);
    gate_rig_tell(&setup);
    for (size_t i = 0; i < COUNT_OF(leases); i++) {
        CLEANUP(buffer_free) struct buffer forms = {0};

        forms_add_all(&forms, span_of(leases[i][2]), span_of(leases[i][1]));
        gate_rig_tell(&(struct message){.type = MESSAGE_LEASE,
                                        .lease = {.name = leases[i][0],
                                                  .placeholder = leases[i][1],
                                                  .forms = buffer_span(&forms)}});
    }
    TEXTS_FOREACH (host, hosts) {
        gate_rig_tell(
            &(struct message){MESSAGE_STAND_IN, .stand_in = {host, (uint32_t)rig_stand_ins.count}});
        require(stand_ins_put(&rig_stand_ins, rig_stand_ins.count, host));
    }
    gate_rig_reload();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static const struct channel_handlers handlers = {.message = on_message, .ended = on_ended};
    struct proxy *proxy = &gate.proxy;
    struct error err;

    (void)argc, (void)argv;
    home_make();

    int channel = open_descriptors();

    load_policy();
    gate_rig_clear();
    proxy->budgets.connections_max = RIG_ORIGINS_MAX;
    require_ok(budgets_open(&proxy->budgets, GATE_FD_BUDGETS, &proxy->uplink, &err));
    proxy->filters = &all_filters;
    proxy->now_ms = clock_ms();
    proxy->verifier = verifier_new(SPAN(""));
    proxy->loop = event_base_new();
    proxy->uplink.channel = channel_new(proxy->loop, GATE_FD_CHANNEL, CHANNEL_CONFINED_END,
                                        &gate_channel_handlers, &gate);
    netd = channel_new(proxy->loop, channel, CHANNEL_TRUSTED_END, &handlers, NULL);
    brief();
    return 0;
}

void gate_rig_connect(const char *host, uint16_t port)
{
    descriptor_at_rest = next_descriptor();
    wanted =
        (struct endpoint){stand_in_by_name(&rig_stand_ins, host)->addresses[FAMILY_IPV4], port};
    scene.client.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    require(connect(scene.client.fd, (struct sockaddr *)&listener, sizeof listener) == 0);
    gate_rig_settle();
}

int gate_rig_resolver(void)
{
    return resolver;
}

static bool receive(struct far_end *end)
{
    size_t before = end->received.len;

    if (end->fd >= 0 && !end->is_stalled && before < RECEIVED_MAX)
        drain(end->fd, &end->received);
    return end->received.len != before;
}

void gate_rig_settle(void)
{
    for (bool moved = true; moved;) {
        event_base_loop(gate.proxy.loop, EVLOOP_NONBLOCK);
        require(!event_base_got_break(gate.proxy.loop));
        moved = receive(&scene.client);
        for (size_t i = 0; i < scene.origin_count; i++)
            moved |= receive(&scene.origins[i]);
    }
}

void gate_rig_send(struct far_end *end, struct span bytes)
{
    for (ssize_t len; bytes.len && (len = write(end->fd, bytes.data, bytes.len)) > 0;) {
        buffer_add(&end->sent, span_first(bytes, (size_t)len));
        bytes = span_after(bytes, (size_t)len);
        gate_rig_settle();
    }
}

void gate_rig_tell(const struct message *message)
{
    channel_send(netd, message);
    gate_rig_settle();
}

void gate_rig_reload(void)
{
    gate_rig_tell(&(struct message){MESSAGE_POLICY, .policy = buffer_span(&policy)});
}

void gate_rig_hang_up(void)
{
    scene.refuses_dials = true;
    fd_close(&scene.client.fd);
    gate_rig_settle();
    for (size_t i = 0; i < scene.origin_count; i++)
        fd_close(&scene.origins[i].fd);
    gate_rig_settle();
    require(LIST_EMPTY(&gate.proxy.connections) && gate.proxy.uplink.waiting.count == 0);
    require(next_descriptor() == descriptor_at_rest);
}

static void far_end_free(struct far_end *end)
{
    buffer_free(&end->sent);
    buffer_free(&end->received);
}

void gate_rig_clear(void)
{
    static const char zeros[4096];

    far_end_free(&scene.client);
    for (size_t i = 0; i < scene.origin_count; i++)
        far_end_free(&scene.origins[i]);
    scene = (struct gate_scene){.client.fd = -1, .overhear = scene.overhear};
    /* So that no input spends the next one's limits. */
    table_forget(&gate.proxy.budgets.by_key);
    require(pwrite(GATE_FD_BUDGETS, zeros, sizeof zeros, 0) == sizeof zeros);
}
