#include "tests/fuzz/rig/netd.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>

#include "base/file.h"
#include "tests/fuzz/rig/log.h"

enum {
    WAITING_MAX = 64
};

struct netd_scene scene;

static struct host_config config;
static struct sandbox sandbox;
static struct event_base *loop;
static struct rig_log run_log;
static struct channel *supervisor; /* its end of the channel */
static int descriptor_at_rest;
static struct buffer far_ends; /* of int */

/* Lookups that have no answer yet. */
static struct {
    struct name_request *request;
    struct resolution resolution;
} waiting[WAITING_MAX];

struct result send_nothing(int socket, struct span messages) REPLACES(netlink_send);
struct result list_own(struct own_addresses *own, bool is_for_dial, struct error *err)
    REPLACES(own_addresses_update);
void resolve(struct names *names, const char *name, struct name_request *request)
    REPLACES(names_resolve);
void find_records(struct names *names, const char *name, uint16_t type,
                  struct name_request *request) REPLACES(names_find_records);
void cancel(struct name_request *request) REPLACES(names_cancel);
int open_pair(int family, int type) REPLACES(outbound_socket);
int connect_nowhere(int fd, const struct sockaddr *to, socklen_t len) REPLACES(connect);

static struct result on_message(const struct message *message, int socket, void *context)
{
    (void)context;
    fd_close(&socket);
    if (message->id && message->type == MESSAGE_POLICY)
        channel_send(scene.gate, &(struct message){.type = MESSAGE_DONE, .id = message->id});
    return RESULT_OK;
}

static void on_ended(const char *why, void *context)
{
    (void)why, (void)context;
    /* An end that netd did not cause means that the gate could not read what netd sent. */
    require(!scene.broker.gate);
    channel_free(MOVE(scene.gate));
}

/* No gate can make netd send the supervisor a malformed notice, or one that ends the run. */
static struct result on_notice(struct span notice, int socket, void *context)
{
    (void)context;
    require(socket < 0 && !netd_message_fields(notice).failed);
    require(netd_message_type(notice) > NETD_FAILED && netd_message_type(notice) < NETD_GUEST);
    return RESULT_OK;
}

static void on_supervisor_channel_ended(const char *why, void *context)
{
    (void)why, (void)context;
    require(false);
}

struct result send_nothing(int socket, struct span messages)
{
    (void)socket, (void)messages;
    return RESULT_OK;
}

struct result list_own(struct own_addresses *own, bool is_for_dial, struct error *err)
{
    static struct address address;

    (void)is_for_dial, (void)err;
    own->list = &address;
    own->count = 1;
    return result_from(address_parse(SPAN("192.0.2.99"), &address));
}

/* A name's first letter says what it resolves to. */
void resolve(struct names *names, const char *name, struct name_request *request)
{
    static const char *const answers[] = {['a'] = "192.0.2.1,2001:db8::1",
                                          ['m'] = "10.0.0.1,192.0.2.2,192.0.2.99",
                                          ['o'] = "192.0.2.99",
                                          ['p'] = "10.0.0.1,::ffff:127.0.0.1,fd00::1",
                                          [UINT8_MAX] = NULL};
    struct resolution resolution = {.outcome = OUTCOME_OK, .count = 1};

    (void)names;
    if (address_parse(span_of(name), &resolution.addresses[0])) {
        request->resolved(&resolution, request->context);
        return;
    }
    scene.check_name(name);
    resolution = (struct resolution){.outcome = OUTCOME_OK};
    for (struct span rest = span_of(answers[(uint8_t)name[0]]); rest.len;)
        require(address_parse(span_split(&rest, ','), &resolution.addresses[resolution.count++]));
    if (name[0] == 'f')
        resolution =
            (struct resolution){.outcome = OUTCOME_FAILED, .fault = REASON_RESOLVER_FAILED};
    for (size_t i = 0; i < WAITING_MAX && strlen(name) % 2; i++)
        if (!waiting[i].request) {
            waiting[i].request = request;
            waiting[i].resolution = resolution;
            return;
        }
    request->resolved(&resolution, request->context);
}

void find_records(struct names *names, const char *name, uint16_t type,
                  struct name_request *request)
{
    (void)names, (void)name, (void)type;
    request->resolved(&(struct resolution){.outcome = OUTCOME_OK, .records = SPAN("\0\2\1x")},
                      request->context);
}

void cancel(struct name_request *request)
{
    for (size_t i = 0; i < WAITING_MAX; i++)
        if (waiting[i].request == request)
            waiting[i].request = NULL;
}

