/* A binding of OpenSandbox's vault: the requests that it matches, and the credentials that it puts
 * into them. */
#pragma once

#include "api/fields.h"

/* Checks a binding, and gives {"match", "auth", "uses"}. The first two are as the API shows them.
 * Each use has a "credential", and either a "header" with its "format", or a "placeholder" with the
 * places that it is swapped "in". Free `binding` even after a failure. */
MUST_USE struct result vault_binding_read(const json_t *given, json_t **binding, struct error *err);

/* Whether some request matches both, so that neither takes precedence. */
bool vault_bindings_overlap(const json_t *one, const json_t *other);
/* Whether a wildcard of `wide` covers a host that `narrow` lists by name. */
bool vault_binding_has_wildcard_over(const json_t *wide, const json_t *narrow);
