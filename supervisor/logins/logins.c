/* Opens, watches and closes a run's logins. */
#include "supervisor/logins/login_private.h"

struct login *logins_find(const struct logins *logins, const char *name)
{
    for (size_t i = 0; logins && i < logins->count; i++)
        if (span_is(span_of(name), logins->items[i].spec.name))
            return &logins->items[i];
    return NULL;
}

/* Each request checks the store too. This ends open connections after a logout. */
static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct logins *logins = context;
    struct error ignored;

    (void)fd, (void)what;
    for (size_t i = 0; i < logins->count; i++) {
        struct login *login = &logins->items[i];

        login_follow_store(login);
        if (login->is_unsaved && !result_failed(refresh_save(login, &ignored)))
            login_notice(login, "the refreshed login is stored now");
        login_note_keys(login);
        callback_tick(login);
    }
}

static struct result open_login(struct logins *logins, const char *name, struct error *err)
{
    struct arena *arena = logins->setup.arena;
    const struct binding *binding = policy_binding(
        logins->setup.hooks->policy(logins->setup.context), token_name(name, TOKEN_ID).text);
    struct login *login = &logins->items[logins->count++];

    *login = (struct login){.all = logins, .turn_file = -1};
    if (result_failed(login_spec_decode(arena_copy(arena, binding->login), arena, &login->spec)))
        return error_no_memory(err);
    login_note_keys(login);
    TRY(login_start(login, err));
    login_remind(login);
    return login_add_agent_file(login, err);
}

struct result logins_open(const struct logins_setup *setup, struct logins **out, struct error *err)
{
    const char *const *names = setup->names;
    struct arena *arena = setup->arena;
    struct login *items = arena_alloc(arena, texts_count(names) * sizeof *items);
    struct logins *logins = arena_alloc(arena, sizeof *logins);

    if (!items || !logins)
        return error_no_memory(err);
    *logins = (struct logins){.setup = *setup,
                              .items = items,
                              .ticker = event_new(setup->loop, -1, EV_PERSIST, on_tick, logins)};
    *out = logins;
    if (!logins->ticker || event_add(logins->ticker, &(struct timeval){.tv_sec = 1}) < 0)
        return error_no_memory(err);
    TEXTS_FOREACH (name, names)
        TRY(open_login(logins, name, err));
    return RESULT_OK;
}

bool logins_are_refreshing(const struct logins *logins)
{
    for (size_t i = 0; logins && i < logins->count; i++)
        if (logins->items[i].refreshes.turn)
            return true;
    return false;
}

static void free_event(struct event **event)
{
    if (*event)
        event_free(MOVE(*event));
}

static void stop_timers(struct logins *logins)
{
    free_event(&logins->ticker);
    for (size_t i = 0; i < logins->count; i++) {
        free_event(&logins->items[i].refreshes.timer);
        free_event(&logins->items[i].callback.probe_timer);
    }
}

struct result logins_finish(struct logins *logins, struct error *err)
{
    bool all_stored = true;

    if (!logins)
        return RESULT_OK;
    logins_disconnect(logins);
    logins->netd = NULL;
    stop_timers(logins);
    for (size_t i = 0; i < logins->count; i++) {
        login_follow_store(&logins->items[i]);
        if (!result_failed(refresh_save(&logins->items[i], err)))
            continue;
        error_set(err, "%s; its refreshed tokens are lost, so you may have to log in again",
                  err->text);
        all_stored = false;
    }
    return result_from(all_stored);
}

void logins_free(struct logins *logins)
{
    if (!logins)
        return;
    stop_timers(logins);
    gate_ack_cancel(&logins->leases_arrived);
    if (logins->gate)
        channel_free(logins->gate);
    buffer_free(&logins->answers);
    for (size_t i = 0; i < logins->count; i++) {
        fd_close(&logins->items[i].turn_file);
        secret_free(logins->items[i].held);
    }
}
