/* Tells a stranger's credential from the sandbox's own, for an exclusive secret. */
#pragma once

#include "tls-mitm/filters/credentials.h"

/* A credential may stand there: it is one of the binding's places, a usual one, or one that the
 * catalogue names. In PLACE_JSON, a name is that of a member at the top. */
bool credential_is_expected(const struct credential *credential, const struct binding *binding);
/* That is so for some name in PLACE_FORM, or in PLACE_JSON. */
bool binding_guards(const struct binding *binding, enum place place);

/* It is such a place, and holds neither a placeholder of ours nor what the service gave us. */
bool credential_is_foreign(const struct credential *credential, const struct binding *binding,
                           struct stream *stream);
/* For a refusal, such as "the header Authorization". It never has the credential's text. */
const char *credential_place_text(const struct credential *credential, struct arena *arena);
