/* A wire is a buffered socket, with or without TLS. Its owner sees two queues of plaintext.
 *
 * The owner's callback runs when something may have changed. It then calls wire_receive() and
 * wire_send(), and calls wire_watch() before it returns to the event loop. */
#pragma once

#include <event2/event.h>
#include <openssl/types.h>

#include "base/queue.h"
#include "base/result.h"

/* Backpressure: once a queue holds this many bytes, its source is not read until it drains. */
enum {
    BACKLOG_MAX = 64 << 10
};

enum wire_end {
    WIRE_ORDERLY,
    WIRE_RESET, /* so that the peer cannot take the end for a complete transfer */
};

struct wire {
    struct queue in;
    struct queue out;
    uint64_t bytes_in;
    uint64_t bytes_out;
    const char *fault; /* why the wire failed; NULL after an orderly close */
    bool ended;        /* nothing more will be added to `in` */
    bool finishing;    /* set by the owner to shut down sending once `out` is empty */
    bool finished;     /* nothing more can be sent */
    SSL *tls;

    /* The rest is private to wire.c. */
    int fd;
    short awaited; /* EV_READ and EV_WRITE */
    struct event *event;
    void (*ready)(void *context);
    void *context;
    struct queue tls_in;
    struct queue tls_out;
    size_t read_credit;
    bool blocked;
    bool sent_close_notify;
    bool socket_ended;
    bool handshake_done;
    bool tls_failed;
    bool input_is_cut;
};

/* Takes ownership of `fd`, even on failure. The struct must not move afterwards. */
MUST_USE struct result wire_open(struct wire *wire, struct event_base *loop, int fd,
                                 void (*ready)(void *context), void *context);

/* Takes ownership of `tls`, and fails if that is NULL. The bytes in `in` are read again, as the
 * start of the handshake. */
MUST_USE struct result wire_start_tls(struct wire *wire, SSL *tls);
bool wire_is_shaking_hands(const struct wire *wire);

/* Both functions return whether anything changed. */
bool wire_receive(struct wire *wire);
bool wire_send(struct wire *wire);

/* Reads without waiting for an event, to learn whether the peer is still there. */
void wire_probe(struct wire *wire);

void wire_watch(struct wire *wire);
/* Stops the callbacks until the next wire_watch(). After that, they get the new `context`. */
void wire_hand_over(struct wire *wire, void *context);

/* Returns whether the peer's data is complete, even if the peer has not read all of ours. */
bool wire_ended_in_order(const struct wire *wire);
/* Returns whether all output has been passed to the kernel. */
bool wire_is_flushed(const struct wire *wire);

/* Does nothing to a zeroed wire. */
void wire_close(struct wire *wire, enum wire_end how);
