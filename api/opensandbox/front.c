/* Keeps keyweir-front running, and reads what it relays as hostile input. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <signal.h>

#include "api/opensandbox/egress.h"
#include "api/opensandbox/relay.h"
#include "base/spawn.h"

enum {
    RESTART_PAUSE_US = 200000
};

void front_stop(struct egress *egress)
{
    struct front *front = &egress->front;

    if (front->pid > 0) {
        kill(front->pid, SIGKILL);
        spawn_wait(front->pid);
    }
    front->pid = 0;
    if (front->relay)
        bufferevent_free(MOVE(front->relay));
    if (front->restart)
        event_free(MOVE(front->restart));
    gate_ack_cancel(&front->ack);
    buffer_free(&front->answer);
}

static void on_restart(evutil_socket_t fd, short what, void *context)
{
    struct egress *egress = context;
    struct error err;

    (void)fd, (void)what;
    if (result_failed(front_start(egress, &err)))
        supervisor_abort(egress->supervisor, &err);
}

static void on_ended(struct bufferevent *relay, short what, void *context)
{
    struct egress *egress = context;

    (void)relay, (void)what;
    notice("restarting the API's server, which has failed");
    front_stop(egress);
    if ((egress->front.restart =
             evtimer_new(supervisor_loop(egress->supervisor), on_restart, egress)))
        evtimer_add(egress->front.restart, &(struct timeval){.tv_usec = RESTART_PAUSE_US});
}

static void send_answer(void *context)
{
    struct front *front = &((struct egress *)context)->front;
    CLEANUP(buffer_free) struct buffer framed = {0};

    buffer_add_prefixed(&framed, buffer_span(&front->answer), RELAY_LENGTH_WIDTH);
    if (front->answer.failed || framed.failed ||
        bufferevent_write(front->relay, framed.data, framed.len) < 0)
        on_ended(NULL, 0, context);
    buffer_free(&front->answer);
}

static void take_request(struct egress *egress, struct cursor in)
{
    struct request request = {egress, .is_trial = cursor_u8(&in)};

    request.method = cursor_string(&in);
    request.path = cursor_string(&in);
    request.token = cursor_string(&in);
    request.forwarded_proto = cursor_string(&in);
    cursor_copy(&in, &request.peer, sizeof request.peer);
    request.body = in.rest;
    egress_serve(&request, &egress->front.answer);
    json_decref(request.answer);
    arena_free(&request.arena);
    egress->front.ack = (struct gate_ack){send_answer, egress};
    if (request.has_changed)
        netd_send_policy(supervisor_netd(egress->supervisor), &egress->front.ack);
}

static void on_readable(struct bufferevent *relay, void *context)
{
    struct egress *egress = context;
    struct evbuffer *input = bufferevent_get_input(relay);
    size_t have = evbuffer_get_length(input);
    char length[RELAY_LENGTH_WIDTH];

    if (evbuffer_copyout(input, length, sizeof length) != sizeof length)
        return;

    size_t len = sizeof length +
                 cursor_number(&(struct cursor){span_bytes(length, sizeof length)}, sizeof length);

    if (len <= RELAY_REQUEST_MAX && have < len)
        return;

    bool is_in_turn = !egress->front.ack.id && !evbuffer_get_length(bufferevent_get_output(relay));
    char *bytes = have == len && is_in_turn ? (char *)evbuffer_pullup(input, -1) : NULL;

    if (!bytes) {
        on_ended(relay, 0, egress);
        return;
    }
    take_request(egress, cursor_over(span_after(span_bytes(bytes, len), sizeof length)));
    explicit_bzero(bytes, len);
    evbuffer_drain(input, len);
    if (!egress->front.ack.id)
        send_answer(egress);
}

struct result front_start(struct egress *egress, struct error *err)
{
    struct front *front = &egress->front;
    struct path program;
    int ends[2];

    TRY(path_beside_program("keyweir-front", &program, err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start the API's server");

    AUTO_CLOSE int theirs = ends[1];
    const int fds[FRONT_FD_COUNT] = {-1, -1, STDERR_FILENO, theirs, front->listener};

    evutil_make_socket_nonblocking(ends[0]);
    if (!(front->relay = bufferevent_socket_new(supervisor_loop(egress->supervisor), ends[0],
                                                BEV_OPT_CLOSE_ON_FREE)))
        return error_no_memory(err);
    bufferevent_setcb(front->relay, on_readable, NULL, on_ended, egress);
    bufferevent_enable(front->relay, EV_READ);
    return spawn_start(&(struct spawn){(char *[]){program.text, NULL}, NULL, fds, COUNT_OF(fds),
                                       .new_session = true},
                       &front->pid, err);
}
