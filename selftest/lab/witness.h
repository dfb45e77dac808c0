/* Sees what the lab's host sends, on every device, whether or not anything listens for it. */
#pragma once

#include "base/address.h"

struct sightings {
    size_t queries; /* to the lab's resolver */
    size_t others;  /* new connections, datagrams and pings */
    struct endpoint first_other;
    bool has_gap; /* the kernel dropped some before they were seen */
};

/* -1 on failure; errno tells the cause. */
int witness_open(void);
/* Adds all that was sent since the last call. */
void witness_read(int socket, struct sightings *sightings);
