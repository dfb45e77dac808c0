/* A client whose resolver has a search list looks up db.team.svc.cluster.local, and then says just
 * `db` in SNI and Host. */
#pragma once

#include "tls-mitm/transport/connection.h"

enum shortening {
    SHORTENING_NONE,
    /* Of a Kubernetes Service. It means nothing outside the cluster, so it can be sent on. */
    SHORTENING_IN_CLUSTER,
    /* By another domain of the search list. Sent on, it could name another site of that server. */
    SHORTENING_BY_SEARCH,
};

/* How `name` stands for the name that the connection leads to. */
enum shortening shortening_of(const struct connection *connection, const char *name);
