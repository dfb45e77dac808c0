/* Decides which protocol upgrades (RFC 9110, section 7.8) are forwarded between client and
 * origin. */
#pragma once

#include "tls-mitm/http/stream.h"

/* Sets `wants_websocket` or `tunnel`. The request's head must still have its hop-by-hop fields. */
void upgrade_note_request(struct stream *stream);

/* Handles a 101 whose Upgrade header is `protocol`. Returns false if the client did not ask for
 * that. */
bool upgrade_accept(struct stream *stream, struct span protocol);
