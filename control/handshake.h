/* The supervisor's end of a connection to a child, before there is a control server. The supervisor
 * reads one request at a time, and blocks until it has come. */
#pragma once

#include "control/server.h"

struct control_handshake;

/* Makes the connection. `childs_end` is for the child's control_call_adopt(). */
MUST_USE struct result control_handshake_open(struct control_handshake **opened, int *childs_end,
                                              struct error *err);
/* The request borrows from `arena`, and the caller must close its streams. The error's code is
 * ERROR_NO_ANSWER if the child has closed the connection. */
MUST_USE struct result control_handshake_receive(struct control_handshake *handshake,
                                                 struct arena *arena,
                                                 struct control_request *request,
                                                 struct error *err);
/* Answers the last request. `reply` may be NULL. Fails as control_handshake_receive() does. */
MUST_USE struct result control_handshake_reply(struct control_handshake *handshake,
                                               const union control_reply *reply, struct error *err);
/* Gives the connection to control_server_adopt(), and frees `handshake`. */
MUST_USE struct result control_handshake_finish(struct control_handshake *handshake,
                                                struct control_server *server, struct error *err);
/* `handshake` may be NULL. */
void control_handshake_close(struct control_handshake *handshake);
