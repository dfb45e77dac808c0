#pragma once

#include "base/address.h"
#include "base/error.h"

/* ADDRESS:PORT or [ADDRESS]:PORT. Without the port it is `usual_port`, unless that is 0. */
bool endpoint_parse(struct span text, uint16_t usual_port, struct endpoint *endpoint);

/* `text` is that, localhost:PORT, or :PORT for every address. The sockets do not block. */
MUST_USE struct result listen_on_tcp(const char *text, int *listener, struct error *err);
/* The port may be 0, for any. */
MUST_USE struct result listen_at(struct endpoint endpoint, int *listener, struct error *err);
/* For this user and group. Takes the place of a socket that nobody listens on. */
MUST_USE struct result listen_on_path(const char *path, int *listener, struct error *err);
