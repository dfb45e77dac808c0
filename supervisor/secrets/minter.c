/* A minter keeps one secret supplied with values from its vault entry: a command or a token
 * service. */
#include <signal.h>

#include "base/clock.h"
#include "supervisor/secrets/store_private.h"
#include "vault/sources/source.h"

#define UNREVOKED "a token of the secret '%s' could not be revoked, and works until it expires"

enum {
    /* A token is replaced a tenth of its life early, but no earlier than this. */
    REFRESH_EARLY_MAX_MS = 5 * 60 * 1000,
    /* The pause before a failed source is asked again. It is longer if the old value still
     * works. */
    PAUSE_MS = 1000,
    PAUSE_WHILE_VALID_MS = 30 * 1000,
    REVOCATION_TIMEOUT_S = 5,
    TURN_RETRY_MS = 20,
    WAITERS_MAX = 1 << 20,
};

/* A token to revoke at the end. Unlike a lease's values, none of these is the user's own. */
struct minted {
    struct minted *next;
    struct secret *token;
    uint64_t valid_until_ms;
};

struct minter {
    LIST_ENTRY(minter) link;
    struct secret_store *store;
    const struct secret_spec *spec;
    struct token_issuer issuer;
    const char **env; /* for a command */
    struct capture command;
    struct fetch fetch;
    bool is_busy;
    uint64_t turn_deadline_ms;
    uint64_t asked_ms;
    uint64_t valid_until_ms;        /* of the latest value; UINT64_MAX if unknown */
    struct minted *minted;          /* the latest first */
    struct event *lock_retry_timer; /* while another process has locked the refresh token's file */
    uint64_t paused_until_ms;
    struct error failure;  /* of the latest try; its text is empty after a success */
    struct buffer waiters; /* the ids of their requests */
};

static struct lease *lease_of(const struct minter *minter)
{
    return leases_find(&minter->store->leases, minter->spec->name);
}

static void answer_waiters(struct minter *minter)
{
    const struct secret_store_setup *setup = &minter->store->setup;
    bool is_valid = !minter->failure.text[0] || clock_ms() < minter->valid_until_ms;

    for (struct cursor ids = cursor_over(buffer_span(&minter->waiters)); ids.rest.len;)
        setup->hooks->refreshed(setup->context, cursor_u32(&ids),
                                is_valid ? "" : minter->failure.text);
    buffer_free(&minter->waiters);
}

static void conclude(struct minter *minter, struct reason how)
{
    refresh_token_end_turn(&minter->issuer.refresh_token);
    minter->is_busy = false;
    if (lease_of(minter)) /* a secret whose first value failed has no lease */
        store_report(minter->store, lease_of(minter), how);
    answer_waiters(minter);
}

static void fail(struct minter *minter, const char *what, struct span detail)
{
    struct lease *lease = lease_of(minter);
    uint64_t now = clock_ms();
    uint64_t retry = now + PAUSE_WHILE_VALID_MS;

    error_usage(&minter->failure, "secret '%s' from the vault entry '%s': %s%.*s",
                minter->spec->name, minter->issuer.entry->name, what, SPAN_FORMAT(detail));
    minter->paused_until_ms = now + PAUSE_MS;
    if (lease && lease->due_ms)
        lease->due_ms = retry < minter->valid_until_ms ? retry : minter->valid_until_ms;
    conclude(minter, reason_with(REASON_REFRESH_FAILED, minter->failure.text));
}

static void succeed(struct minter *minter, struct span value, uint64_t lifetime_s)
{
    struct lease *lease = lease_of(minter);
    uint64_t lifetime_ms = lifetime_s * 1000;
    uint64_t early_ms =
        lifetime_ms / 10 < REFRESH_EARLY_MAX_MS ? lifetime_ms / 10 : REFRESH_EARLY_MAX_MS;
    uint64_t refresh_ms = minter->issuer.entry->refresh_s * 1000ULL;
    struct error err;

    /* `secret set` has given it a value of the user's in the meantime. */
    if (lease && !lease->due_ms) {
        conclude(minter, reason_of(REASON_SECRET_KEPT));
        return;
    }
    if (result_failed(source_clean_line(&value, "its answer", &err)) ||
        result_failed(source_lease(minter->spec, value, &minter->store->leases, &lease, &err))) {
        fail(minter, "", span_of(err.text));
        return;
    }
    minter->valid_until_ms = lifetime_s ? minter->asked_ms + lifetime_ms : UINT64_MAX;
    lease->due_ms = refresh_ms ? clock_ms() + refresh_ms : 0;
    if (lifetime_s && (!refresh_ms || minter->valid_until_ms - early_ms < lease->due_ms))
        lease->due_ms = minter->valid_until_ms - early_ms;
    minter->failure.text[0] = '\0';
    conclude(minter, reason_of(REASON_SECRET_REFRESHED));
}

