/* The workload could take keyweir-front over, so what that relays is read as hostile input. */
#include "api/opensandbox/front.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#include "api/opensandbox/routes.h"
#include "base/cursor.h"
#include "base/helper.h"
#include "base/nvlist.h"

enum {
    RESTART_PAUSE_US = 200000
};

void front_stop(struct front *front)
{
    child_kill(&front->process);
    if (front->relay)
        bufferevent_free(MOVE(front->relay));
    if (front->restart)
        event_free(MOVE(front->restart));
}

static void on_restart(evutil_socket_t fd, short what, void *context)
{
    struct front *front = context;
    struct error err;

    (void)fd, (void)what;
    if (result_failed(front_start(front, &err)))
        front->on_failure(&err, front->context);
}

static void restart_soon(struct front *front)
{
    struct error err;

    notice("restarting the API's server, which has failed");
    front_stop(front);
    front->restart = evtimer_new(front->loop, on_restart, front);
    if (front->restart &&
        evtimer_add(front->restart, &(struct timeval){.tv_usec = RESTART_PAUSE_US}) == 0)
        return;
    error_no_memory(&err);
    front->on_failure(&err, front->context);
}

static void on_relay_ended(struct bufferevent *relay, short what, void *context)
{
    (void)relay, (void)what;
    restart_soon(context);
}

static const char *text_or_empty(struct nv_reader *fields, const char *name)
{
    return nv_has(fields, name) ? nv_text(fields, name) : "";
}

/* Adds the answer, after its length. A malformed request fails `out`. */
static void serve(struct egress *egress, struct span relayed, struct buffer *out)
{
    CLEANUP(egress_request_free) struct egress_request request = {.egress = egress};
    CLEANUP(buffer_free) struct buffer answer = {0};
    struct nv_reader fields = nv_read(relayed);

    request.stage = nv_number(&fields, RELAY_STAGE, RELAY_WHOLE);
    request.method = nv_text(&fields, RELAY_METHOD);
    request.path = nv_text(&fields, RELAY_PATH);
    request.token = text_or_empty(&fields, RELAY_TOKEN);
    request.forwarded_proto = text_or_empty(&fields, RELAY_FORWARDED_PROTO);
    request.body = nv_bytes(&fields, RELAY_BODY);
    nv_copy(&fields, RELAY_PEER, &request.peer, sizeof request.peer);
    if (fields.failed) {
        out->failed = true;
        return;
    }
    egress_serve(&request, &answer);
    buffer_add_prefixed(out, buffer_span(&answer), RELAY_LENGTH_WIDTH);
    out->failed |= answer.failed;
}

static void on_relay_readable(struct bufferevent *relay, void *context)
{
    CLEANUP(buffer_free) struct buffer answer = {0};
    struct front *front = context;
    struct evbuffer *input = bufferevent_get_input(relay);
    size_t received = evbuffer_get_length(input);
    char length[RELAY_LENGTH_WIDTH];

    if (evbuffer_copyout(input, length, sizeof length) != sizeof length)
        return;

    struct cursor length_field = cursor_over(span_bytes(length, sizeof length));
    size_t len = sizeof length + cursor_number(&length_field, sizeof length);

    if (len <= RELAY_REQUEST_MAX && received < len)
        return;

    /* A sound front sends one request, and then waits for the whole answer. */
    bool is_in_turn = received == len && !evbuffer_get_length(bufferevent_get_output(relay));
    char *bytes = is_in_turn ? (char *)evbuffer_pullup(input, -1) : NULL;

    if (!bytes) {
        restart_soon(front);
        return;
    }
    serve(front->egress, span_after(span_bytes(bytes, len), sizeof length), &answer);
    explicit_bzero(bytes, len);
    evbuffer_drain(input, len);
    if (answer.failed || bufferevent_write(relay, answer.data, answer.len) < 0)
        restart_soon(front);
}

struct result front_start(struct front *front, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start the API's server");

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    const int fds[FRONT_FD_COUNT] = {
        [STDIN_FILENO] = -1,
        [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = STDERR_FILENO,
        [FRONT_FD_RELAY] = theirs,
        [FRONT_FD_LISTENER] = front->listener,
    };

    evutil_make_socket_nonblocking(ours);
    if (!(front->relay = bufferevent_socket_new(front->loop, ours, BEV_OPT_CLOSE_ON_FREE)))
        return error_no_memory(err);
    fd_move(&ours);
    bufferevent_setcb(front->relay, on_relay_readable, NULL, on_relay_ended, front);
    bufferevent_enable(front->relay, EV_READ);
    return helper_spawn(&front->process, HELPER_FRONT,
                        &(struct spawn){.fds = fds, .fd_count = COUNT_OF(fds), .new_session = true},
                        err);
}
