/* TLS without its cryptography, which would take nearly all of a fuzzer's time: a handshake is a
 * ClientHello or one byte from an origin, and bytes cross as they are. */
#pragma once

#include "tests/fuzz/rig/gate.h"

enum http_version {
    HTTP_VERSION_1,
    HTTP_VERSION_2,
};

/* The client connects to port 443, and the gate intercepts it. ALPN agrees on these versions. */
void clear_tls_connect(const char *host, enum http_version client, enum http_version origin);
