/* The places in a request where a credential can stand. */
#pragma once

#include "policy/binding.h"
#include "tls-mitm/http/stream.h"
#include "vault/swap.h"

enum place {
    PLACE_NONE,
    PLACE_HEADER,
    PLACE_QUERY,
    PLACE_FORM,
    PLACE_PATH,
    PLACE_JSON, /* this and PLACE_TEXT are a whole body */
    PLACE_TEXT,
};

struct credential {
    enum place place;
    struct span name; /* decoded; empty for the path */
    struct span text; /* as it is written; a visitor may replace it */
};

static inline enum wrapping credential_wrapping(const struct credential *credential)
{
    static const enum wrapping wrappings[] = {
        [PLACE_HEADER] = WRAPPING_HEADER, [PLACE_QUERY] = WRAPPING_URL,
        [PLACE_FORM] = WRAPPING_URL,      [PLACE_PATH] = WRAPPING_PATH,
        [PLACE_JSON] = WRAPPING_JSON,     [PLACE_TEXT] = WRAPPING_NONE};

    return wrappings[credential->place];
}

/* What kind of place a request's body is. */
enum place body_place(const struct head *head);

typedef void credential_visitor(struct credential *credential, void *context);

/* Visits every header, the path, and each pair of the query, and `body`, which may be empty.
 * What a visitor replaces is written back. */
void credentials_visit(struct stream *stream, struct span *body, credential_visitor *visit,
                       void *context);

/* Fills `leases`, which has room for BINDINGS_MAX, with the leases bound to the stream's host.
 * Returns their number. */
size_t leases_of_host(struct stream *stream, const struct lease **leases);
/* False only if the request holds no placeholder of a secret that is for other hosts. */
bool may_hold_stray_placeholder(struct stream *stream, struct span body);

/* Whether the binding looks for its placeholder in this place. */
bool binding_reads(const struct binding *binding, const struct credential *credential);
/* Whether the binding looks for its placeholder anywhere in a body of this kind. */
bool binding_reads_body(const struct binding *binding, enum place place);
/* How the binding's value is encoded in this place. */
enum wrapping binding_wrapping(const struct binding *binding, const struct credential *credential);
/* Whether the binding lists this place by its name, not by "*". */
bool binding_names(const struct binding *binding, const struct credential *credential);
