#include "tls-mitm/transport/budget.h"

#include <sys/mman.h>

#include "base/clock.h"

enum {
    FINDING_INTERVAL_MS = 60 * 1000,
    HELD_TOKENS_RETRY_S = 5,
};

enum limit_kind {
    LIMIT_UPLOAD,
    LIMIT_REQUESTS,
    LIMIT_CONNECTIONS,
    LIMIT_TOKENS,
    LIMIT_KINDS
};

struct tally {
    uint64_t key;
    uint64_t uploaded;
    uint64_t tokens_spent;
    uint64_t tokens_held;
    uint64_t period_ends_ms;
    uint32_t requests;
    uint32_t connections;
    uint64_t quiet_until_ms[LIMIT_KINDS];
};

struct ledger {
    uint64_t count;
    struct tally tallies[];
};

enum {
    TALLIES_MAX = (GATE_BUDGETS_SIZE - sizeof(struct ledger)) / sizeof(struct tally)
};

static struct span key_of(const uint64_t *key)
{
    return span_bytes(key, sizeof *key);
}

/* The mapping is shared, so that the next gate goes on from this gate's counts. */
static struct ledger *map_ledger(int fd)
{
    return mmap(NULL, GATE_BUDGETS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

struct result budgets_open(struct budgets *budgets, int fd, struct uplink *uplink,
                           struct error *err)
{
    struct ledger *ledger = map_ledger(fd);

    if (ledger == MAP_FAILED)
        return error_errno(err, "cannot map the counts of the limits");
    budgets->ledger = ledger;
    budgets->uplink = uplink;
    for (size_t i = 0; i < ledger->count && i < TALLIES_MAX; i++) {
        struct tally *tally = &ledger->tallies[i];

        tally->connections = 0;                    /* they ended with the gate before */
        tally->tokens_spent += tally->tokens_held; /* so did its calls, with no report */
        tally->tokens_held = 0;
        if (result_failed(table_put(&budgets->by_key, key_of(&tally->key), tally)))
            return error_no_memory(err);
    }
    return RESULT_OK;
}

/* FNV-1a. The user writes the rules, so nobody is after a collision. */
static uint64_t hash(uint64_t state, struct span bytes)
{
    for (size_t i = 0; i < bytes.len; i++)
        state = (state ^ (uint8_t)bytes.data[i]) * 0x100000001b3;
    return state;
}

static struct tally *tally_for(struct budgets *budgets, const char *rule)
{
    uint64_t key = hash(0xcbf29ce484222325, span_of(rule));
    struct tally *tally = table_get(&budgets->by_key, key_of(&key));
    struct ledger *ledger = budgets->ledger;

    if (tally || ledger->count >= TALLIES_MAX)
        return tally;
    tally = &ledger->tallies[ledger->count];
    *tally = (struct tally){.key = key};
    if (result_failed(table_put(&budgets->by_key, key_of(&key), tally)))
        return NULL;
    ledger->count++;
    return tally;
}

struct result budget_for(struct budgets *budgets, const struct policy *policy,
                         const struct rule *rule, struct budget *budget)
{
    const struct limits *own = rule ? rule_limits(rule) : NULL;
    struct account *whole = &budget->accounts[0];

    *budget = (struct budget){budgets, {{tally_for(budgets, NULL), *policy_limits(policy)}}};
    if (whole->limits.connections > budgets->connections_max)
        whole->limits.connections = budgets->connections_max;
    if (!own || !(own->upload || own->requests || own->connections || own->tokens))
        return result_from(whole->tally);
    budget->accounts[1] =
        (struct account){tally_for(budgets, rule_text(rule)), *own, rule_text(rule)};
    return result_from(whole->tally && budget->accounts[1].tally);
}

#define ACCOUNTS_FOREACH(account, budget)              \
    for (struct account *account = (budget)->accounts; \
         account < (budget)->accounts + COUNT_OF((budget)->accounts) && account->tally; account++)

static struct overdraft refuse(struct budget *budget, struct account *account,
                               struct spender spender, enum limit_kind kind)
{
    static const struct {
        enum finding_kind finding;
        enum reason_code reason;
    } texts[] = {
        [LIMIT_UPLOAD] = {.finding = FINDING_LIMIT_UPLOAD, .reason = REASON_LIMIT_UPLOAD},
        [LIMIT_REQUESTS] = {.finding = FINDING_LIMIT_REQUESTS, .reason = REASON_LIMIT_REQUESTS},
        [LIMIT_CONNECTIONS] = {.finding = FINDING_LIMIT_CONNECTIONS,
                               .reason = REASON_LIMIT_CONNECTIONS},
        [LIMIT_TOKENS] = {.finding = FINDING_LIMIT_TOKENS, .reason = REASON_LIMIT_TOKENS},
    };
    uint64_t now = clock_ms();

    if (now >= account->tally->quiet_until_ms[kind]) {
        struct audit_event event = event_about(EVENT_FINDING, spender.destination);

        event.conn = spender.conn;
        event.finding = texts[kind].finding;
        event.severity = SEVERITY_MEDIUM;
        event.reason = reason_of(texts[kind].reason);
        event.rule = account->rule;
        uplink_record(budget->budgets->uplink, &event);
        account->tally->quiet_until_ms[kind] = now + FINDING_INTERVAL_MS;
    }
    return (struct overdraft){
        texts[kind].reason, account->rule,
        kind == LIMIT_REQUESTS ? (unsigned)((account->tally->period_ends_ms - now) / 1000 + 1) : 0};
}

struct overdraft budget_check_upload(struct budget *budget, struct spender spender, uint64_t bytes)
{
    ACCOUNTS_FOREACH (account, budget)
        if (account->limits.upload && account->tally->uploaded + bytes > account->limits.upload)
            return refuse(budget, account, spender, LIMIT_UPLOAD);
    return (struct overdraft){0};
}

struct overdraft budget_take_upload(struct budget *budget, struct spender spender, uint64_t bytes)
{
    struct overdraft overdraft = budget_check_upload(budget, spender, bytes);

    ACCOUNTS_FOREACH (account, budget)
        account->tally->uploaded += overdraft.reason ? 0 : bytes;
    return overdraft;
}

struct overdraft budget_take_request(struct budget *budget, struct spender spender)
{
    ACCOUNTS_FOREACH (account, budget) {
        struct tally *tally = account->tally;

        if (!account->limits.requests)
            continue;
        if (clock_ms() >= tally->period_ends_ms) {
            tally->period_ends_ms = clock_ms() + account->limits.requests_period_s * 1000ULL;
            tally->requests = 0;
        }
        if (tally->requests >= account->limits.requests)
            return refuse(budget, account, spender, LIMIT_REQUESTS);
    }
    ACCOUNTS_FOREACH (account, budget)
        account->tally->requests++;
    return (struct overdraft){0};
}

struct overdraft budget_take_connection(struct budget *budget, struct spender spender)
{
    ACCOUNTS_FOREACH (account, budget)
        if (account->limits.connections &&
            account->tally->connections >= account->limits.connections)
            return refuse(budget, account, spender, LIMIT_CONNECTIONS);
    budget_adjust_connections(budget, 1);
    return (struct overdraft){0};
}

void budget_adjust_connections(struct budget *budget, int change)
{
    ACCOUNTS_FOREACH (account, budget)
        account->tally->connections += (uint32_t)change;
}

bool budget_limits_tokens(const struct budget *budget)
{
    return budget->accounts[0].limits.tokens || budget->accounts[1].limits.tokens;
}

struct overdraft budget_check_tokens(struct budget *budget, struct spender spender)
{
    ACCOUNTS_FOREACH (account, budget) {
        const struct tally *tally = account->tally;
        uint32_t limit = account->limits.tokens;

        if (!limit || tally->tokens_spent + tally->tokens_held < limit)
            continue;

        struct overdraft overdraft = refuse(budget, account, spender, LIMIT_TOKENS);

        if (tally->tokens_spent < limit) {
            overdraft.reason = REASON_TOKENS_RESERVED;
            overdraft.retry_after_s = HELD_TOKENS_RETRY_S;
        }
        return overdraft;
    }
    return (struct overdraft){0};
}

struct token_hold budget_hold_tokens(const struct budget *budget)
{
    return (struct token_hold){{budget->accounts[0].tally, budget->accounts[1].tally}};
}

void token_hold_resize(struct token_hold *hold, uint64_t tokens)
{
    for (size_t i = 0; i < COUNT_OF(hold->tallies) && hold->tallies[i]; i++)
        hold->tallies[i]->tokens_held += tokens - hold->tokens;
    hold->tokens = tokens;
}

void token_hold_settle(struct token_hold *hold, uint64_t tokens)
{
    for (size_t i = 0; i < COUNT_OF(hold->tallies) && hold->tallies[i]; i++)
        hold->tallies[i]->tokens_spent += tokens;
    token_hold_resize(hold, 0);
}
