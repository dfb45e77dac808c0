/* Datagrams on transparent sockets, which receive for any address and answer from it. */
#pragma once

#include <sys/types.h>

#include "base/address.h"

/* Asks a socket for both families to tell where each datagram was going. */
bool datagram_want_destinations(int fd);

/* Returns the length, or -1 if there is none. A longer datagram is cut. */
ssize_t datagram_receive(int fd, void *bytes, size_t size, struct endpoint *from,
                         struct endpoint *to);

/* Like the network, it may drop the datagram without a word. */
void datagram_send(int fd, struct address from, struct endpoint to, struct span bytes);

enum {
    DATAGRAM_BATCH_MAX = 32
};

struct datagram {
    char *bytes;
    size_t len;
    struct endpoint from; /* its port is not used in sending */
    struct endpoint to;
};

/* As the two above, with one system call for up to DATAGRAM_BATCH_MAX. In receiving, each `len` is
 * at first the room at `bytes`; it returns how many it has filled. */
size_t datagrams_receive(int fd, struct datagram *datagrams, size_t count);
void datagrams_send(int fd, const struct datagram *datagrams, size_t count);
