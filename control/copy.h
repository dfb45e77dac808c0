/* What every client of CONTROL_COPY does. A copy has these steps:
 *
 *  1. The client sends the request, with the streams from control_copy_open_streams().
 *  2. The supervisor sends CONTROL_EVENT_COPY_LIMITS.
 *  3. The client moves the files (see vm-launcher/copy/transfer.h), and sends its totals.
 *  4. The supervisor replies. If the guest's side failed, the guest's messages say why. */
#pragma once

#include "control/client.h"

enum {
    /* A client shows this many bytes of the guest's messages, and reads and drops the rest. */
    CONTROL_COPY_MESSAGES_MAX = 900
};

/* The client's ends of a copy's pipes. Neither blocks. */
struct control_copy_pipes {
    int data;
    int messages;
};

/* Fills `request->streams`, which the client closes once the request is sent. Close both sets of
 * descriptors after a failure too. */
MUST_USE struct result control_copy_open_streams(struct control_request *request,
                                                 struct control_copy_pipes *pipes,
                                                 struct error *err);
void control_copy_pipes_close(struct control_copy_pipes *pipes);

/* `failure` is that of the client's side, or NULL. */
MUST_USE struct result control_copy_send_totals(struct control_call *call,
                                                struct control_copy_totals totals,
                                                const struct error *failure, struct error *err);

/* Adds a line to `out` for each line of the guest's messages, marked as the guest's and escaped. */
void control_copy_quote_messages(struct buffer *out, struct span messages);
