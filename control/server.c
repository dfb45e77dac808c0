/* The supervisor's end of the control protocol. */
#include "control/server.h"

#include <sys/queue.h>
#include <sys/socket.h>

#include "base/accept.h"
#include "base/owning_event.h"
#include "control/connection.h"

enum {
    REQUEST_TIMEOUT_S = 10
};

enum caller_stage {
    CALLER_CONNECTED,
    CALLER_HAS_ASKED,
    CALLER_AWAITS_CLOSE,
};

struct control_server {
    struct control_server_setup setup;
    struct event *accepting;
    LIST_HEAD(, control_caller) callers;
};

struct control_caller {
    LIST_ENTRY(control_caller) link;
    struct control_server *server;
    struct control_connection connection;
    struct event *readable;
    bool is_child; /* its connection stays open after a reply */
    enum caller_stage stage;
    enum control_request_kind kind;
    struct caller_hooks hooks;
    struct arena arena;
};

static void caller_free(struct control_caller *caller)
{
    LIST_REMOVE(caller, link);
    if (caller->readable)
        event_free(caller->readable);
    control_connection_close(&caller->connection);
    arena_free(&caller->arena);
    free(caller);
}

/* If the line cannot be sent, the client sees the connection end without an answer. */
static void send_last_line(struct control_caller *caller, const struct buffer *line)
{
    if (result_failed(control_connection_send(&caller->connection, line, NULL)) ||
        !caller->is_child) {
        caller_free(caller);
        return;
    }
    caller->stage = CALLER_CONNECTED;
    caller->hooks = (struct caller_hooks){0};
    arena_free(&caller->arena);
}

void caller_reply(struct control_caller *caller, const union control_reply *reply)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    control_encode_reply(caller->kind, reply, &line);
    send_last_line(caller, &line);
}

void caller_refuse(struct control_caller *caller, const struct error *err)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    control_encode_error(err, &line);
    send_last_line(caller, &line);
}

void caller_reply_at_close(struct control_caller *caller)
{
    caller->stage = CALLER_AWAITS_CLOSE;
}

struct result caller_send_event(struct control_caller *caller, const struct control_event *event)
{
    CLEANUP(buffer_free) struct buffer line = {0};

    control_encode_event(event, &line);
    return control_connection_send(&caller->connection, &line, NULL);
}

void caller_set_hooks(struct control_caller *caller, struct caller_hooks hooks)
{
    caller->hooks = hooks;
}

bool caller_is_child(const struct control_caller *caller)
{
    return caller->is_child;
}

struct arena *caller_arena(struct control_caller *caller)
{
    return &caller->arena;
}

static void drop_caller(struct control_caller *caller)
{
    if (caller->hooks.on_gone)
        caller->hooks.on_gone(caller->hooks.context);
    caller_free(caller);
}

static struct result handle_request(struct control_caller *caller, struct span line,
                                    struct error *err)
{
    const struct control_server_setup *setup = &caller->server->setup;
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_request request;

    TRY(control_decode_request(line, &arena, &request, err));
    caller->stage = CALLER_HAS_ASKED;
    caller->kind = request.kind;
    request.streams = caller->connection.received;
    caller->connection.received.count = 0;
    /* From here on the caller may be silent for as long as it likes. */
    event_remove_timer(caller->readable);

    struct result handled = setup->handle(setup->context, caller, &request, err);

    descriptors_close(&request.streams);
    return handled;
}

static void handle_input(struct control_caller *caller, struct span line)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct control_input input;

    if (caller->hooks.on_input && control_decode_input(line, &arena, &input))
        caller->hooks.on_input(&input, caller->hooks.context);
}

