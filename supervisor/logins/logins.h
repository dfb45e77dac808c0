/* The logins of one run. They follow the stored logins, answer the gate's questions, and hold a
 * new login until the user has confirmed it. docs/logins.md has the rules. */
#pragma once

#include "supervisor/network/netd_client.h"
#include "supervisor/secrets/store.h"

struct control_logins;
struct logins;

/* Each hook gets the `context` of the setup. */
struct logins_hooks {
    void (*notice)(void *context, const char *text);
    void (*must_kill)(void *context, const struct error *why);
    const struct policy *(*policy)(void *context); /* the one in force */
    /* For the browser's callback; see supervisor/ports.h. A port is the same on both sides. */
    void (*begin_probe)(void *context, uint16_t port);
    bool (*end_probe)(void *context);
    bool (*open_port)(void *context, uint16_t port);
    void (*close_port)(void *context, uint16_t port);
};

/* Everything here outlives the logins. */
struct logins_setup {
    const char *const *names;
    const char *sandbox_id;
    struct event_base *loop;
    struct arena *arena;
    struct secret_store *secrets;
    struct buffer *home_files; /* as base/home_file.h encodes them */
    const struct logins_hooks *hooks;
    void *context;
};

/* Every function but the first takes NULL, which stands for a sandbox without logins. */

/* Reads the stored logins, and gives their tokens to the secret store. Call it before the mode is
 * prepared. Free `logins` even after a failure. */
MUST_USE struct result logins_open(const struct logins_setup *setup, struct logins **logins,
                                   struct error *err);
/* Makes the channel for a new gate, in place of any earlier one. `gates_end` stays as it is if
 * there are no logins. */
MUST_USE struct result logins_connect(struct logins *logins, struct netd_client *netd,
                                      int *gates_end, struct error *err);
/* Other sandboxes may be waiting for this process, so it must not be suspended. */
bool logins_are_refreshing(const struct logins *logins);

/* Lists the logins that wait for the user. A lack of memory marks the arena. */
void logins_list_unconfirmed(const struct logins *logins, struct control_logins *list,
                             struct arena *arena);
/* Stores the new login, if it is still that of `account`. */
MUST_USE struct result logins_confirm(struct logins *logins, const char *name, const char *account,
                                      struct error *err);

/* Call it once the gate has ended. Fails if refreshed tokens could not be stored. */
MUST_USE struct result logins_finish(struct logins *logins, struct error *err);
bool logins_have_unconfirmed(const struct logins *logins);
/* Call it last, when the sandbox no longer has the terminal. Asks the user about each new login, or
 * else says that it is forgotten. Fails if one that the user wanted could not be stored. */
MUST_USE struct result logins_ask_user(struct logins *logins, bool may_ask, struct error *err);
void logins_free(struct logins *logins);
