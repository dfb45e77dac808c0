/* The gate's end of the channel: it sends records, and joins netd's answers to their requests. */
#pragma once

#include "base/table.h"
#include "ipc/channel.h"

/* Set `channel` and zero the rest. */
struct uplink {
    struct channel *channel;
    struct table waiting;
    uint32_t last_id;
    bool ids_repeat;
};

/* Lives in whatever waits for netd. A zeroed one waits for nothing. */
struct waiter {
    /* `socket` is -1, or the handler's to close. */
    void (*answered)(const struct message *answer, int socket, void *context);
    void *context;
    uint32_t id;
};

/* Sends `request` with a new id. Every message with that id goes to the waiter until it is
 * forgotten, which its handler may do. */
MUST_USE struct result uplink_ask(struct uplink *uplink, struct message request,
                                  struct waiter *waiter);
void uplink_forget(struct uplink *uplink, struct waiter *waiter);

/* Hands over an answer from netd. One that nobody waits for any more is dropped. */
void uplink_deliver(struct uplink *uplink, const struct message *answer, int socket);

void uplink_record(struct uplink *uplink, const struct audit_event *event);
