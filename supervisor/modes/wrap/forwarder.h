/* Carries forwarded connections to servers in a wrapped command's network namespace. */
#pragma once

#include "supervisor/supervisor.h"

struct forwarder;

/* `helpers_end` becomes the descriptor WRAP_FD_CONNECTIONS of keyweir-wrap. */
MUST_USE struct result forwarder_new(struct supervisor *supervisor, struct forwarder **forwarder,
                                     int *helpers_end, struct error *err);
/* As the mode's hook `forward`. */
struct port_connection *forwarder_connect(struct forwarder *forwarder, int client, uint16_t port);
/* The command has ended. Gives the clients what its servers sent last, which may block for a few
 * seconds. Both functions take NULL. */
void forwarder_drain(struct forwarder *forwarder);
void forwarder_free(struct forwarder *forwarder);
