/* Compiles the API's policy and vault into an overlay, in which nothing is particular to
 * OpenSandbox. policy/compat/overlay.h has its form. */
#pragma once

#include "api/opensandbox/egress.h"

/* Sets the overlay's rules and secrets, which borrow from `arena` and from `state`. */
MUST_USE struct result compile_overlay(const struct egress_state *state, struct arena *arena,
                                       struct control_overlay *overlay, struct error *err);
