#include "supervisor/control.h"

#include <errno.h>

#include "base/accept.h"
#include "base/owning_event.h"

enum {
    REQUEST_TIMEOUT_S = 10,
    READ_SIZE = 4096
};

struct control {
    struct event *accepting;
    LIST_HEAD(, caller) callers;
};

/* An answer is far smaller than the socket's buffer, and a caller that has gone needs none. */
void caller_answer(struct caller *caller, json_t *answer)
{
    if (answer && result_failed(control_send(caller->fd, answer, NULL)))
        shutdown(caller->fd, SHUT_RDWR);
    order_cancel(&caller->order);
    LIST_REMOVE(caller, link);
    if (caller->readable)
        event_free(caller->readable);
    close(caller->fd);
    descriptors_close(&caller->descriptors);
    buffer_free(&caller->unread);
    json_decref(caller->answer);
    free(caller);
}

void caller_refuse(struct caller *caller, const struct error *err)
{
    json_t *answer = json_pack("{s:o, s:s, s:b}", "error", json_text(err->text), "code",
                               error_code_word(err->code), "located", err->located);

    caller_answer(caller, answer);
}

static void on_obeyed(void *context)
{
    struct caller *caller = context;

    caller_answer(caller, caller->answer ? MOVE(caller->answer) : json_object());
}

/* The parser's copy of a secret would otherwise linger in freed memory. */
static void wipe(const json_t *value)
{
    if (json_is_string(value))
        explicit_bzero((char *)json_string_value(value), json_string_length(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        wipe(json_array_get(value, i));
}

static void take_request(struct caller *caller, const json_t *request)
{
    struct error err;

    caller->has_asked = true;
    /* From here on it may be silent for as long as it likes. */
    event_del(caller->readable);
    event_assign(caller->readable, supervisor_loop(caller->supervisor), caller->fd,
                 EV_READ | EV_PERSIST, event_get_callback(caller->readable), caller);
    event_add(caller->readable, NULL);
    event_active(caller->readable, EV_READ, 0);
    if (result_failed(command_obey(caller, request, &err)))
        caller_refuse(caller, &err);
    wipe(json_object_get(request, "value"));
}

static void on_gone(struct caller *caller)
{
    if (caller->follow)
        caller->follow(caller->context, NULL);
    caller_answer(caller, NULL);
}

/* One message in each turn of the loop, since any may be the caller's end. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct caller *caller = context;
    json_auto_t *message = NULL;

    if (!control_take_line(&caller->unread, &message)) {
        char *room = buffer_reserve(&caller->unread, READ_SIZE);
        ssize_t len =
            room && what & EV_READ ? receive_with(fd, room, READ_SIZE, &caller->descriptors) : 0;

        if (len < 0 && errno == EAGAIN)
            return;
        if (len <= 0 || (caller->unread.len += (size_t)len) > CONTROL_MESSAGE_MAX)
            on_gone(caller);
        else
            event_active(caller->readable, EV_READ, 0);
        return;
    }

    if (!caller->has_asked) {
        take_request(caller, message);
        return;
    }
    event_active(caller->readable, EV_READ, 0);
    if (caller->follow && message)
        caller->follow(caller->context, message);
}

static void on_caller(evutil_socket_t listener, short what, void *context)
{
    struct supervisor *supervisor = context;
    AUTO_CLOSE int fd = accept_from(supervisor->control->accepting, NULL);
    struct ucred peer;

    (void)listener, (void)what;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        (peer.uid != geteuid() && peer.uid != 0))
        return;

    struct caller *caller = calloc(1, sizeof *caller);

    if (!caller)
        return;
    *caller =
        (struct caller){.supervisor = supervisor, .fd = fd_move(&fd), .order = {on_obeyed, caller}};
    LIST_INSERT_HEAD(&supervisor->control->callers, caller, link);
    caller->readable = event_new(supervisor_loop(supervisor), caller->fd, EV_READ | EV_PERSIST,
                                 on_readable, caller);
    if (!caller->readable ||
        event_add(caller->readable, &(struct timeval){REQUEST_TIMEOUT_S, 0}) < 0)
        caller_answer(caller, NULL);
}

struct result control_open(struct supervisor *supervisor, struct error *err)
{
    AUTO_CLOSE int listener = -1;
    AUTO_FREE struct control *control = calloc(1, sizeof *control);

    TRY(control_socket_listen(supervisor_spec(supervisor)->id, &listener, err));
    if (!control || !(control->accepting = event_new(supervisor_loop(supervisor), listener,
                                                     EV_READ | EV_PERSIST, on_caller, supervisor)))
        return error_no_memory(err);
    fd_move(&listener);
    supervisor->control = MOVE(control);
    return event_add(supervisor->control->accepting, NULL) == 0 ? RESULT_OK : error_no_memory(err);
}

void control_close(struct supervisor *supervisor)
{
    struct control *control = supervisor->control;

    if (!control)
        return;

    control_socket_remove(supervisor_spec(supervisor)->id);
    close_event(&control->accepting);
    for (struct caller *caller = LIST_FIRST(&control->callers), *next; caller; caller = next) {
        next = LIST_NEXT(caller, link);
        /* Whoever stopped it may be the only one to learn that it failed, and lost data. */
        if (caller->awaits_end && supervisor->is_cut_short &&
            error_exit_status(&supervisor->why_cut_short) == EXIT_KEYWEIR_FAILED)
            caller_refuse(caller, &supervisor->why_cut_short);
        else
            caller_answer(caller, caller->awaits_end ? json_object() : NULL);
    }
    free(MOVE(supervisor->control));
}
