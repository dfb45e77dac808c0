/* Looks for real values in what comes out of a sandbox, which should have none. */
#pragma once

#include "vault/lease.h"

/* These two search as finder_search() does. They also see through percent-encoding, and through the
 * dots that cut a value into the labels of a name. A match's offset refers to `text`. */
MUST_USE bool exposure_search_url(const struct leases *leases, struct span text,
                                  match_visitor *visit, void *context);
MUST_USE bool exposure_search_name(const struct leases *leases, struct span text,
                                   match_visitor *visit, void *context);

/* Searches a stream piece by piece, and holds nothing back. `history` starts empty, and the caller
 * frees it. A value may be visited twice, and a match's offset has no meaning. */
MUST_USE bool exposure_search_stream(const struct leases *leases, struct buffer *history,
                                     struct span bytes, match_visitor *visit, void *context);

/* Whether a message with this match is stopped. Stopping tells the sandbox that it has a real
 * value, so only values that cannot be guessed are stopped. */
bool exposure_is_stopped(const struct match *match);

/* The worst of a search's matches: one that is stopped, or else the first. Starts as zeros. */
struct gravest {
    const struct lease *lease;
    bool is_stopped;
};

/* A visitor, whose context is a struct gravest. */
void exposure_note_gravest(const struct match *match, void *gravest);
/* Makes `event` the finding for that match. The event's reason also fits a refusal. */
void exposure_describe(struct gravest found, struct audit_event *event);

/* Masks a text for a record or a message. Returns `text` itself, or a copy in `scratch`. The copy
 * has '*' for all that the searches above find, in any case, and for a value that was cut short.
 * Empty without memory. */
struct span exposure_mask(const struct leases *leases, struct span text, struct buffer *scratch);
