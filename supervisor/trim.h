/* Gives back the memory that the start of a run took, and that the rest of it does not need. */
#pragma once

#include <event2/event.h>

/* A moment later, so that a command that ends at once does not wait for it. */
void trim_memory_soon(struct event_base *loop);
