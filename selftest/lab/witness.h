/* The witness sees every packet that the lab's host sends, on every device, whether or not a server
 * listens for it. */
#pragma once

#include "base/address.h"

struct packet_counts {
    size_t queries; /* to the lab's resolver */
    size_t others;  /* new connections, datagrams and pings */
    struct endpoint first_other;
    bool has_gap; /* the kernel dropped packets before the witness read them */
};

/* Returns the witness's socket, or -1 with errno set. */
int witness_open(void);
/* Counts the packets that were sent since the last call. */
void witness_read(int socket, struct packet_counts *packets);
