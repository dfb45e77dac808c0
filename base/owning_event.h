/* An event that owns the descriptor that it watches. */
#pragma once

#include <event2/event.h>
#include <unistd.h>

/* Frees the event, if there is one, and closes its descriptor. */
static inline void close_event(struct event **event)
{
    if (!*event)
        return;

    int fd = event_get_fd(*event);

    event_free(*event);
    *event = NULL;
    close(fd);
}