int open_pair(int family, int type)
{
    int ends[2];

    (void)family;
    require(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends) == 0 &&
            write(ends[1], "hi", 2) == 2);
    buffer_add(&far_ends, span_bytes(&ends[1], sizeof ends[1]));
    return ends[0];
}

/* A stream is in progress at the first call, and connected at the second; IPv6 is unreachable. */
int connect_nowhere(int fd, const struct sockaddr *to, socklen_t len)
{
    struct endpoint endpoint;
    int type = 0;

    (void)len;
    require(endpoint_from_socket(to, &endpoint) &&
            getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0);
    scene.check_dial(endpoint);

    bool is_first = type == SOCK_STREAM && fcntl(fd, F_GETFD) == 0;

    fcntl(fd, F_SETFD, FD_CLOEXEC);
    errno = is_first ? EINPROGRESS : ENETUNREACH;
    return is_first || !address_is_ipv4(endpoint.address) ? -1 : 0;
}

void netd_rig_prepare(const char *config_text, const char *sandboxfile)
{
    struct error err;

    home_make();
    home_load_config(config_text, &config);
    home_write("Sandboxfile", span_of(sandboxfile));
    require_ok(sandbox_load(&(struct sandbox_request){.file = home_path("Sandboxfile").text},
                            &config, &sandbox, &err));
    loop = event_base_new();
}

static void connect_supervisor(struct broker *broker)
{
    static const struct channel_handlers handlers = {.frame = on_notice,
                                                     .ended = on_supervisor_channel_ended};
    int ends[2];

    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    supervisor = channel_new(loop, ends[0], CHANNEL_TRUSTED_END, &handlers, NULL);
    broker->supervisor = channel_new(loop, ends[1], CHANNEL_CONFINED_END, &handlers, NULL);
}

static void connect_gate(struct broker *broker)
{
    static const struct channel_handlers handlers = {.message = on_message, .ended = on_ended};
    int ends[2];

    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    scene.gate_fd = ends[0];
    scene.gate = channel_new(loop, ends[0], CHANNEL_CONFINED_END, &handlers, NULL);
    require_ok(gate_attach(broker, ends[1],
                           (struct message){.type = MESSAGE_SETUP, .setup.search_list = ""}, 1));
}

void netd_rig_start(void)
{
    struct broker *broker = &scene.broker;
    struct lease *lease;
    struct error err;

    descriptor_at_rest = next_descriptor();
    rig_log_open(&run_log,
                 &(struct log_file_setup){.run = "box", .config = &config.audit, .loop = loop});
    *broker = (struct broker){
        .loop = loop, .log = run_log.writer, .policy = sandbox.policy, .ruleset.socket = -1};
    policy_encode(broker->policy, &broker->encoded_policy);
    memcpy(broker->stand_ins.ranges, config.stand_ins, sizeof config.stand_ins);
    require_ok(leases_put(&broker->leases, "KEY", "placeholder-of-key", SPAN("realKEYrealKEYreal"),
                          &lease, &err));
    connect_supervisor(broker);
    connect_gate(broker);
    netd_rig_settle();
}

void netd_rig_settle(void)
{
    for (size_t i = 0; i < WAITING_MAX; i++) {
        struct name_request *request = MOVE(waiting[i].request);

        if (request)
            request->resolved(&waiting[i].resolution, request->context);
    }
    event_base_loop(loop, EVLOOP_NONBLOCK);
}

void netd_rig_read_log(struct buffer *text)
{
    struct error err;

    require_ok(file_read(log_file_path(run_log.file), SIZE_MAX - 1, text, &err));
}

static void check_log(void)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    json_int_t seq = 0;
    struct error err;

    require_ok(audit_flush(run_log.writer, &err));
    netd_rig_read_log(&text);
    for (struct span rest = buffer_span(&text); rest.len;) {
        struct span line = span_split(&rest, '\n');
        json_auto_t *record = json_loadb(line.data, line.len, JSON_REJECT_DUPLICATES, NULL);

        require(json_integer_value(json_object_get(record, "seq")) == ++seq);
    }
    require(unlink(log_file_path(run_log.file)) == 0);
}

void netd_rig_stop(void)
{
    struct broker *broker = &scene.broker;

    gate_detach(broker);
    channel_free(MOVE(scene.gate));
    channel_free(broker->supervisor);
    channel_free(MOVE(supervisor));
    check_log();
    rig_log_close(&run_log);
    lookups_forget_names(broker);
    stand_ins_free(&broker->stand_ins);
    leases_free(&broker->leases);
    buffer_free(&broker->encoded_policy);
    for (size_t i = 0; i < far_ends.len / sizeof(int); i++)
        close(((int *)far_ends.data)[i]);
    buffer_free(&far_ends);
    require(next_descriptor() == descriptor_at_rest);
}