/* Handles one line in each turn of the loop, because any line may free the caller. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct control_caller *caller = context;
    struct span line;
    struct error err;
    enum control_read_outcome outcome = control_connection_read(&caller->connection, &line);

    (void)fd;
    if (outcome != CONTROL_READ_LINE) {
        if (outcome == CONTROL_READ_ENDED ||
            (what & EV_TIMEOUT && caller->stage == CALLER_CONNECTED))
            drop_caller(caller);
        return;
    }
    event_active(caller->readable, EV_READ, 0);
    if (caller->stage != CALLER_CONNECTED)
        handle_input(caller, line);
    else if (result_failed(handle_request(caller, line, &err)))
        caller_refuse(caller, &err);
}

static bool is_own_user_or_root(int fd)
{
    struct ucred peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

/* Takes over `fd`. NULL for lack of memory. */
static struct control_caller *caller_new(struct control_server *server, int fd,
                                         const struct timeval *request_timeout)
{
    struct control_caller *caller = calloc(1, sizeof *caller);

    if (!caller) {
        close(fd);
        return NULL;
    }
    *caller = (struct control_caller){.server = server, .connection = control_connection_over(fd)};
    LIST_INSERT_HEAD(&server->callers, caller, link);
    caller->readable = event_new(server->setup.loop, fd, EV_READ | EV_PERSIST, on_readable, caller);
    if (caller->readable && event_add(caller->readable, request_timeout) == 0)
        return caller;
    caller_free(caller);
    return NULL;
}

static void on_connection(evutil_socket_t listener, short what, void *context)
{
    struct control_server *server = context;
    AUTO_CLOSE int fd = accept_from(server->accepting, NULL);

    (void)listener, (void)what;
    if (fd >= 0 && is_own_user_or_root(fd))
        caller_new(server, fd_move(&fd), &(struct timeval){.tv_sec = REQUEST_TIMEOUT_S});
}

struct result control_server_adopt(struct control_server *server, int fd, struct error *err)
{
    evutil_make_socket_nonblocking(fd);

    struct control_caller *caller = caller_new(server, fd, NULL);

    if (!caller)
        return error_no_memory(err);
    caller->is_child = true;
    caller->connection.line_max = CONTROL_CHILD_MESSAGE_MAX;
    return RESULT_OK;
}

void control_server_drop_children(struct control_server *server)
{
    for (struct control_caller *caller = LIST_FIRST(&server->callers), *next; caller;
         caller = next) {
        next = LIST_NEXT(caller, link);
        if (caller->is_child)
            drop_caller(caller);
    }
}

struct result control_server_open(const struct control_server_setup *setup,
                                  struct control_server **opened, struct error *err)
{
    AUTO_CLOSE int listener = -1;
    AUTO_FREE struct control_server *server = calloc(1, sizeof *server);

    if (!server)
        return error_no_memory(err);
    TRY(control_listen(setup->address, &listener, err));
    server->setup = *setup;
    server->accepting =
        event_new(setup->loop, listener, EV_READ | EV_PERSIST, on_connection, server);
    if (!server->accepting)
        return error_no_memory(err);
    fd_move(&listener);
    *opened = MOVE(server);
    return event_add((*opened)->accepting, NULL) == 0 ? RESULT_OK : error_no_memory(err);
}

void control_server_notify_waiting(struct control_server *server, const char *text)
{
    const struct control_event event = {.kind = CONTROL_EVENT_NOTICE, .notice = text};
    struct control_caller *caller;

    LIST_FOREACH (caller, &server->callers, link)
        if (caller->stage == CALLER_AWAITS_CLOSE)
            caller_send_event(caller, &event);
}

void control_server_close(struct control_server *server, const struct error *failure)
{
    if (!server)
        return;
    control_remove(server->setup.address);
    close_event(&server->accepting);
    for (struct control_caller *caller = LIST_FIRST(&server->callers), *next; caller;
         caller = next) {
        next = LIST_NEXT(caller, link);
        caller->is_child = false;
        if (caller->stage != CALLER_AWAITS_CLOSE)
            drop_caller(caller);
        else if (failure)
            caller_refuse(caller, failure);
        else
            caller_reply(caller, NULL);
    }
    free(server);
}
