/* Holds a login that the sandbox has made, until the user confirms it. The code in the sandbox may
 * have logged in to a stranger's account, to upload the user's files there. */
#include "console/confirm.h"
#include "control/protocol.h"
#include "policy/coverage.h"
#include "supervisor/logins/login_private.h"

enum {
    NEW_LOGINS_MAX = 16 /* in one run */
};

/* Such as "ann@example.com (Acme)". */
static const char *account_text(const struct login_tokens *tokens, struct arena *arena)
{
    const char *organization = tokens->details[DETAIL_ORGANIZATION];

    return organization ? arena_printf(arena, "%s (%.64s)", login_account(tokens), organization)
                        : login_account(tokens);
}

static bool share_a_host(const struct binding *one, const struct binding *other)
{
    for (const struct rule *host = one->hosts.first; host; host = host->next)
        for (const struct rule *others = other->hosts.first; others; others = others->next)
            if (rules_overlap(host, others))
                return true;
    return false;
}

void login_note_keys(struct login *login)
{
    const struct policy *policy = login->all->setup.hooks->policy(login->all->setup.context);
    const struct binding *own = policy_binding(policy, token_name(login->spec.name, TOKEN_ID).text);

    for (const struct binding *other = policy_bindings(policy); other; other = other->next)
        if (login_of_token(other->name).len == 0 && share_a_host(own, other))
            login->has_had_credential = true;
}

/* The command comes first: beside a full-screen agent, the user sees only the start of this, as the
 * terminal's title. */
static void announce(const struct login *login)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *id = login->all->setup.sandbox_id;
    bool serves = login_serves(login);
    struct error err;

    login_notice(
        login, arena_printf(
                   &arena, "run 'keyweir login confirm %s' to %s the new %s login of %s\n  %s", id,
                   serves ? "keep" : "use", login->spec.name, account_text(&login->tokens, &arena),
                   serves ? "or answer when the sandbox ends; closing its terminal forgets it"
                          : "until then it does not work, as the sandbox had a login or a key"));
    if (result_failed(login_leave_reminder(login->spec.name, id, &err)))
        login_notice(login, err.text);
}

void login_remind(const struct login *login)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *id = login_take_reminder(login->spec.name, &arena);

    if (id)
        notice("the %s login made in %s was not confirmed, so it is not stored; if that sandbox "
               "still runs, run 'keyweir login confirm %s'",
               login->spec.name, id, id);
}

/* A sandbox that has had a login or a key may be running injected code by now. If a new login
 * served it, the exclusive hosts would take a stranger's credential after all. */
void login_take_new(struct login *login, uint32_t id, const struct login_tokens *tokens)
{
    struct error err;

    login_follow_store(login);
    /* That refresh would get the new login's token, and its result would pass for the old one's. */
    if (login->refreshes.turn || login->is_unsaved) {
        login_refuse(login, id, REASON_LOGIN_BUSY, "it is being refreshed");
        return;
    }
    if (login->obtained_count == NEW_LOGINS_MAX) {
        login_refuse(login, id, REASON_LOGIN_BUSY, "this sandbox has logged in too often");
        return;
    }
    login->obtained_count++;
    login_note_keys(login);
    if (result_failed(
            login_adopt(login, tokens, login->has_had_credential ? LOGIN_HELD_BACK : LOGIN_PRIVATE,
                        reason_with(REASON_LOGIN_OBTAINED, login_account(tokens)), &err))) {
        login_fail(login, &err);
        return;
    }
    announce(login);
    login_answer_with_tokens(login, id);
}

static const char *question_about(const struct login *login, struct arena *arena)
{
    struct login_tokens stored;
    struct error ignored;
    bool replaces = !result_failed(login_load(login->spec.name, arena, &stored, &ignored)) &&
                    stored.values[TOKEN_ACCESS];

    return arena_printf(arena, "keep the %s login of %s for all your sandboxes%s%s",
                        login->spec.name, account_text(&login->tokens, arena),
                        replaces ? ", in place of " : "",
                        replaces ? account_text(&stored, arena) : "");
}

void logins_list_unconfirmed(const struct logins *logins, struct control_logins *list,
                             struct arena *arena)
{
    struct control_login *items = logins ? arena_alloc(arena, logins->count * sizeof *items) : NULL;

    *list = (struct control_logins){.items = items};
    for (size_t i = 0; items && i < logins->count; i++) {
        const struct login *login = &logins->items[i];

        if (login_is_unconfirmed(login))
            items[list->count++] = (struct control_login){.name = login->spec.name,
                                                          .account = login_account(&login->tokens),
                                                          .question = question_about(login, arena)};
    }
}

static struct result store(struct login *login, struct error *err)
{
    TRY(login_save(login->spec.name, &login->tokens, LOGIN_IS_NEW, err));
    return login_adopt(login, &login->tokens, LOGIN_SHARED,
                       reason_with(REASON_LOGIN_CONFIRMED, login_account(&login->tokens)), err);
}

struct result logins_confirm(struct logins *logins, const char *name, const char *account,
                             struct error *err)
{
    struct login *login = logins_find(logins, name);

    if (login)
        login_follow_store(login);
    if (!login || !login_is_unconfirmed(login))
        return error_with_code(err, ERROR_NOT_FOUND, "the sandbox has no such new login");
    if (!span_is(span_of(account), login_account(&login->tokens)))
        return error_usage(err, "the sandbox's new login is that of %s, so nothing was stored",
                           login_account(&login->tokens));
    if (login->refreshes.turn)
        return error_with_code(err, ERROR_UNAVAILABLE, "the login is being refreshed; try again");
    return store(login, err);
}

bool logins_have_unconfirmed(const struct logins *logins)
{
    for (size_t i = 0; logins && i < logins->count; i++)
        if (login_is_unconfirmed(&logins->items[i]))
            return true;
    return false;
}

/* After a failure the user is asked again, and can first make room on the disk. */
static struct result ask_about(struct login *login, bool may_ask, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    bool has_failed = false;

    while (may_ask && confirm_by_code(question_about(login, &arena))) {
        if (!result_failed(store(login, err))) {
            notice("the login is stored; 'keyweir login rm %s' forgets it", login->spec.name);
            return RESULT_OK;
        }
        error_report(err);
        has_failed = true;
    }
    notice("the %s login of %s was not %s, so it is forgotten", login->spec.name,
           account_text(&login->tokens, &arena), has_failed ? "stored" : "confirmed");
    return result_from(!has_failed);
}

struct result logins_ask_user(struct logins *logins, bool may_ask, struct error *err)
{
    bool all_stored = true;

    for (size_t i = 0; logins && i < logins->count; i++)
        if (login_is_unconfirmed(&logins->items[i]))
            all_stored &= !result_failed(ask_about(&logins->items[i], may_ask, err));
    return result_from(all_stored);
}
