/* Takes a connection from a listener that an event watches. */
#pragma once

#include <event2/event.h>

#include "base/address.h"

/* For the callback of a persistent event; -1 if there is none, and `peer` may be NULL. While
 * descriptors are short the listener stays readable, so the event turns into a timer till then. */
int accept_from(struct event *listener, union socket_address *peer);
/* In place of event_add(), since it may be a timer just now. */
void accept_watch(struct event *listener);
