/* Finds every form of every real value in one pass over a text, however many values there are. */
#pragma once

#include "base/cleanup.h"
#include "vault/forms.h"

struct lease;

/* An index of the forms of one list of leases. The list owns it. */
struct finder;

/* Use neither flag if the sandbox can observe the result, because each would help it to guess. */
enum find_flags {
    FIND_IN_ANY_CASE = 1, /* short values match in any case too; long ones always do */
    FIND_OPENINGS = 2,    /* also the start of a value, if that alone is too long to guess */
};

struct match {
    const struct lease *lease;
    const struct form *form;
    size_t at;
    size_t len;
};

typedef void match_visitor(const struct match *match, void *context);

/* Visits all matches, those that overlap too, in no order. False without memory. */
MUST_USE bool finder_search(struct finder *finder, struct span text, unsigned flags,
                            match_visitor *visit, void *context);

/* The length of the longest form, as of the last search. */
size_t finder_longest(const struct finder *finder);
/* Counts the changes to the forms. */
uint64_t finder_revision(const struct finder *finder);

/* The rest is for lease.c. */
struct finder *finder_new(const struct lease *first);
/* Call this when a form was added or dropped. */
void finder_outdate(struct finder *finder);
void finder_free(struct finder *finder);
DEFINE_OWNED(struct finder, finder_free)
