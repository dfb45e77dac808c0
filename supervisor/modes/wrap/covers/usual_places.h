/* Where well-known tools keep credentials, histories and start-up files. */
#pragma once

#include "supervisor/modes/wrap/covers/defaults.h"

struct usual_places {
    /* Separated by spaces. Each starts with "~", with a $VARIABLE, or with "/" for a glob pattern.
     * A place in one of XDG's default folders is also looked for where XDG's variables point. */
    const char *places;
    enum place_treatment treatment; /* TREAT_HIDE unless a row says otherwise */
    enum reservation reservation;
    const char *agent; /* the coding agent whose login this is, or NULL */
};

extern const struct usual_places usual_places[];
extern const size_t usual_places_count;
