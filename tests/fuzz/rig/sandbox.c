/* Answers control requests, and replaces the calls that start a supervisor and keyweir-parse. */
#include "tests/fuzz/rig/sandbox.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/helper.h"
#include "control/launch.h"
#include "control/server.h"
#include "parsers/copy_stream.h"
#include "parsers/process.h"

enum {
    GUEST_CAPACITY = 1 << 16
};

/* A copy that waits for its client's totals. */
struct copy_call {
    struct control_caller *caller;
    struct control_exit exit;
    int input; /* stays open, so that the client can write a file to it */
};

struct sandbox_script sandbox_script;

static struct event_base *loop;
static struct control_server *first_server;
static struct control_server *launched_server; /* of the latest launch */
static struct buffer launched_id;

static union control_reply usual_reply(enum control_request_kind kind)
{
    if (kind == CONTROL_STATUS)
        return (union control_reply){
            .status = {.id = SANDBOX_ID, .sandbox = "fuzz", .state = CONTROL_STATE_RUNNING}};
    if (kind == CONTROL_GET_POLICY || kind == CONTROL_REPLACE_POLICY)
        return (union control_reply){
            .policy = {.revision = 1, .content = SPAN("{\"sandboxes\":{\"fuzz\":{}}}")}};
    return (union control_reply){.exit = {.status = 0}};
}

/* Uses up the script's answer. It fails if that is an error. */
static struct result take_answer(enum control_request_kind kind, struct arena *arena,
                                 struct control_message *answer, struct error *err)
{
    struct span line = sandbox_script.answer;

    sandbox_script.request_count++;
    sandbox_script.answer = SPAN("");
    *answer = (struct control_message){.kind = CONTROL_MESSAGE_REPLY, .reply = usual_reply(kind)};
    return line.len ? control_decode_message(kind, line, arena, answer, err) : RESULT_OK;
}

static void on_copy_gone(void *context)
{
    fd_close(&((struct copy_call *)context)->input);
}

static void on_copy_input(const struct control_input *input, void *context)
{
    struct copy_call *copy = context;

    require(input->kind == CONTROL_INPUT_COPY_TOTALS && input->copy_totals.sha256);
    fd_close(&copy->input);
    caller_reply(copy->caller, &(union control_reply){.exit = copy->exit});
}

static struct result start_copy(struct control_caller *caller, struct control_request *request,
                                struct control_exit exit)
{
    const struct control_event limits = {.kind = CONTROL_EVENT_COPY_LIMITS,
                                         .copy_limits = {.capacity = GUEST_CAPACITY}};
    struct copy_call *copy = arena_alloc(caller_arena(caller), sizeof *copy);

    require_ok(caller_send_event(caller, &limits));
    *copy = (struct copy_call){
        .caller = caller, .exit = exit, .input = fd_move(&request->streams.fds[STDIN_FILENO])};
    caller_set_hooks(
        caller,
        (struct caller_hooks){.on_input = on_copy_input, .on_gone = on_copy_gone, .context = copy});
    return RESULT_OK;
}

/* After an event there is no reply, so the client is left waiting. */
static struct result answer_request(void *context, struct control_caller *caller,
                                    struct control_request *request, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_message answer;

    (void)context;
    TRY(take_answer(request->kind, &arena, &answer, err));
    for (size_t i = STDOUT_FILENO; i < request->streams.count; i++)
        if (result_failed(fd_write_all(request->streams.fds[i], sandbox_script.guest_output)))
            return error_errno(err, "the client has gone");
    if (answer.kind == CONTROL_MESSAGE_EVENT)
        return result_failed(caller_send_event(caller, &answer.event))
                   ? error_errno(err, "the client has gone")
                   : RESULT_OK;
    if (answer.kind == CONTROL_MESSAGE_REPLY && request->kind == CONTROL_COPY)
        return start_copy(caller, request, answer.reply.exit);
    if (answer.kind == CONTROL_MESSAGE_REPLY)
        caller_reply(caller, &answer.reply);
    return RESULT_OK;
}

static void open_server(const char *id, struct control_server **server)
{
    const struct control_server_setup setup = {
        .loop = loop, .address = {.id = id}, .handle = answer_request};
    struct error err;

    require_ok(control_server_open(&setup, server, &err));
}

static void end_launched_sandbox(void)
{
    control_server_close(MOVE(launched_server), NULL);
    buffer_free(&launched_id);
}

struct result answer_launch(struct child *child, enum helper_program helper,
                            const struct spawn *spawn, struct error *err) REPLACES(helper_spawn);
struct result answer_launch(struct child *child, enum helper_program helper,
                            const struct spawn *spawn, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_launch launch;
    struct control_message answer;

    require(helper == HELPER_KEYWEIR);
    require_ok(control_launch_receive(spawn->fds[STDIN_FILENO], &arena, &launch, err));
    require_ok(sandbox_id_check(launch.id, err));
    require(path_within(launch.file, home_path(CONTROL_FOLDER).text));
    require(access(launch.file, R_OK) == 0);

    bool has_failed = result_failed(take_answer(CONTROL_LAUNCH, &arena, &answer, err));

    if (!has_failed) {
        end_launched_sandbox();
        buffer_add(&launched_id, span_of(launch.id));
        open_server(buffer_text(&launched_id), &launched_server);
    }
    control_launch_answer(spawn->fds[STDIN_FILENO], has_failed ? err : NULL);
    *child = (struct child){0};
    return RESULT_OK;
}

/* Sends as many steps as fit in the socket. The client takes the rest for a copy cut short. */
struct result decode_here(struct parser_process *parser, enum parser_kind kind, int input,
                          struct error *err) REPLACES(parser_start);
struct result decode_here(struct parser_process *parser, enum parser_kind kind, int input,
                          struct error *err)
{
    static struct copy_step step;
    struct copy_decoder decoder = {.stream = fdopen(dup(input), "r")};
    int ends[2];

    (void)err;
    require(kind == PARSER_COPY && decoder.stream && fcntl(input, F_SETFL, O_NONBLOCK) == 0);
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    do
        copy_decode(&decoder, &step);
    while (write(ends[1], &step, COPY_STEP_HEAD_SIZE + step.len) > 0 && !decoder.is_done);
    require(fclose(decoder.stream) == 0);
    close(ends[1]);
    parser->socket = ends[0];
    return RESULT_OK;
}

void close_decoder(struct parser_process *parser) REPLACES(parser_stop);
void close_decoder(struct parser_process *parser)
{
    if (parser->socket > 0)
        fd_close(&parser->socket);
}

void sandbox_rig_start(struct event_base *clients_loop)
{
    loop = clients_loop;
    sandbox_script = (struct sandbox_script){.answer = SPAN(""), .guest_output = SPAN("")};
    open_server(SANDBOX_ID, &first_server);
}

void sandbox_rig_stop(void)
{
    end_launched_sandbox();
    control_server_close(MOVE(first_server), NULL);
}
