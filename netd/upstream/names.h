/* Resolves names for the host, and keeps recent answers for their TTL, or until the host's
 * resolv.conf or hosts file changes. It knows nothing of policy. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "ipc/message.h"
#include "netd/upstream/resolver_files.h"
#include "policy/upstream.h"

enum {
    ADDRESSES_MAX = 16
};

struct resolution {
    enum request_outcome outcome; /* OK, also with no addresses; NO_SUCH_NAME; or FAILED */
    enum reason_code fault;
    struct address addresses[ADDRESSES_MAX];
    size_t count;
    struct span records; /* for names_find_records(), as records_read() gives them */
};

/* Lives in whatever waits. Set `resolved` and `context`, and zero the rest. */
struct name_request {
    void (*resolved)(const struct resolution *resolution, void *context);
    void *context;
    LIST_ENTRY(name_request) link;
    bool is_waiting;
};

struct names;

/* `loop` and `upstream` outlive it. `stat_files` is resolver_files_stat(), in a process that has
 * files. NULL without memory. */
struct names *names_new(struct event_base *loop, const struct upstream *upstream,
                        struct resolver_files (*stat_files)(void));

/* The answer may come before this returns. `name` may also be an address. */
void names_resolve(struct names *names, const char *name, struct name_request *request);
/* The same for the MX, TXT or SRV records of a name, which are not kept. */
void names_find_records(struct names *names, const char *name, uint16_t type,
                        struct name_request *request);
void names_cancel(struct name_request *request);

/* Requests that still wait are answered with a failure. */
void names_free(struct names *names);
