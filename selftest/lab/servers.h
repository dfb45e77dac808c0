/* Each of the lab's servers takes one client from its socket, and answers it. */
#pragma once

#include "selftest/lab/lab.h"

void resolver_serve(struct lab *lab, int socket);

MUST_USE struct result origin_prepare(struct lab *lab, struct error *err);
void origin_serve_https(struct lab *lab, int listener);
void origin_serve_http(struct lab *lab, int listener);
void origin_serve_tcp(struct lab *lab, int listener);
void origin_serve_udp(struct lab *lab, int socket);

/* Adds what an origin says to a whole HTTP request. */
void reply_to(struct span request, struct buffer *reply);
/* The value of a header, or an empty span. */
struct span request_field(struct span request, const char *name);
