/* A socket, with or without TLS, as two queues of plain bytes. Its owner is told when something
 * may have changed, then receives, sends, and calls wire_watch() before it returns to the loop. */
#pragma once

#include <event2/event.h>
#include <openssl/types.h>

#include "base/queue.h"
#include "base/result.h"

/* No queue is added to once it holds this much; its source is left to wait instead. */
enum {
    BACKLOG_MAX = 64 << 10
};

struct wire {
    struct queue in;
    struct queue out;
    uint64_t bytes_in;
    uint64_t bytes_out;
    const char *fault; /* why it has ended, unless the peer did so in good order */
    bool ended;        /* nothing more will be added to `in` */
    bool finishing;    /* set by the owner: end our direction after `out` */
    bool finished;     /* nothing more can be sent */
    SSL *tls;

    /* The rest is wire.c's own. */
    int fd;
    short awaited; /* EV_READ and EV_WRITE */
    struct event *event;
    void (*ready)(void *context);
    void *context;
    struct queue sealed_in;
    struct queue sealed_out;
    size_t read_credit;
    bool blocked;
    bool said_goodbye;
    bool socket_ended;
    bool established; /* the handshake is done */
    bool tls_failed;
    bool input_is_cut;
};

/* Takes over `fd`, also on failure. The wire must not move afterwards. */
MUST_USE struct result wire_open(struct wire *wire, struct event_base *loop, int fd,
                                 void (*ready)(void *context), void *context);

/* Takes over `tls`, which may be NULL after a failure to make it. What `in` holds is read again,
 * as the start of the handshake. */
MUST_USE struct result wire_start_tls(struct wire *wire, SSL *tls);
bool wire_is_shaking_hands(const struct wire *wire);

/* Each returns whether anything changed. */
bool wire_receive(struct wire *wire);
bool wire_send(struct wire *wire);

/* Receives without waiting for the loop's word, to learn whether the peer is still there. */
void wire_probe(struct wire *wire);

void wire_watch(struct wire *wire);
/* Its owner is told nothing until the next wire_watch(), and then with this context. */
void wire_hand_over(struct wire *wire, void *context);

/* The peer has sent all that it meant to, even if it has not read all of ours. */
bool wire_ended_in_order(const struct wire *wire);
/* All that was given to it has been passed to the kernel. */
bool wire_is_flushed(const struct wire *wire);

/* With `reset`, the peer cannot take the end for an orderly one. A zeroed wire is closed. */
void wire_close(struct wire *wire, bool reset);
