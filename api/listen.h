#pragma once

#include "base/address.h"
#include "base/error.h"

/* Parses ADDRESS:PORT or [ADDRESS]:PORT. The port defaults to `usual_port`, and is required if that
 * is 0. */
bool endpoint_parse(struct span text, uint16_t usual_port, struct endpoint *endpoint);

/* `text` is ADDRESS:PORT, localhost:PORT, or :PORT for every address. All these listeners are
 * non-blocking. */
MUST_USE struct result listen_on_tcp(const char *text, int *listener, struct error *err);
/* With the port 0, the kernel chooses one. */
MUST_USE struct result listen_at(struct endpoint endpoint, int *listener, struct error *err);
/* A Unix socket that only this user and group can use. It replaces a stale socket at `path`. */
MUST_USE struct result listen_on_path(const char *path, int *listener, struct error *err);
