/* Plays a script between a client and its origins, through the gate, and checks what each got.
 *
 * Its first two bytes choose the host, and the transport: plain, TLS to an origin of HTTP/1.1, or
 * TLS to one of HTTP/2. A step with a capital is the client's; any other is the latest origin's.
 *
 *   C  a chunk                     F  a frame: type, flags, stream, payload
 *   E  it ends its direction       H  a HEADERS frame: flags, stream, lines of NAME=VALUE
 *   X  it closes                   S  it stops reading, or goes on
 *   P  the policy is reloaded      D  dials are refused, or no longer
 *
 * Any other letter sends the bytes as they are. "$B" stands for 20,000 bytes. From a bound host,
 * "$S" stands for the real value, and "$1" and "$2" for its halves. */
#pragma once

#include "tests/fuzz/rig/clear_tls.h"

void converse(struct span script, enum http_version client_version);
