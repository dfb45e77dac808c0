/* Builds keyweir's rules for what other tools allow or block in one word: every port, or every
 * public or private address. */
#pragma once

#include <jansson.h>

#include "base/address.h"

/* Which traffic a rule is about. */
struct traffic {
    bool tcp;
    bool udp;
    const char *ports; /* a number or a range; NULL for all */
};

#define ALL_TRAFFIC ((struct traffic){.tcp = true, .udp = true})

/* Each adds to a list of rules. */
void allow_host(json_t *allow, const char *host, struct traffic traffic);
/* A rule for all ports is raw TCP. This makes each such rule require TLS on 443 and HTTP on 80, so
 * that requests there are seen. Returns false if memory runs out. */
bool open_web_ports(json_t *allow);
/* Also allows the private ranges inside `range`, which a wider rule would leave out. */
void allow_range(json_t *allow, struct prefix range, struct traffic traffic);
void allow_public(json_t *allow, struct traffic traffic);
void allow_private(json_t *allow, struct traffic traffic);

void block_host(json_t *block, const char *host, struct traffic traffic);
void block_range(json_t *block, struct prefix range, struct traffic traffic);
void block_public(json_t *block, struct traffic traffic);
void block_private(json_t *block, struct traffic traffic);
