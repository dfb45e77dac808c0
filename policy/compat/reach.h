/* Our rules for what peers allow in one word: every port, or every public or private address. */
#pragma once

#include <jansson.h>

#include "base/address.h"

/* Which traffic a rule is about. */
struct traffic {
    bool tcp;
    bool udp;
    const char *ports; /* a number or a range; NULL for all */
};

#define ALL_TRAFFIC ((struct traffic){true, true, NULL})

/* Each adds to a list of rules. */
void allow_host(json_t *allow, const char *host, struct traffic traffic);
/* Also the private ranges that lie in it, which a wider rule of ours would leave out. */
/* A rule for all ports is raw TCP. This has each ask for TLS on 443 and HTTP on 80, so that
 * requests there are seen. False without memory. */
bool open_web_ports(json_t *allow);
void allow_range(json_t *allow, struct prefix range, struct traffic traffic);
void allow_public(json_t *allow, struct traffic traffic);
void allow_private(json_t *allow, struct traffic traffic);

void block_host(json_t *block, const char *host, struct traffic traffic);
void block_range(json_t *block, struct prefix range, struct traffic traffic);
void block_public(json_t *block, struct traffic traffic);
void block_private(json_t *block, struct traffic traffic);
