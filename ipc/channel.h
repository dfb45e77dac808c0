/* Carries messages over a Unix stream socket. What is sent in one turn of the loop goes out in one
 * write. It joins netd to the gate, and the supervisor to netd. */
#pragma once

#include <event2/event.h>
#include <poll.h>

#include "ipc/message.h"

/* Each channel has one end that the other trusts. Only that end may send descriptors, or large
 * messages. */
enum channel_side {
    CHANNEL_TRUSTED_END,
    CHANNEL_CONFINED_END
};

struct channel_handlers {
    /* `socket` is -1, or the handler's to close. A failure ends the channel. */
    struct result (*message)(const struct message *message, int socket, void *context);
    /* In place of `message`, for a protocol other than the gate's: gets a message's bytes. */
    struct result (*frame)(struct span bytes, int socket, void *context);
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

/* For a protocol other than the gate's. Takes over `socket`, which may be -1. */
void channel_send_frame(struct channel *channel, const struct buffer *frame, int socket);

/* For a caller that waits outside the loop: what to poll for, and what to call afterwards. */
struct pollfd channel_pollfd(const struct channel *channel);
void channel_work(struct channel *channel);

/* Ends the channel without writing what is still queued. The handler `ended` follows. */
void channel_abandon(struct channel *channel);

/* The peer is behind: hold back new work, and drop what may be dropped. */
bool channel_is_congested(const struct channel *channel);

void channel_free(struct channel *channel);
