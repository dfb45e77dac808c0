/* Recognises short host names. A client whose resolver has a search list looks up
 * db.team.svc.cluster.local, and then sends just `db` in SNI and Host. */
#pragma once

#include "tls-mitm/transport/connection.h"

enum shortening {
    SHORTENING_NONE,
    /* The short name of a Kubernetes Service. It means nothing outside the cluster, so it is safe
     * to forward. */
    SHORTENING_IN_CLUSTER,
    /* Shortened by another domain of the search list. If it were forwarded, it could select another
     * site on the same server. */
    SHORTENING_BY_SEARCH,
};

/* Returns whether, and how, `name` is short for the name of the connection's destination. */
enum shortening shortening_of(const struct connection *connection, const char *name);
