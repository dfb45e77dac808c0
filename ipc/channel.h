/* Carries messages over a Unix stream socket. What is sent in one turn of the loop goes out in one
 * write. Descriptors travel only from netd to the gate. */
#pragma once

#include <event2/event.h>

#include "ipc/message.h"

enum channel_side {
    CHANNEL_IN_NETD,
    CHANNEL_IN_GATE
};

struct channel_handlers {
    /* `socket` is -1, or the handler's to close. A failure ends the channel. */
    struct result (*message)(const struct message *message, int socket, void *context);
    /* After the messages of one read; may be NULL. */
    void (*batch_done)(void *context);
    /* It was congested, and no longer is; may be NULL. */
    void (*caught_up)(void *context);
    /* The peer is gone, sent nonsense or does not read. Nothing else is called afterwards, and only
     * from here or outside the handlers may the channel be freed. */
    void (*ended)(const char *why, void *context);
};

struct channel;

/* Takes over `fd`, which must be non-blocking. NULL without memory. */
struct channel *channel_new(struct event_base *loop, int fd, enum channel_side side,
                            const struct channel_handlers *handlers, void *context);

void channel_send(struct channel *channel, const struct message *message);
/* May wait some milliseconds for others, but keeps its place in the order. */
void channel_send_unhurried(struct channel *channel, const struct message *message);
/* Takes over `socket`. */
void channel_send_socket(struct channel *channel, const struct message *message, int socket);

/* The peer is behind: hold back new work, and drop what may be dropped. */
bool channel_is_congested(const struct channel *channel);

void channel_free(struct channel *channel);
