/* The Sandboxfile that `suggest` prints. It takes nothing that the runs' own policies lacked, and
 * keeps all that they restricted. Its text is canonical names, or JSON that was read as a rule. */
#pragma once

#include "audit/advice/bounds.h"
#include "policy/rule.h"

/* A host and port that was tried under one policy. */
struct place {
    struct destination destination; /* with no port if it was only looked up */
    const struct bound *bound;
    json_int_t passed;
    bool is_observed;       /* it got through though no rule names it */
    bool is_private;        /* its name led to a private address, */
    struct address address; /* which was this one */
    uint64_t presets;       /* a bit for each that allows all that was seen of it */
};

/* Zeroed but for `bounds`, it is empty. */
struct proposal {
    const struct bounds *bounds;
    struct arena arena;
    const char **presets;
    struct table carried;      /* the nodes of the runs' own rules that stay as they were written */
    struct table lines;        /* each rule for one host, with its connections */
    struct table used_secrets; /* the bound that each was used under */
};

/* No rule restricts the requests or the amounts there, so a line for its host would do. */
bool place_is_unrestricted(const struct place *place);
/* The shortest rule for the place alone, as a string of JSON. */
const char *place_rule(const struct place *place, struct arena *arena);

/* False if its policy does not allow it, or no longer does. */
bool proposal_allow(struct proposal *proposal, const struct place *place);
bool proposal_has_line(const struct proposal *proposal, const char *rule);
void proposal_use_secret(struct proposal *proposal, const char *name, const struct bound *bound);

/* The sandbox's keys. `comments` go at the end of `allow`. */
MUST_USE struct result proposal_print(struct proposal *proposal, struct span comments,
                                      struct buffer *out, struct error *err);
void proposal_free(struct proposal *proposal);
