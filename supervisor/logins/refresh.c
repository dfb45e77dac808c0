/* Gives out the turns in which a login is refreshed. A service may accept each refresh token only
 * once, so a turn spans all of these: reading the latest token, the agent's request, and storing
 * the next token. Between sandboxes, a turn is a lock on a file. */
#include <sys/file.h>
#include <time.h>

#include "base/clock.h"
#include "supervisor/logins/login_private.h"

enum {
    RETRY_MS = 20,
    PAUSE_AFTER_TURN_MS = 5 * RETRY_MS,
    /* The gate ends a turn by itself. This is for a gate that does not. */
    TURN_MAX_MS = (REFRESH_TURN_MAX_S + 5) * 1000,
    WAIT_MAX_MS = TURN_MAX_MS + 10 * 1000,
    /* A sandbox may refresh this often at once, and from then on once in each interval. */
    BURST = 20,
    INTERVAL_MS = 30 * 1000,
    /* Another sandbox's refresh stands in for this one's while its token lasts this much longer. */
    LIFE_LEFT_MIN_S = 60,
};

static void on_timer(evutil_socket_t fd, short what, void *context);

static void wake_after(struct login *login, long ms)
{
    struct refresh_queue *queue = &login->refreshes;
    const struct timeval delay = {.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
    struct error err;

    if (!queue->timer)
        queue->timer = evtimer_new(login->all->setup.loop, on_timer, login);
    if (queue->timer && evtimer_add(queue->timer, &delay) == 0)
        return;
    error_no_memory(&err);
    login_fail(login, &err);
}

static void remove_waiter(struct refresh_queue *queue, size_t index)
{
    queue->count--;
    memmove(queue->waiters + index, queue->waiters + index + 1,
            (queue->count - index) * sizeof *queue->waiters);
}

/* While the latest token is only in this process, nobody else may use the spent one. */
static void unlock_if_idle(struct login *login)
{
    if (!login->refreshes.turn && !login->is_unsaved)
        flock(login->turn_file, LOCK_UN);
}

static bool has_life_left(const struct login *login)
{
    return !login->tokens.expires || login->tokens.expires > (uint64_t)time(NULL) + LIFE_LEFT_MIN_S;
}

static bool take_from_allowance(struct refresh_queue *queue)
{
    uint64_t now = clock_ms();

    if (queue->paid_until_ms > now + (BURST - 1) * (uint64_t)INTERVAL_MS)
        return false;
    queue->paid_until_ms = (queue->paid_until_ms > now ? queue->paid_until_ms : now) + INTERVAL_MS;
    return true;
}

/* Answers one request, while this process holds the lock. */
static void decide(struct login *login, const struct refresh_waiter *waiter)
{
    struct sha256 first_client_id = sha256_of(span_of(login->tokens.details[DETAIL_CLIENT_ID]));
    struct error err;

    if (!login_serves_or_refuse(login, waiter->id))
        return;
    if (!login->tokens.values[TOKEN_REFRESH]) {
        login_refuse(login, waiter->id, REASON_LOGIN_MISSING, NULL);
    } else if (!span_equal(sha256_span(&waiter->client_id), sha256_span(&first_client_id))) {
        /* A service may take that for a theft, and end the login. */
        login_refuse(login, waiter->id, REASON_LOGIN_OTHER_CLIENT, NULL);
    } else if (login->is_news && has_life_left(login)) {
        login_answer_with_tokens(login, waiter->id);
    } else if (!take_from_allowance(&login->refreshes)) {
        login_refuse(login, waiter->id, REASON_LOGIN_BUSY, "this sandbox refreshes it too often");
    } else if (login->state == LOGIN_SHARED &&
               result_failed(login_reserve(login->spec.name, &err))) {
        login_notice(login, err.text);
        login_refuse(login, waiter->id, REASON_LOGIN_BUSY,
                     "the host could not store its new tokens");
    } else {
        login->refreshes.turn = waiter->id;
        wake_after(login, TURN_MAX_MS);
        login_answer(login, waiter->id);
    }
}

/* An event loop cannot block on a lock, so a timer retries it. */
static void serve_waiters(struct login *login)
{
    struct refresh_queue *queue = &login->refreshes;

    while (queue->count && !queue->turn) {
        struct refresh_waiter waiter = queue->waiters[0];
        bool may_go =
            clock_ms() >= queue->paused_until_ms && flock(login->turn_file, LOCK_EX | LOCK_NB) == 0;

        if (!may_go && clock_ms() < waiter.deadline_ms) {
            wake_after(login, RETRY_MS);
            return;
        }
        remove_waiter(queue, 0);
        login_follow_store(login);
        if (may_go)
            decide(login, &waiter);
        else
            login_refuse(login, waiter.id, REASON_LOGIN_BUSY, "another sandbox keeps its lock");
        unlock_if_idle(login);
    }
}

static void end_turn(struct login *login)
{
    login->refreshes.turn = 0;
    login->refreshes.paused_until_ms = clock_ms() + PAUSE_AFTER_TURN_MS;
    unlock_if_idle(login);
    wake_after(login, PAUSE_AFTER_TURN_MS);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct login *login = context;

    (void)fd, (void)what;
    if (login->refreshes.turn)
        refresh_end(login, login->refreshes.turn, REFRESH_UNKNOWN);
    else
        serve_waiters(login);
}

void refresh_begin(struct login *login, uint32_t id, const char *client_id)
{
    struct refresh_queue *queue = &login->refreshes;

    if (queue->count == REFRESH_WAITERS_MAX) {
        login_refuse(login, id, REASON_LOGIN_BUSY, "too many requests wait for it");
        return;
    }
    queue->waiters[queue->count++] =
        (struct refresh_waiter){.id = id,
                                .deadline_ms = clock_ms() + WAIT_MAX_MS,
                                .client_id = sha256_of(span_of(client_id))};
    serve_waiters(login);
}

/* What a reply leaves out stays as it was. So do the account and the login's identity. */
static struct login_tokens merge(const struct login_tokens *old, const struct login_tokens *fresh)
{
    struct login_tokens merged = *old;

    for (enum token_kind kind = 0; kind < TOKEN_KIND_COUNT; kind++) {
        if (!fresh->values[kind])
            continue;
        merged.values[kind] = fresh->values[kind];
        if (kind != TOKEN_REFRESH)
            merged.placeholders[kind] = fresh->placeholders[kind];
    }
    if (fresh->details[DETAIL_SCOPE])
        merged.details[DETAIL_SCOPE] = fresh->details[DETAIL_SCOPE];
    merged.obtained = fresh->obtained;
    merged.expires = fresh->expires;
    return merged;
}

struct result refresh_save(struct login *login, struct error *err)
{
    if (login->is_unsaved)
        TRY(login_save(login->spec.name, &login->tokens, LOGIN_IS_REFRESHED, err));
    login->is_unsaved = false;
    unlock_if_idle(login);
    return RESULT_OK;
}

static void keep_refreshed(struct login *login, const struct login_tokens *fresh)
{
    struct login_tokens merged = merge(&login->tokens, fresh);
    struct error err;

    /* The disk comes first, so that nothing else can fail before the new token is safe. */
    login->is_unsaved =
        login->state == LOGIN_SHARED &&
        result_failed(login_save(login->spec.name, &merged, LOGIN_IS_REFRESHED, &err));
    if (login->is_unsaved) {
        error_set(&err, "%s; keep this sandbox running until that is mended", err.text);
        login_notice(login, err.text);
    }
    if (result_failed(
            login_adopt(login, &merged, login->state, reason_of(REASON_LOGIN_REFRESHED), &err)))
        login_fail(login, &err);
}

void refresh_complete(struct login *login, uint32_t id, const struct login_tokens *fresh)
{
    if (id != login->refreshes.turn) {
        login_refuse(login, id, REASON_LOGIN_BUSY, "the refresh took too long");
        return;
    }
    login_follow_store(login);
    if (login_serves_or_refuse(login, id)) {
        keep_refreshed(login, fresh);
        login_answer_with_tokens(login, id);
    }
    end_turn(login);
}

void refresh_end(struct login *login, uint32_t id, enum refresh_outcome outcome)
{
    struct refresh_queue *queue = &login->refreshes;
    struct reason trouble = reason_with(outcome == REFRESH_REFUSED ? REASON_LOGIN_REFRESH_REFUSED
                                                                   : REASON_LOGIN_REPLY_LOST,
                                        login->spec.name);

    for (size_t i = queue->count; i-- > 0;)
        if (queue->waiters[i].id == id)
            remove_waiter(queue, i);
    if (id != queue->turn)
        return;
    /* Agents try again and again after a refusal, and the user is told once. */
    if (outcome != REFRESH_UNSPENT && !queue->was_refused) {
        login_record(login, trouble);
        login_notice(login, reason_text(trouble).text);
    }
    queue->was_refused |= outcome == REFRESH_REFUSED;
    end_turn(login);
}

void refresh_end_all(struct login *login)
{
    login->refreshes.count = 0;
    if (login->refreshes.turn)
        refresh_end(login, login->refreshes.turn, REFRESH_UNKNOWN);
}
