/* Tells a foreign credential from the sandbox's own. The host of an exclusive secret may get no
 * foreign credential, because the sandbox could use one to send data to an attacker's account. */
#pragma once

#include "tls-mitm/filters/credentials.h"

/* Returns whether the service may accept a credential in this place: one of the binding's places, a
 * common one, or one that the catalogue names. In PLACE_JSON, the name is that of a top-level
 * member. */
bool credential_is_expected(const struct credential *credential, const struct binding *binding);
/* Returns whether credential_is_expected() holds for some name in `place`, which is PLACE_FORM or
 * PLACE_JSON. */
bool binding_guards(const struct binding *binding, enum credential_place place);

/* Returns whether the place is an expected one, and holds neither a placeholder nor a token that
 * the service issued to the sandbox. */
bool credential_is_foreign(const struct credential *credential, const struct binding *binding,
                           struct stream *stream);
/* Describes the place for a denial, such as "the header Authorization". The result never contains
 * the credential itself. */
const char *credential_place_text(const struct credential *credential, struct arena *arena);
