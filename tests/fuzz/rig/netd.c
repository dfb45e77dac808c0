#include "tests/fuzz/rig/netd.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/spawn.h"

enum {
    WAITING_MAX = 64
};

struct supervisor_scene scene;

static struct path config_file;
static struct authority *authority;
static struct event_base *loop;
static struct path file;
static const char *first_content;
static int descriptor_at_rest;
static int null_fd;
static struct buffer far_ends; /* of int */

/* Lookups that have no answer yet. */
static struct {
    struct name_request *request;
    struct resolution resolution;
} waiting[WAITING_MAX];

struct result take_gates_place(const struct spawn *spawn, pid_t *pid, struct error *err)
    REPLACES(spawn_start);
struct result send_nothing(int socket, struct span messages) REPLACES(netlink_send);
struct result list_own(struct own_addresses *own, struct error *err) REPLACES(own_addresses_update);
void resolve(struct names *names, const char *name, struct name_request *request)
    REPLACES(names_resolve);
void find_records(struct names *names, const char *name, uint16_t type,
                  struct name_request *request) REPLACES(names_find_records);
void cancel(struct name_request *request) REPLACES(names_cancel);
int open_pair(int family, int type) REPLACES(outbound_socket);
int connect_nowhere(int fd, const struct sockaddr *to, socklen_t len) REPLACES(connect);
int real_connect(int fd, const struct sockaddr *to, socklen_t len) __asm__("__real_connect");

static struct result on_message(const struct message *message, int socket, void *context)
{
    (void)context;
    fd_close(&socket);
    if (scene.overhear)
        scene.overhear(message);
    if (message->id && (message->type == MESSAGE_POLICY || message->type == MESSAGE_LEASE))
        channel_send(scene.gate, &(struct message){MESSAGE_DONE, message->id});
    return RESULT_OK;
}

static void on_ended(const char *why, void *context)
{
    (void)context;
    require(!strstr(why, "no sense"));
    channel_free(MOVE(scene.gate));
}

struct result take_gates_place(const struct spawn *spawn, pid_t *pid, struct error *err)
{
    static const struct channel_handlers handlers = {.message = on_message, .ended = on_ended};

    *pid = 0;
    if (scene.gate || !span_ends_with(span_of(spawn->argv[0]), SPAN("/keyweir-gate")))
        return error_set(err, "a fuzzer starts no program");
    scene.gate_fd = dup(spawn->fds[GATE_FD_CHANNEL]);
    scene.gate = channel_new(loop, scene.gate_fd, CHANNEL_CONFINED_END, &handlers, NULL);
    return RESULT_OK;
}

struct result send_nothing(int socket, struct span messages)
{
    (void)socket, (void)messages;
    return RESULT_OK;
}

struct result list_own(struct own_addresses *own, struct error *err)
{
    static struct address address;

    (void)err;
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
    struct resolution resolution = {OUTCOME_OK, .count = 1};

