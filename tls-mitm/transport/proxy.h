/* What all of a gate's connections share. */
#pragma once

#include <sys/queue.h>

#include "ipc/uplink.h"
#include "tls-mitm/transport/budget.h"
#include "vault/issued.h"
#include "vault/placeholder_index.h"

enum {
    SEARCH_LIST_SIZE = 2048
};

struct proxy {
    struct event_base *loop;
    struct uplink uplink;
    struct policy *policy; /* a reload replaces it, so keep no pointer to a rule across a wait */
    const struct filter_table *filters; /* see tls-mitm/http/filter.h */
    struct leases leases;
    struct placeholder_index placeholder_index;
    struct issued issued;
    struct login_link *logins;    /* see tls-mitm/logins/link.h */
    unsigned refreshes_under_way; /* of logins */
    struct leaves *leaves;
    struct verifier *verifier;
    struct budgets budgets;
    struct origin_pool *pool;           /* see tls-mitm/http/pool.h */
    char search_list[SEARCH_LIST_SIZE]; /* the sandbox's DNS search domains, separated by spaces */
    LIST_HEAD(, connection) connections;
    uint64_t next_number;
    uint64_t now_ms; /* the time of the last tick, which is exact enough for timeouts */
};
