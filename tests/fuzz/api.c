/* The daemon's HTTP API, and behind it a sandbox's control socket. Every reply is well formed, none
 * has the real value, and a stranger gets nothing but the open routes.
 *
 * The first byte says whether the caller is a stranger. Steps: R a request, as its first line and a
 * body; C a line for the control socket; any other, bytes for the daemon. */
#include <llhttp.h>
#include <sys/un.h>

#include "api/daemon/admission.h"
#include "api/daemon/common/request.h"
#include "api/listen.h"
#include "supervisor/requests/table.h"
#include "tests/fuzz/rig/netd.h"
#include "tests/fuzz/rig/witness.h"
#include "vm-launcher/store/staging.h"

static struct daemon daemon_state;
static struct sockaddr_un address = {AF_UNIX};
static bool is_stranger;

static void admit(struct exchange *exchange, void *context)
{
    exchange->is_own_user = !is_stranger;
    request_handlers.admit(exchange, context);
}

static void serve(struct exchange *exchange, void *context)
{
    require(!is_stranger ||
            ((struct request *)exchange->context)->routing.route->traits & TRAIT_OPEN);
    request_handlers.serve(exchange, context);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static struct path config;
    static struct daemon_settings settings = {config.text};
    struct error err;
    int listener;

    (void)argc, (void)argv;
    supervisor_rig_prepare(
        "{}", "{\"sandboxes\": {\"fuzz\": {\"network\": {\"allow\": [\"api.example\"]},"
              "\"secrets\": [{\"name\": \"KEY\", \"hosts\": [\"api.example\"]}]}}}");
    scene.launch.request.tenant = LOCAL_TENANT;
    config = home_path("config.yaml");
    daemon_state = (struct daemon){&settings, scene.supervisor.loop, .state = home_path(".")};
    span_to_string(span_of(home_path("daemon.sock").text), address.sun_path,
                   sizeof address.sun_path);
    require_ok(host_config_load(config.text, &daemon_state.config, &err));
    require_ok(listen_on_path(address.sun_path, &listener, &err));
    daemon_state.servers[0] = server_new(
        daemon_state.loop, listener, SERVER_ON_UNIX,
        (struct server_handlers){admit, serve, request_handlers.refuse, NULL, &daemon_state});
    return 0;
}

/* Adds the answer. */
static void ask_sandbox(struct span line, struct buffer *answers)
{
    AUTO_CLOSE int fd = -1;
    struct error err;

    require_ok(control_connect((struct control_address){.id = SANDBOX_ID}, &fd, &err));
    require(write(fd, line.data, line.len) >= 0 && write(fd, "\n", 1) == 1);
    supervisor_rig_settle();
    drain(fd, answers);
}

static void ask_daemon(int fd, struct script_step step, struct buffer *sent, struct buffer *replies)
{
    size_t start = sent->len;

    if (step.letter == 'R') {
        buffer_add(sent, span_split(&step.bytes, '\n'));
        buffer_printf(sent, " HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", step.bytes.len);
    }
    buffer_add(sent, step.bytes);
    if (sent->len > start && write(fd, sent->data + start, sent->len - start) > 0)
        supervisor_rig_settle();
    drain(fd, replies);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_free) struct buffer sent = {0};
    CLEANUP(buffer_free) struct buffer replies = {0};
    CLEANUP(buffer_free) struct buffer answers = {0};
    CLEANUP(witness_free) struct witness caller = {0};
    struct cursor in = cursor_over(span_bytes(data, size));
    struct script_step step;
    struct error err;

    is_stranger = cursor_u8(&in) == 's';
    supervisor_rig_start();
    require_ok(
        control_server_open(&(struct control_server_setup){.loop = scene.supervisor.loop,
                                                           .address = {.id = SANDBOX_ID},
                                                           .handle = supervisor_handle_request,
                                                           .context = &scene.supervisor},
                            &scene.supervisor.control, &err));

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

    require(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    while (script_next(&in.rest, &step))
        if (step.letter == 'C')
            ask_sandbox(step.bytes, &answers);
        else
            ask_daemon(fd, step, &sent, &replies);
    close(fd);
    supervisor_rig_settle();
    require(LIST_EMPTY(&daemon_state.requests));
    witness_http1(&caller, buffer_span(&replies));
    /* The witness cannot know that a reply has no body. */
    require(!caller.fault || span_find(buffer_span(&sent), SPAN("HEAD")));
    buffer_add(&answers, buffer_span(&replies));
    supervisor_rig_read_log(&answers);
    require(!span_find(buffer_span(&answers), SPAN(REAL_VALUE)) ||
            span_find(span_bytes(data, size), SPAN("realKEY")));
    supervisor_rig_stop();
    require(remove_tree(home_path(CONTROL_FOLDER).text));
    return 0;
}
