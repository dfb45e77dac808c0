/* Words a run's refusals for the user: as they happen, on request, and in the closing summary. */
#pragma once

#include "control/protocol.h"
#include "supervisor/network/netd_client.h"
#include "supervisor/search_list.h"
#include "supervisor/spec.h"

enum {
    REFUSALS_KEPT_MAX = 100
};

/* The latest distinct refusals. Zero it, and set the domains of `search_list`. */
struct refusals {
    struct search_list search_list;
    struct refusal *kept[REFUSALS_KEPT_MAX]; /* the oldest first */
    size_t kept_count;
    bool can_save_later; /* `allow --save` will work once the run has ended */
};

/* Returns false for a by-product of a search list, which is not worth showing. */
bool refusals_add(struct refusals *refusals, const struct spec *spec,
                  const struct refusal *refusal);
/* Those that the policy would still refuse. A failure marks the arena. */
struct control_refusals refusals_list(const struct refusals *refusals, const struct spec *spec,
                                      struct arena *arena);
/* Prints nothing if nothing was denied. `has_log` is false if the log has no file. */
void refusals_print_summary(struct refusals *refusals, const struct spec *spec,
                            const struct netd_summary *summary, bool has_log);
void refusals_free(struct refusals *refusals);

/* What one reader has been shown: the run's own standard error, or that of an `exec`. It starts
 * zeroed. */
struct refusal_reader {
    struct table shown;
    uint32_t revision; /* of the policy; the counts start again with each */
    unsigned count;
    struct table counts_by_cause;
};

/* Adds the notice for this reader to `out`. Adds nothing for a repeat, or past the reader's cap. */
void refusal_reader_take(struct refusal_reader *reader, const struct spec *spec,
                         const struct refusal *refusal, struct buffer *out);
void refusal_reader_free(struct refusal_reader *reader);
