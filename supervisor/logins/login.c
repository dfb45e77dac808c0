/* Keeps one login's leases in step with its tokens, and those with the state folder. */
#include <sys/file.h>

#include "base/random.h"
#include "supervisor/logins/login_private.h"

bool login_serves(const struct login *login)
{
    return login->state == LOGIN_SHARED || login->state == LOGIN_PRIVATE;
}

bool login_is_unconfirmed(const struct login *login)
{
    return login->state == LOGIN_PRIVATE || login->state == LOGIN_HELD_BACK;
}

void login_notice(const struct login *login, const char *text)
{
    login->all->setup.hooks->notice(login->all->setup.context, text);
}

void login_fail(const struct login *login, const struct error *why)
{
    login->all->setup.hooks->must_kill(login->all->setup.context, why);
}

/* A lease needs a value even while its token is missing, since it keeps the hosts exclusive. */
static struct result lease_token(struct login *login, enum token_kind kind, struct error *err)
{
    struct token_name name = token_name(login->spec.name, kind);
    char unused[TOKEN_MARKER_LEN + 1];
    struct token_lease token = {.name = name.text,
                                .marker = login->markers.texts[kind],
                                .value = login->tokens.values[kind],
                                .placeholder = login->tokens.placeholders[kind],
                                .is_usable = login_serves(login) && login->tokens.values[kind]};
    const struct lease *lease;

    if (!token.value && !leases_find(secret_store_leases(login->all->setup.secrets), name.text)) {
        random_text(unused, TOKEN_MARKER_LEN, MARKER_ALPHABET);
        token.value = unused;
    }
    TRY(secret_store_put_token(login->all->setup.secrets, &token, &lease, err));
    if (login->all->netd)
        netd_send_lease(login->all->netd, lease, &login->all->leases_arrived);
    return RESULT_OK;
}

void login_record(const struct login *login, struct reason how)
{
    struct token_name name = token_name(login->spec.name, TOKEN_ACCESS);

    if (login->all->netd)
        netd_record(login->all->netd, &(struct audit_event){.kind = EVENT_SECRET,
                                                            .reason = how,
                                                            .secrets = {name.text},
                                                            .secret_count = 1});
}

struct result login_adopt(struct login *login, const struct login_tokens *tokens,
                          enum login_state state, struct reason how, struct error *err)
{
    CLEANUP(buffer_free) struct buffer encoded = {0};

    login_tokens_encode(tokens, &encoded);

    struct secret *held = encoded.failed ? NULL : secret_new(buffer_span(&encoded));

    if (!held)
        return error_set(err,
                         "login '%s': cannot lock memory for it; raise the limit that "
                         "'ulimit -l' shows",
                         login->spec.name);
    login_record(login, how);

    struct nv_reader in = nv_read(secret_bytes(held));

    secret_free(login->held);
    login->held = held;
    login->tokens = login_tokens_decode(&in);
    login->state = state;
    login->has_had_credential |= login_serves(login);
    login->is_news = login->refreshes.was_refused = false;
    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++)
        TRY(lease_token(login, kind, err));
    return RESULT_OK;
}

static struct result adopt_stored(struct login *login, const struct login_tokens *stored,
                                  struct error *err)
{
    bool is_there = stored->values[TOKEN_ACCESS];

    return login_adopt(login, stored, is_there ? LOGIN_SHARED : LOGIN_ABSENT,
                       reason_of(is_there ? REASON_LOGIN_FOLLOWED : REASON_LOGIN_FORGOTTEN), err);
}

struct result login_start(struct login *login, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct login_tokens stored;

    TRY(login_open(login->spec.name, &login->markers, &login->turn_file, err));
    login->logout_stamp = login_logout_stamp(login->turn_file);
    TRY(login_load(login->spec.name, &arena, &stored, err));
    return adopt_stored(login, &stored, err);
}

/* Returns false if the login stays as it is. Else `stored` is what it must become. */
static bool find_change(struct login *login, struct login_tokens *stored, struct arena *arena)
{
    uint64_t stamp = login_logout_stamp(login->turn_file);
    bool was_logged_out = stamp != login->logout_stamp;
    struct error ignored;

    if (!was_logged_out && login_is_unconfirmed(login))
        return false;
    /* A file that cannot be read just now is no logout. */
    if (result_failed(login_load(login->spec.name, arena, stored, &ignored)) && !was_logged_out)
        return false;
    login->logout_stamp = stamp;
    if (login_tokens_share_login(stored, &login->tokens))
        return !login->is_unsaved && !login->refreshes.turn &&
               !span_equal(span_of(stored->placeholders[TOKEN_ACCESS]),
                           span_of(login->tokens.placeholders[TOKEN_ACCESS]));
    /* The refresh that is under way must not get another login's token. */
    if (login->refreshes.turn)
        *stored = (struct login_tokens){0};
    return login->state != LOGIN_ABSENT || !login->refreshes.turn;
}

void login_follow_store(struct login *login)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct login_tokens stored;
    struct error err;

    if (!find_change(login, &stored, &arena))
        return;
    if (result_failed(adopt_stored(login, &stored, &err)))
        login_fail(login, &err);
    login->is_news = true;
    /* Unsaved tokens of a login that is gone are of no use. */
    if (login->is_unsaved && !login->refreshes.turn)
        flock(login->turn_file, LOCK_UN);
    login->is_unsaved = false;
}
