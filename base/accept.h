/* Accepts connections, and backs off while that is impossible.
 *
 * A listener that cannot be served stays readable, which would make the event loop spin. So its
 * persistent event becomes a short timer with the same callback, until accept_from() works again.
 */
#pragma once

#include <event2/event.h>

#include "base/address.h"

/* For the event's callback. Returns a non-blocking socket, or -1 with errno set. It backs off if
 * descriptors or memory are short. `peer` may be NULL. */
int accept_from(struct event *listener, union socket_address *peer);

/* For a callback that has its own reason not to accept just now. */
void accept_back_off(struct event *listener);

/* Use this in place of event_add(), since the event may be a timer. */
void accept_watch(struct event *listener);