static void on_command_done(const char *fault, struct span output, void *context)
{
    CLEANUP(buffer_free) struct buffer detail = {0};

    if (!fault) {
        succeed(context, output, 0);
        return;
    }
    buffer_printf(&detail, "%s; run it by hand to see why", fault);
    fail(context, "its command ", buffer_span(&detail));
}

static void minted_free(struct minted *minted)
{
    secret_free(minted->token);
    free(minted);
}
DEFINE_OWNED(struct minted, minted_free)

/* Each is kept until it expires, however often `refresh` replaces it. */
static void note_minted(struct minter *minter, const struct token *token)
{
    for (struct minted **at = &minter->minted; *at;) {
        struct minted *old = *at;

        if (clock_ms() < old->valid_until_ms) {
            at = &old->next;
        } else {
            *at = old->next;
            minted_free(old);
        }
    }

    struct minted *minted = calloc(1, sizeof *minted);

    if (!minted || !(minted->token = secret_new(buffer_span(&token->value)))) {
        free(minted);
        notice(UNREVOKED, minter->spec->name);
        return;
    }
    minted->valid_until_ms =
        token->lifetime_s ? minter->asked_ms + token->lifetime_s * 1000 : UINT64_MAX;
    minted->next = minter->minted;
    minter->minted = minted;
}

static void on_fetched(unsigned status, struct span body, void *context)
{
    struct minter *minter = context;
    struct token token = {0};
    struct error err;

    if (status == 0)
        fail(minter, "its service cannot be asked: ", body);
    else if (result_failed(issuer_read_reply(&minter->issuer, status, body, &token, &err)))
        fail(minter, "", span_of(err.text));
    else
        succeed(minter, buffer_span(&token.value), token.lifetime_s);
    if (token.value.len && !minter->failure.text[0] && minter->issuer.entry->revocation_url)
        note_minted(minter, &token);
    buffer_free(&token.value);
}

static void ask_source(struct minter *minter)
{
    const struct vault_entry *entry = minter->issuer.entry;
    struct error err;

    minter->asked_ms = clock_ms();
    minter->command = (struct capture){.loop = minter->store->fetch_client.loop,
                                       .timeout_s = entry->timeout_s,
                                       .done = on_command_done,
                                       .context = minter};
    minter->fetch = (struct fetch){.client = &minter->store->fetch_client,
                                   .timeout_s = entry->timeout_s,
                                   .done = on_fetched,
                                   .context = minter};
    if (result_failed(entry->kind == VAULT_COMMAND
                          ? capture_command(&minter->command, entry->command, minter->env, &err)
                          : issuer_ask(&minter->issuer, &minter->fetch.request, &err))) {
        fetch_stop(&minter->fetch);
        fail(minter, "", span_of(err.text));
    } else if (entry->kind != VAULT_COMMAND) {
        fetch_start(&minter->fetch);
    }
}

/* An event loop cannot block on a lock, so a timer retries it. */
static void lock_and_ask_source(evutil_socket_t fd, short what, void *context)
{
    struct minter *minter = context;
    const struct vault_entry *entry = minter->issuer.entry;
    bool must_wait;
    struct error err;

    (void)fd, (void)what;
    if (result_failed(refresh_token_take_turn(&minter->issuer.refresh_token, &must_wait, &err)))
        fail(minter, "", span_of(err.text));
    else if (!must_wait)
        ask_source(minter);
    else if (clock_ms() >= minter->turn_deadline_ms ||
             event_add(minter->lock_retry_timer,
                       &(struct timeval){.tv_sec = 0, .tv_usec = TURN_RETRY_MS * 1000L}) < 0)
        fail(minter, "another process keeps the lock on ", span_of(entry->refresh_token.location));
}

static void mint(struct minter *minter)
{
    minter->is_busy = true;
    minter->turn_deadline_ms = clock_ms() + minter->issuer.entry->timeout_s * 1000ULL;
    lock_and_ask_source(-1, 0, minter);
}

/* Runs the loop before or after the run, when a signal would end the supervisor at once. Signals
 * must wait while a refresh token is being exchanged, or the new token would be lost. */
