/* UDP on transparent sockets, which receive for any address and can answer from that address. */
#pragma once

#include <sys/types.h>

#include "base/address.h"

/* Makes the socket report each datagram's original destination, for IPv4 and IPv6. */
bool datagram_want_destinations(int fd);

/* Returns the length, or -1 if there is none. A longer datagram is cut. */
ssize_t datagram_receive(int fd, void *bytes, size_t size, struct endpoint *from,
                         struct endpoint *to);

/* A datagram that cannot be sent is dropped silently, as the network would drop it. */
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

/* As the two above, with one system call for up to DATAGRAM_BATCH_MAX datagrams. Before receiving,
 * set each `len` to the room at `bytes`. The number of datagrams received is returned. */
size_t datagrams_receive(int fd, struct datagram *datagrams, size_t count);
void datagrams_send(int fd, const struct datagram *datagrams, size_t count);
