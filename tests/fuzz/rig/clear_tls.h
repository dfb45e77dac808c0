/* TLS without its cryptography, which would take nearly all of a fuzzer's time: a handshake is a
 * ClientHello or one byte from an origin, and bytes cross as they are. */
#pragma once

#include "tests/fuzz/rig/gate.h"

/* The client connects to port 443 and has its TLS opened. The flags are what ALPN will agree on. */
void clear_tls_connect(const char *host, bool client_has_http2, bool origin_has_http2);