static void run_until_idle(struct minter *minter)
{
    sigset_t endings;

    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    while (minter->is_busy && !minter->issuer.refresh_token.has_turn)
        event_base_loop(minter->store->fetch_client.loop, EVLOOP_ONCE);

    sigset_t before;

    sigprocmask(SIG_BLOCK, &endings, &before);
    while (minter->is_busy)
        event_base_loop(minter->store->fetch_client.loop, EVLOOP_ONCE);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

/* This process's environment, without the variables that other secrets come from. */
static const char **environment_for_commands(struct secret_store *store)
{
    const char **withheld = NULL;
    const char **env = NULL;

    TEXTS_FOREACH (name, store->places[SECRET_FROM_ENV])
        texts_add(&store->arena, &withheld, name);
    /* Under the daemon, these variables also hold what is granted to other tenants. */
    for (const struct tenant *tenant = store->setup.config->tenants; tenant; tenant = tenant->next)
        TEXTS_FOREACH (name, tenant->ceiling.secrets)
            texts_add(&store->arena, &withheld, name);
    TEXTS_FOREACH (variable, environ)
        if (!texts_contain(withheld, span_bytes(variable, strcspn(variable, "="))))
            texts_add(&store->arena, &env, variable);
    return env;
}

struct result secret_store_mint_all(struct secret_store *store, struct event_base *loop, int roots,
                                    struct error *err)
{
    const struct sandbox *sandbox = store->setup.sandbox;
    const struct host_config *config = store->setup.config;

    store->fetch_client =
        (struct fetch_client){.loop = loop,
                              .config = config,
                              .resolver = names_new(loop, &config->upstream, resolver_files_stat),
                              .roots = roots};
    if (!store->fetch_client.resolver)
        return error_no_memory(err);
    /* One after the other, since a command may ask its user to unlock something. */
    for (size_t i = 0; i < sandbox->secret_count; i++) {
        const struct secret_spec *spec = &sandbox->secrets[i];

        if (spec->from.source != SECRET_FROM_VAULT)
            continue;

        struct minter *minter = calloc(1, sizeof *minter);

        if (!minter)
            return error_no_memory(err);
        *minter =
            (struct minter){.store = store, .spec = spec, .env = environment_for_commands(store)};
        LIST_INSERT_HEAD(&store->minters, minter, link);
        TRY(issuer_open(&minter->issuer, host_config_vault_entry(config, spec->from.location),
                        spec->name, err));
        if (!(minter->lock_retry_timer = evtimer_new(loop, lock_and_ask_source, minter)))
            return error_no_memory(err);
        mint(minter);
        run_until_idle(minter);
        if (minter->failure.text[0]) {
            *err = minter->failure;
            return RESULT_FAILED;
        }
    }
    return RESULT_OK;
}

struct result secret_store_refresh(struct secret_store *store, const char *name, uint32_t request)
{
    struct minter *minter = LIST_FIRST(&store->minters);

    while (minter && strcmp(minter->spec->name, name) != 0)
        minter = LIST_NEXT(minter, link);
    if (!minter || minter->waiters.len > WAITERS_MAX)
        return RESULT_FAILED;
    buffer_add_number(&minter->waiters, request, sizeof request);
    if (minter->is_busy)
        return RESULT_OK;
    if (lease_is_due(lease_of(minter)) && !lease_lapse(lease_of(minter)) &&
        clock_ms() >= minter->paused_until_ms)
        mint(minter);
    else
        answer_waiters(minter);
    return RESULT_OK;
}

void secret_store_cancel_refreshes(struct secret_store *store)
{
    struct minter *minter;

    LIST_FOREACH (minter, &store->minters, link)
        buffer_free(&minter->waiters);
}

static void on_revoked(unsigned status, struct span body, void *context)
{
    struct minter *minter = context;

    (void)body;
    minter->is_busy = false;
    if (status / 100 != 2)
        notice(UNREVOKED, minter->spec->name);
    else
        store_report(minter->store, lease_of(minter), reason_of(REASON_SECRET_REVOKED_AT_SERVICE));
}

static void revoke_tokens(struct minter *minter)
{
    while (minter->minted) {
        OWNED(minted_free) struct minted *minted = minter->minted;

        minter->minted = minted->next;
        if (clock_ms() >= minted->valid_until_ms)
            continue;
        minter->is_busy = true;
        minter->fetch = (struct fetch){.client = &minter->store->fetch_client,
                                       .timeout_s = REVOCATION_TIMEOUT_S,
                                       .done = on_revoked,
                                       .context = minter};
        issuer_revoke(&minter->issuer, secret_bytes(minted->token), &minter->fetch.request);
        fetch_start(&minter->fetch);
        run_until_idle(minter);
    }
}

struct result secret_store_finish(struct secret_store *store, struct error *err)
{
    bool all_kept = true;

    for (struct minter *minter; (minter = LIST_FIRST(&store->minters));) {
        capture_stop(&minter->command);
        if (minter->lock_retry_timer) {
            minter->is_busy &= !evtimer_pending(minter->lock_retry_timer, NULL);
            event_free(minter->lock_retry_timer);
        }
        /* Wait for a request in progress, because its token must be revoked, and a new refresh
         * token saved. */
        if (minter->issuer.entry->kind != VAULT_COMMAND)
            run_until_idle(minter);
        all_kept &= !result_failed(refresh_token_keep(&minter->issuer.refresh_token, err));
        revoke_tokens(minter);
        LIST_REMOVE(minter, link);
        issuer_free(&minter->issuer);
        buffer_free(&minter->waiters);
        free(minter);
    }
    names_free(MOVE(store->fetch_client.resolver));
    return result_from(all_kept);
}
