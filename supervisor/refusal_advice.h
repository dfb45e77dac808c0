/* Finds the rules that would lift a refusal. */
#pragma once

#include "ipc/refusal.h"
#include "supervisor/spec.h"

/* All zero if no rule can lift it, or should. */
struct advice {
    const char **rules; /* as --allow takes them; they hold no quote but the double one */
    const char *blank;  /* a word in the rules that the user must replace, or NULL */
    const char *remark; /* why there is no rule, or what to do instead; or NULL */
    bool is_lifted;     /* the policy has changed, and allows it by now */
};

/* A failure marks the arena. */
struct advice advice_for(const struct refusal *refusal, const struct spec *spec,
                         struct arena *arena);
