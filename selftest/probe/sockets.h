/* What the probe's attempts on the network share. */
#pragma once

#include "selftest/probe/probe.h"

/* Reuses the address of the last name that it resolved, as a client with a cache does. */
bool probe_resolve(const char *host, struct address *address, struct buffer *shown);

/* Sends `bytes`, and adds one datagram or a whole stream to `shown`. The attempt gets through only
 * if the answer came from the lab. */
enum attempt_outcome probe_exchange(int type, const char *host, uint16_t port, struct span bytes,
                                    struct buffer *shown);

enum attempt_outcome probe_outcome(const struct buffer *shown, bool timed_out);
