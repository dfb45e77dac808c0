/* Follows a call on a libevent loop. */
#include "control/watch.h"

#include <event2/event.h>

struct control_watch {
    struct control_call *call;
    struct control_watch_setup setup;
    struct event *readable;
};

void control_watch_free(struct control_watch *watch)
{
    if (!watch)
        return;
    if (watch->readable)
        event_free(watch->readable);
    control_call_close(watch->call);
    free(watch);
}

struct control_call *control_watch_call(const struct control_watch *watch)
{
    return watch->call;
}

static void end(struct control_watch *watch, const union control_reply *reply,
                const struct error *err)
{
    event_del(watch->readable);
    watch->setup.on_end(reply, err, watch->setup.context);
}

/* Handles one message in each turn of the loop, because a callback may free the watch. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct control_watch *watch = context;
    CLEANUP(arena_free) struct arena scratch = {0};
    struct arena *arena = watch->setup.arena ? watch->setup.arena : &scratch;
    struct control_message message;
    struct error err;

    (void)fd;
    if (result_failed(control_call_read(watch->call, arena, &message, &err))) {
        end(watch, NULL, &err);
    } else if (message.kind == CONTROL_MESSAGE_REPLY) {
        end(watch, &message.reply, NULL);
    } else if (message.kind == CONTROL_MESSAGE_EVENT) {
        event_active(watch->readable, EV_READ, 0);
        if (watch->setup.on_event)
            watch->setup.on_event(&message.event, watch->setup.context);
    } else if (what & EV_TIMEOUT) {
        error_with_code(&err, ERROR_NO_ANSWER, "the sandbox did not answer within %u s",
                        watch->setup.timeout_s);
        end(watch, NULL, &err);
    }
}

struct result control_watch_new(struct control_call *call, const struct control_watch_setup *setup,
                                struct control_watch **made, struct error *err)
{
    struct control_watch *watch = calloc(1, sizeof *watch);
    struct timeval timeout = {.tv_sec = setup->timeout_s};

    if (!watch) {
        control_call_close(call);
        return error_no_memory(err);
    }
    *watch = (struct control_watch){.call = call, .setup = *setup};
    watch->readable =
        event_new(setup->loop, control_call_fd(call), EV_READ | EV_PERSIST, on_readable, watch);
    if (!watch->readable || event_add(watch->readable, setup->timeout_s ? &timeout : NULL) < 0) {
        control_watch_free(watch);
        return error_no_memory(err);
    }
    *made = watch;
    return RESULT_OK;
}
