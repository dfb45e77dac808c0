/* Lines of the control protocol, as each end reads them. What is decoded is encoded to a line that
 * decodes to the same, and the server gives each whole line exactly one answer.
 *
 * The first byte chooses the request that a client has sent. The rest are the lines. */
#include <event2/event.h>
#include <sys/socket.h>

#include "control/server.h"
#include "tests/fuzz/rig/home.h"

/* Adds the line's encoding to `out`, or nothing if the line is refused. */
typedef void recoder(struct span line, struct buffer *out);

static struct event_base *loop;
static struct control_server *server;
static enum control_request_kind asked;

static void recode_request(struct span line, struct buffer *out)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_request request;
    struct error err;

    if (!result_failed(control_decode_request(line, &arena, &request, &err)))
        control_encode_request(&request, out);
}

static void recode_input(struct span line, struct buffer *out)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_input input;

    if (control_decode_input(line, &arena, &input))
        control_encode_input(&input, out);
}

static void recode_message(struct span line, struct buffer *out)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_message message;
    struct error err;

    if (result_failed(control_decode_message(asked, line, &arena, &message, &err)))
        require(err.cause_at <= strlen(err.text));
    else if (message.kind == CONTROL_MESSAGE_EVENT)
        control_encode_event(&message.event, out);
    else if (message.kind == CONTROL_MESSAGE_REPLY)
        control_encode_reply(asked, &message.reply, out);
}

static size_t count_line_ends(struct span text)
{
    size_t count = 0;

    for (size_t i = 0; i < text.len; i++)
        count += text.data[i] == '\n';
    return count;
}

static void check_round_trip(recoder *recode, struct span line)
{
    CLEANUP(buffer_free) struct buffer first = {0};
    CLEANUP(buffer_free) struct buffer second = {0};

    recode(line, &first);
    require(!first.failed);
    if (first.len == 0)
        return;
    require(count_line_ends(buffer_span(&first)) == 1);
    recode(buffer_span(&first), &second);
    require(span_equal(buffer_span(&first), buffer_span(&second)));
}

static struct result reply_at_once(void *context, struct control_caller *caller,
                                   struct control_request *request, struct error *err)
{
    static const union control_reply empty;

    (void)context, (void)request, (void)err;
    caller_reply(caller, &empty);
    return RESULT_OK;
}

/* Over a child's connection, because that stays open after an answer. */
static void check_server(struct span lines)
{
    enum {
        WRITE_SIZE = 61 /* lines span several reads, and the answers fit in the socket */
    };
    CLEANUP(buffer_free) struct buffer answers = {0};
    int lowest_free = next_descriptor();
    struct error err;
    int ends[2];

    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    require_ok(control_server_adopt(server, ends[0], &err));
    for (struct span rest = lines; rest.len;) {
        struct span piece = span_first(rest, WRITE_SIZE);

        require(write(ends[1], piece.data, piece.len) == (ssize_t)piece.len);
        event_base_loop(loop, EVLOOP_NONBLOCK);
        require(drain(ends[1], &answers));
        rest = span_after(rest, piece.len);
    }
    require(count_line_ends(buffer_span(&answers)) == count_line_ends(lines));
    close(ends[1]);
    event_base_loop(loop, EVLOOP_NONBLOCK);
    require(next_descriptor() == lowest_free);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    struct error err;

    (void)argc, (void)argv;
    home_make();
    loop = event_base_new();

    const struct control_server_setup setup = {
        .loop = loop, .address = {.id = "box"}, .handle = reply_at_once};

    require_ok(control_server_open(&setup, &server, &err));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(span_bytes(data, size));

    asked = cursor_u8(&in) % CONTROL_REQUEST_KIND_COUNT;
    check_server(in.rest);
    while (in.rest.len) {
        struct span line = span_split(&in.rest, '\n');

        check_round_trip(recode_request, line);
        check_round_trip(recode_input, line);
        check_round_trip(recode_message, line);
    }
    return 0;
}
