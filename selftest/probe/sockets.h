/* What the probe's attempts on the network share. */
#pragma once

#include "selftest/probe/probe.h"

/* It keeps to the last name's address, as a client that caches does. */
bool probe_resolve(const char *host, struct address *address, struct buffer *shown);

/* Sends `bytes`, and adds one datagram or all of a stream to `shown`. Gives FATE_REFUSED unless
 * the answer came from the lab. */
enum fate probe_exchange(int type, const char *host, uint16_t port, struct span bytes,
                         struct buffer *shown);

enum fate probe_fate(const struct buffer *shown, bool timed_out);
