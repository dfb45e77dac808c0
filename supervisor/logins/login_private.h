/* The inside of a run's logins, for the files of this folder alone. */
#pragma once

#include "base/sha256.h"
#include "ipc/channel.h"
#include "supervisor/logins/logins.h"
#include "vault/logins/protocol.h"
#include "vault/logins/store.h"
#include "vault/secret.h"

enum {
    REFRESH_WAITERS_MAX = 64
};

enum login_state {
    LOGIN_ABSENT,
    LOGIN_SHARED,    /* it is the stored one */
    LOGIN_PRIVATE,   /* new and unconfirmed; it serves this sandbox */
    LOGIN_HELD_BACK, /* new and unconfirmed; it serves nobody */
};

struct refresh_waiter {
    uint32_t id;
    uint64_t deadline_ms;
    struct sha256 client_id;
};

/* The gate's requests to refresh one login. */
struct refresh_queue {
    struct refresh_waiter waiters[REFRESH_WAITERS_MAX];
    size_t count;
    uint32_t turn;            /* the id of the request that has the turn, or 0 */
    uint64_t paused_until_ms; /* after a turn, so that other sandboxes get theirs */
    uint64_t paid_until_ms;   /* for the limit on the rate */
    struct event *timer;
    bool was_refused; /* by the service, with the present tokens */
};

/* The host's port for the browser's callback. */
struct callback {
    struct event *probe_timer;
    bool is_open;
    unsigned failure_count; /* in a row, to open it */
    bool was_reported;
    unsigned open_s; /* in the whole run */
};

struct login {
    struct logins *all;
    struct login_spec spec;
    struct token_markers markers;
    enum login_state state;
    struct secret *held;        /* the encoded tokens */
    struct login_tokens tokens; /* borrows from `held` */
    bool is_news;               /* the sandbox has neither had nor used this access token */
    bool is_unsaved;            /* refreshed, but not yet stored; the turn's file stays locked */
    bool has_had_credential;    /* a login that served, or a key, in this run */
    unsigned obtained_count;
    int turn_file;
    uint64_t logout_stamp;
    struct refresh_queue refreshes;
    struct callback callback;
};

struct logins {
    struct logins_setup setup;
    struct login *items;
    size_t count;
    struct event *ticker;
    struct netd_client *netd; /* from the first gate's start to the last one's end */
    struct channel *gate;     /* or NULL */
    struct gate_ack leases_arrived;
    struct buffer answers; /* which wait for `leases_arrived`, each after its length */
};

/* login.c */
MUST_USE struct result login_start(struct login *login, struct error *err);
bool login_serves(const struct login *login);
bool login_is_unconfirmed(const struct login *login);
/* Catches up with what other processes have stored or removed. */
void login_follow_store(struct login *login);
/* Makes these the login's tokens, and sends them to the gate. They may borrow from the login. */
MUST_USE struct result login_adopt(struct login *login, const struct login_tokens *tokens,
                                   enum login_state state, struct reason how, struct error *err);
void login_notice(const struct login *login, const char *text);
/* Has the sandbox killed. */
void login_fail(const struct login *login, const struct error *why);
/* Writes a `secret` record. */
void login_record(const struct login *login, struct reason how);

/* logins.c: NULL if the sandbox has no such login. */
struct login *logins_find(const struct logins *logins, const char *name);

/* gate_link.c */
void login_answer(struct login *login, uint32_t id);
void login_answer_with_tokens(struct login *login, uint32_t id);
/* `cause` is the reason's second detail, or NULL. */
void login_refuse(struct login *login, uint32_t id, enum reason_code reason, const char *cause);
/* Refuses the request unless the login serves. Returns whether it does. */
bool login_serves_or_refuse(struct login *login, uint32_t id);
/* Takes what the gate has still said, and closes the channel. */
void logins_disconnect(struct logins *logins);

/* refresh.c */
void refresh_begin(struct login *login, uint32_t id, const char *client_id);
void refresh_complete(struct login *login, uint32_t id, const struct login_tokens *fresh);
void refresh_end(struct login *login, uint32_t id, enum refresh_outcome outcome);
/* The gate has gone, with all its requests. */
void refresh_end_all(struct login *login);
/* Stores the tokens if `is_unsaved`, and then lets other sandboxes have their turn. */
MUST_USE struct result refresh_save(struct login *login, struct error *err);

/* new_login.c */
/* Sets `has_had_credential` if the policy in force has a key for one of the login's hosts. */
void login_note_keys(struct login *login);
/* Tells the user, once, of a login that an earlier run left unconfirmed. */
void login_remind(const struct login *login);
void login_take_new(struct login *login, uint32_t id, const struct login_tokens *tokens);

/* agent_file.c */
MUST_USE struct result login_add_agent_file(const struct login *login, struct error *err);

/* callback.c: call it once a second. */
void callback_tick(struct login *login);
