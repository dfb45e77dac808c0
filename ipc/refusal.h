/* What netd tells the supervisor about one kind of refusal. It has a fixed size, so that the
 * supervisor parses nothing. */
#pragma once

#include "base/address.h"
#include "base/name.h"
#include "policy/reason.h"

enum {
    REFUSAL_TEXT_SIZE = 512,
    REFUSAL_METHOD_SIZE = 32,
    REFUSAL_PATH_SIZE = 256,
};

enum refusal_trait {
    REFUSAL_IS_LOOKUP = 1 << 0,
    REFUSAL_IS_REQUEST = 1 << 1,
    REFUSAL_IS_UDP = 1 << 2,
    REFUSAL_IS_TLS = 1 << 3,      /* of a request */
    REFUSAL_IS_NOISE = 1 << 4,    /* programs cause it in passing, and lose nothing by it */
    REFUSAL_IS_METADATA = 1 << 5, /* the name is that of a cloud's metadata service */
};

struct refusal {
    char text[REFUSAL_TEXT_SIZE]; /* what was refused and why, in printable ASCII */
    uint64_t count;
    enum reason_code reason;
    unsigned traits;
    struct address address; /* unset if a name was used */
    uint16_t port;
    /* The sandbox chose these, and they may hold any byte. One that does not fit is empty. */
    char name[NAME_SIZE];
    char method[REFUSAL_METHOD_SIZE];
    char path[REFUSAL_PATH_SIZE]; /* without its query */
    char git_ref[REFUSAL_PATH_SIZE];
};

/* Whether the refusal is as described above. Check each one that comes from another process. */
bool refusal_is_valid(const struct refusal *refusal);
