/* Which switches of protocol (RFC 9110, section 7.8) are passed on between client and origin. */
#pragma once

#include "tls-mitm/http/stream.h"

/* Sets `wants_websocket` or `tunnel` from the request's head, which still has its hop's fields. */
void upgrade_note_request(struct stream *stream);

/* Takes a 101 whose Upgrade header has `protocol`. False if that was not asked for. */
bool upgrade_accept(struct stream *stream, struct span protocol);