    (void)names;
    if (address_parse(span_of(name), &resolution.addresses[0])) {
        request->resolved(&resolution, request->context);
        return;
    }
    if (scene.check_name)
        scene.check_name(name);
    resolution = (struct resolution){OUTCOME_OK};
    for (struct span rest = span_of(answers[(uint8_t)name[0]]); rest.len;)
        require(address_parse(span_split(&rest, ','), &resolution.addresses[resolution.count++]));
    if (name[0] == 'f')
        resolution = (struct resolution){OUTCOME_FAILED, "the resolver failed"};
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
    request->resolved(&(struct resolution){OUTCOME_OK, .records = SPAN("\0\2\1x")},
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

    if (to->sa_family == AF_UNIX)
        return real_connect(fd, to, len);
    require(endpoint_from_socket(to, &endpoint) &&
            getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0);
    scene.check_dial(endpoint);

    bool is_first = type == SOCK_STREAM && fcntl(fd, F_GETFD) == 0;

    fcntl(fd, F_SETFD, FD_CLOEXEC);
    errno = is_first ? EINPROGRESS : ENETUNREACH;
    return is_first || !address_is_ipv4(endpoint.address) ? -1 : 0;
}

void supervisor_rig_prepare(const char *config_text, const char *sandboxfile)
{
    static const struct mode mode = {"fuzz", .is_foreign = true};
    struct error err;

    home_make();
    home_write("config.yaml", span_of(config_text));
    config_file = home_path("config.yaml");
    require_ok(authority_create(&authority, &err));
    require(setenv("KEY", REAL_VALUE, 1) == 0 && setenv(GIVEN_PREFIX "KEY", REAL_VALUE, 1) == 0);
    loop = event_base_new();
    null_fd = open("/dev/null", O_RDWR);
    file = home_path("Sandboxfile");
    first_content = sandboxfile;
    scene.launch = (struct launch){
        .mode = &mode, .request.file = file.text, .config = config_file.text, .id = SANDBOX_ID};
    scene.supervisor.loop = loop;
}

void supervisor_rig_start(void)
{
    struct supervisor *supervisor = &scene.supervisor;
    struct spec_draft draft;
    struct error err;

    descriptor_at_rest = next_descriptor();
    *supervisor = (struct supervisor){&scene.launch,           .loop = loop,
                                      .state = RUN_ATTACHED,   .mode = scene.launch.mode,
                                      .authority = authority,  .roots = null_fd,
                                      .gate.budgets = null_fd, .attachment = json_object()};
    supervisor->ruleset.socket = -1;
    home_write("Sandboxfile", span_of(first_content));
    require_ok(spec_draft_open(&scene.launch, &draft, &err));
    require_ok(spec_resolve(&draft, &supervisor->first_spec, &err));
    supervisor->spec = supervisor->first_spec;

    const struct host_config *config = supervisor->spec->config;

    memcpy(supervisor->stand_ins.ranges, config->stand_ins, sizeof config->stand_ins);
    supervisor->state_timer = evtimer_new(loop, NULL, NULL);
    require_ok(supervisor_open_secrets(supervisor, &err));
    require_ok(audit_open(
        &(struct audit_setup){NULL, "fuzz", SANDBOX_ID, NULL, &config->audit, .loop = loop},
        &supervisor->log, &err));
    require_ok(gate_start(supervisor, &err));
    supervisor_rig_settle();
}

void supervisor_rig_settle(void)
{
    for (size_t i = 0; i < WAITING_MAX; i++) {
        struct name_request *request = MOVE(waiting[i].request);

        if (request)
            request->resolved(&waiting[i].resolution, request->context);
    }
    event_base_loop(loop, EVLOOP_NONBLOCK);
}

void supervisor_rig_read_log(struct buffer *log)
{
    struct error err;

    require_ok(file_read(audit_path(scene.supervisor.log), SIZE_MAX - 1, log, &err));
}

static void check_log(void)
{
    CLEANUP(buffer_free) struct buffer log = {0};
    json_int_t seq = 0;
    struct error err;

    require_ok(audit_flush(scene.supervisor.log, &err));
    supervisor_rig_read_log(&log);
    for (struct span rest = buffer_span(&log); rest.len;) {
        struct span line = span_split(&rest, '\n');
        json_auto_t *record = json_loadb(line.data, line.len, JSON_REJECT_DUPLICATES, NULL);

        require(json_integer_value(json_object_get(record, "seq")) == ++seq);
    }
    require(unlink(audit_path(scene.supervisor.log)) == 0);
}

void supervisor_rig_stop(void)
{
    struct supervisor *supervisor = &scene.supervisor;

    gate_kill(supervisor);
    channel_free(MOVE(scene.gate));
    control_server_close(MOVE(supervisor->control), NULL);
    check_log();
    audit_close(supervisor->log);
    event_free(supervisor->state_timer);
    json_decref(supervisor->attachment);
    wildcards_free(supervisor);
    stand_ins_free(&supervisor->stand_ins);
    secret_store_free(supervisor->secrets);
    if (supervisor->spec != supervisor->first_spec)
        spec_free(supervisor->spec);
    spec_free(supervisor->first_spec);
    arena_free(&supervisor->arena);
    for (size_t i = 0; i < far_ends.len / sizeof(int); i++)
        close(((int *)far_ends.data)[i]);
    buffer_free(&far_ends);
    require(next_descriptor() == descriptor_at_rest);
}
