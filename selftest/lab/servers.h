/* The lab's servers. Each serve function takes one client from its socket, and answers it. */
#pragma once

#include "selftest/lab/lab.h"

void resolver_serve(struct lab *lab, int socket);

MUST_USE struct result origin_prepare(struct lab *lab, struct error *err);
void origin_serve_https(struct lab *lab, int listener);
void origin_serve_http(struct lab *lab, int listener);
void origin_serve_tcp(struct lab *lab, int listener);
void origin_serve_udp(struct lab *lab, int socket);

/* Adds an origin's reply to a complete HTTP request. */
void reply_to(struct span request, struct buffer *reply);
/* The value of a header, or an empty span. */
struct span request_field(struct span request, const char *name);
