/* The logins that the user has confirmed, which all of that user's sandboxes share. Each has a
 * folder in the state folder:
 *
 *     logins/NAME/login.json  the tokens. It is replaced as a whole, so readers need no lock.
 *     logins/NAME/login.new   the next login.json, or the room that is reserved for it
 *     logins/NAME/markers     the endings of its placeholders, which outlast a logout
 *     logins/NAME/reminder    the ID of a sandbox whose new login has not been confirmed
 *     logins/NAME/turn        locked during a refresh. Its time is that of the last logout.
 *
 * Whoever changes the first three locks the folder itself, and only for that change.
 * Every `name` must be one of login_names(), in policy/files/logins.h. */
#pragma once

#include "base/error.h"
#include "vault/logins/tokens.h"

#define LOGINS_FOLDER "logins"

bool login_is_stored(const char *name);
/* Removes the login from this host. Running sandboxes lose it from their next request, and so do
 * those with an unconfirmed login of that name. The service is not told. */
MUST_USE struct result login_forget(const char *name, struct error *err);

/* Without a stored login, `tokens` is left zeroed. Its texts are in the arena. */
MUST_USE struct result login_load(const char *name, struct arena *arena,
                                  struct login_tokens *tokens, struct error *err);

enum login_change {
    LOGIN_IS_NEW,       /* it replaces any stored login */
    LOGIN_IS_REFRESHED, /* it is dropped if its login was forgotten or replaced meanwhile */
};

MUST_USE struct result login_save(const char *name, const struct login_tokens *tokens,
                                  enum login_change change, struct error *err);
/* Sets room aside for the next login_save(), so that a full disk shows before a token is spent. */
MUST_USE struct result login_reserve(const char *name, struct error *err);

/* An unconfirmed login ends with its sandbox, and with a closed terminal nobody sees that. So a
 * reminder is left for the next start. Storing a new login removes it, and so does forgetting. */
MUST_USE struct result login_leave_reminder(const char *name, const char *sandbox_id,
                                            struct error *err);
/* Removes the reminder, and returns its sandbox's ID. NULL if there is none. */
const char *login_take_reminder(const char *name, struct arena *arena);

struct token_markers {
    char texts[TOKEN_KIND_COUNT][TOKEN_MARKER_LEN + 1];
};

/* Makes the login's folder, and its markers if it has none. `turn` becomes the open file of that
 * name, which the caller closes. */
MUST_USE struct result login_open(const char *name, struct token_markers *markers, int *turn,
                                  struct error *err);
/* A number that changes with each login_forget(). */
uint64_t login_logout_stamp(int turn);
