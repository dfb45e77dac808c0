/* The daemon's HTTP API, with a control server in the place of a sandbox's supervisor. Every reply
 * is well formed, none has a real value, and a stranger gets nothing but the open routes.
 *
 * The first byte says whether the caller is a stranger. The steps are:
 *
 *   R  a request, as its first line and a body
 *   V  on a connection of its own, a secret is set to the real value and these bytes
 *   A  the sandbox's next answer, as a line of the control protocol
 *   G  what the guest writes from now on
 *   any other: bytes for the daemon */
#include <llhttp.h>
#include <sys/un.h>

#include "api/daemon/admission.h"
#include "api/daemon/common/request.h"
#include "api/listen.h"
#include "audit/store.h"
#include "tests/fuzz/rig/sandbox.h"
#include "tests/fuzz/rig/witness.h"
#include "vm-launcher/store/staging.h"

#define REAL_VALUE "realKEYrealKEYreal"

static struct daemon daemon_state;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static bool is_stranger;

static void admit(struct exchange *exchange, void *context)
{
    exchange->is_own_user = !is_stranger;
    request_handlers.admit(exchange, context);
}

static void serve(struct exchange *exchange, void *context)
{
    const struct daemon_request *request = exchange->context;

    require(!is_stranger || request->route->traits & ROUTE_NEEDS_NO_TOKEN);
    request_handlers.serve(exchange, context);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static struct path config;
    static struct daemon_settings settings = {.config = config.text};
    const struct server_handlers handlers = {.admit = admit,
                                             .serve = serve,
                                             .refuse = request_handlers.refuse,
                                             .context = &daemon_state};
    struct error err;
    int listener;

    (void)argc, (void)argv;
    home_make();
    require(setenv("KEY", REAL_VALUE, 1) == 0);
    require_ok(folder_make(home_path(LOGS_FOLDER).text, 0700, &err));
    home_write(LOGS_FOLDER "/" SANDBOX_ID LOG_ENDING, SPAN("{\"seq\":1}\n{\"seq\":2}\n"));
    home_write(LOGS_FOLDER "/" SANDBOX_ID OUTPUT_ENDING, SPAN("output\n"));
    config = home_path("config.yaml");
    daemon_state = (struct daemon){.settings = &settings, .loop = event_base_new()};
    require(realpath(home_path(".").text, daemon_state.state.text));
    home_load_config("{}", &daemon_state.config);
    span_to_string(span_of(home_path("daemon.sock").text), address.sun_path,
                   sizeof address.sun_path);
    require_ok(listen_on_path(address.sun_path, &listener, &err));
    daemon_state.unix_server = server_new(daemon_state.loop, listener, SERVER_ON_UNIX, handlers);
    return 0;
}

static void settle(void)
{
    event_base_loop(daemon_state.loop, EVLOOP_NONBLOCK);
}

static int connect_to_daemon(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

    require(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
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
        settle();
    drain(fd, replies);
}

static void set_secret(struct span ending, struct buffer *replies)
{
    CLEANUP(buffer_free) struct buffer request = {0};
    CLEANUP(buffer_free) struct buffer sent = {0};
    AUTO_CLOSE int fd = connect_to_daemon();

    buffer_add(&request,
               SPAN("PUT /v1/sandboxes/" SANDBOX_ID "/secrets/KEY\n{\"value\":\"" REAL_VALUE));
    buffer_add(&request, ending);
    ask_daemon(fd, (struct script_step){.letter = 'R', .bytes = buffer_span(&request)}, &sent,
               replies);
}

/* Adds all that the daemon has answered to `answers`. */
static void run_script(struct span script, struct buffer *answers)
{
    CLEANUP(buffer_free) struct buffer sent = {0};
    CLEANUP(buffer_free) struct buffer replies = {0};
    CLEANUP(witness_free) struct witness caller = {0};
    AUTO_CLOSE int fd = connect_to_daemon();
    struct script_step step;

    while (script_next(&script, &step))
        if (step.letter == 'A')
            sandbox_script.answer = step.bytes;
        else if (step.letter == 'G')
            sandbox_script.guest_output = step.bytes;
        else if (step.letter == 'V')
            set_secret(step.bytes, answers);
        else
            ask_daemon(fd, step, &sent, &replies);
    witness_http1(&caller, buffer_span(&replies));
    /* The witness cannot know that a reply has no body. */
    require(!caller.fault || span_find(buffer_span(&sent), SPAN("HEAD")));
    buffer_add(answers, buffer_span(&replies));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_free) struct buffer answers = {0};
    struct cursor in = cursor_over(span_bytes(data, size));
    int lowest_free = next_descriptor();

    is_stranger = cursor_u8(&in) == 's';
    sandbox_rig_start(daemon_state.loop);
    run_script(in.rest, &answers);
    settle();
    require(LIST_EMPTY(&daemon_state.requests) && LIST_EMPTY(&daemon_state.startups));
    require(!is_stranger || sandbox_script.request_count == 0);
    /* libFuzzer learns the value from comparisons, and may write it anywhere. */
    require(!span_find(buffer_span(&answers), SPAN(REAL_VALUE)) ||
            span_find(span_bytes(data, size), SPAN("realKEY")));
    sandbox_rig_stop();
    require(remove_tree(home_path(CONTROL_FOLDER).text));
    require(next_descriptor() == lowest_free);
    return 0;
}
