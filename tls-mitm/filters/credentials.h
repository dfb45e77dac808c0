/* The places in a request where a credential can be, and which of them a binding uses. */
#pragma once

#include "policy/binding.h"
#include "tls-mitm/http/stream.h"
#include "vault/swap.h"

enum credential_place {
    PLACE_NONE,
    PLACE_HEADER,
    PLACE_QUERY,
    PLACE_FORM,
    PLACE_PATH,
    PLACE_JSON, /* this and PLACE_TEXT are a whole body */
    PLACE_TEXT,
};

struct credential {
    enum credential_place place;
    struct span name; /* decoded; empty for the path */
    struct span text; /* still encoded; a visitor may replace it */
};

static inline enum wrapping credential_wrapping(const struct credential *credential)
{
    static const enum wrapping wrappings[] = {
        [PLACE_HEADER] = WRAPPING_HEADER, [PLACE_QUERY] = WRAPPING_URL,
        [PLACE_FORM] = WRAPPING_URL,      [PLACE_PATH] = WRAPPING_PATH,
        [PLACE_JSON] = WRAPPING_JSON,     [PLACE_TEXT] = WRAPPING_NONE};

    return wrappings[credential->place];
}

/* Returns the kind of place that the request's body is. */
enum credential_place body_place(const struct head *head);

typedef void credential_visitor(struct credential *credential, void *context);

/* Visits every header, the path, each pair of the query, and `body`, which may be empty. A text
 * that the visitor replaces is written back to the request. */
void credentials_visit(struct stream *stream, struct span *body, credential_visitor *visit,
                       void *context);

/* Fills `leases`, which has room for BINDINGS_MAX, with the secrets that are bound to the stream's
 * host. Returns how many there are. */
size_t leases_of_host(struct stream *stream, const struct lease **leases);
/* Returns false only if the request has no placeholder of a secret for other hosts. It may return
 * true although there is none. */
bool may_hold_stray_placeholder(struct stream *stream, struct span body);

/* Returns whether the binding looks for its placeholder in this place. */
bool binding_reads(const struct binding *binding, const struct credential *credential);
/* Returns whether the binding looks for its placeholder in a body of this kind. */
bool binding_reads_body(const struct binding *binding, enum credential_place place);
/* Returns how the binding's value is encoded in this place. */
enum wrapping binding_wrapping(const struct binding *binding, const struct credential *credential);
/* Returns whether the binding lists this place by its name, and not only through "*". */
bool binding_names(const struct binding *binding, const struct credential *credential);
