/* The places in a request where a credential can stand. */
#pragma once

#include "policy/binding.h"
#include "tls-mitm/http/stream.h"
#include "vault/swap.h"

enum place {
    PLACE_HEADER,
    PLACE_QUERY,
    PLACE_FORM,
    PLACE_PATH,
};

struct credential {
    enum place place;
    struct span name; /* decoded; empty for the path */
    struct span text; /* as it is written; a visitor may replace it */
};

static inline enum wrapping credential_wrapping(const struct credential *credential)
{
    return credential->place == PLACE_HEADER ? WRAPPING_HEADER : WRAPPING_URL;
}

typedef void credential_visitor(struct credential *credential, void *context);

/* Visits every header, the path, and each pair of the query and of `form`, which may be empty.
 * What a visitor replaces is written back. */
void credentials_visit(struct stream *stream, struct span *form, credential_visitor *visit,
                       void *context);

/* The binding looks for its placeholder there. */
bool binding_reads(const struct binding *binding, const struct credential *credential);

/* It is where credentials usually go, and holds something other than one of our placeholders. */
bool credential_is_foreign(const struct credential *credential, const struct binding *binding,
                           const struct leases *leases);
