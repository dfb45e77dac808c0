/* A resolver with a search list, as in Kubernetes, turns one lookup into several. This tells those
 * by-products from the name that the program asked for. */
#pragma once

#include "base/table.h"
#include "policy/policy.h"

/* Zero it, and set `domains`. */
struct search_list {
    const char *domains; /* separated by spaces; or NULL */
    struct table asked;  /* the names that refused lookups were about */
};

/* Call it for each refused lookup, in their order. */
bool search_list_made(struct search_list *list, const struct policy *policy, const char *name);
void search_list_free(struct search_list *list);
