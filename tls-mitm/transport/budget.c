/* Keeps the counters for the limits in a ledger of shared memory, and checks usage against them. */
#include "tls-mitm/transport/budget.h"

#include <sys/mman.h>

#include "base/clock.h"

enum {
    FINDING_INTERVAL_MS = 60 * 1000,
    RESERVED_TOKENS_RETRY_S = 5,
};

enum limit_kind {
    LIMIT_UPLOAD,
    LIMIT_REQUESTS,
    LIMIT_CONNECTIONS,
    LIMIT_TOKENS,
    LIMIT_KINDS
};

struct budget_counters {
    uint64_t key;
    uint64_t uploaded;
    uint64_t tokens_spent;
    uint64_t tokens_reserved;
    uint64_t period_ends_ms;
    uint32_t requests;
    uint32_t connections;
    uint64_t quiet_until_ms[LIMIT_KINDS];
};

struct budget_ledger {
    uint64_t count;
    struct budget_counters counters[];
};

enum {
    COUNTERS_MAX =
        (GATE_BUDGETS_SIZE - sizeof(struct budget_ledger)) / sizeof(struct budget_counters)
};

static struct span key_of(const uint64_t *key)
{
    return span_bytes(key, sizeof *key);
}

/* The mapping is shared, so that the next gate goes on from this gate's counts. */
static struct budget_ledger *map_ledger(int fd)
{
    return mmap(NULL, GATE_BUDGETS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

struct result budgets_open(struct budgets *budgets, int fd, struct uplink *uplink,
                           struct error *err)
{
    struct budget_ledger *ledger = map_ledger(fd);

    if (ledger == MAP_FAILED)
        return error_errno(err, "cannot map the counts of the limits");
    budgets->ledger = ledger;
    budgets->uplink = uplink;
    for (size_t i = 0; i < ledger->count && i < COUNTERS_MAX; i++) {
        struct budget_counters *counters = &ledger->counters[i];

        /* Connections and calls ended with the previous gate. No call reported its usage, so each
         * is charged its reservation. */
        counters->connections = 0;
        counters->tokens_spent += counters->tokens_reserved;
        counters->tokens_reserved = 0;
        if (result_failed(table_put(&budgets->by_key, key_of(&counters->key), counters)))
            return error_no_memory(err);
    }
    return RESULT_OK;
}

/* FNV-1a. Only the user writes rules, so no attacker can choose keys that collide. */
static uint64_t hash(uint64_t state, struct span bytes)
{
    for (size_t i = 0; i < bytes.len; i++)
        state = (state ^ (uint8_t)bytes.data[i]) * 0x100000001b3;
    return state;
}

static struct budget_counters *counters_for(struct budgets *budgets, const char *rule)
{
    uint64_t key = hash(0xcbf29ce484222325, span_of(rule));
    struct budget_counters *counters = table_get(&budgets->by_key, key_of(&key));
    struct budget_ledger *ledger = budgets->ledger;

    if (counters || ledger->count >= COUNTERS_MAX)
        return counters;
    counters = &ledger->counters[ledger->count];
    *counters = (struct budget_counters){.key = key};
    if (result_failed(table_put(&budgets->by_key, key_of(&key), counters)))
        return NULL;
    ledger->count++;
    return counters;
}

struct result budget_for(struct budgets *budgets, const struct policy *policy,
                         const struct rule *rule, struct budget *budget)
{
    const struct limits *own = rule ? rule_limits(rule) : NULL;
    struct budget_account *whole = &budget->accounts[0];

    *budget = (struct budget){
        .budgets = budgets,
        .accounts = {{.counters = counters_for(budgets, NULL), .limits = *policy_limits(policy)}}};
    if (whole->limits.connections > budgets->connections_max)
        whole->limits.connections = budgets->connections_max;
    if (!own || !(own->upload || own->requests || own->connections || own->tokens))
        return result_from(whole->counters);
    budget->accounts[1] =
        (struct budget_account){.counters = counters_for(budgets, rule_text(rule)),
                                .limits = *own,
                                .rule = rule_text(rule)};
    return result_from(whole->counters && budget->accounts[1].counters);
}

#define ACCOUNTS_FOREACH(account, budget)                                                  \
    for (struct budget_account *account = (budget)->accounts;                              \
         account < (budget)->accounts + COUNT_OF((budget)->accounts) && account->counters; \
         account++)

static struct limit_refusal refuse(struct budget *budget, struct budget_account *account,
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

    if (now >= account->counters->quiet_until_ms[kind]) {
        struct audit_event event = event_about(EVENT_FINDING, spender.destination);

        event.conn = spender.conn;
        event.finding = texts[kind].finding;
        event.severity = SEVERITY_MEDIUM;
        event.reason = reason_of(texts[kind].reason);
        event.rule = account->rule;
        uplink_record(budget->budgets->uplink, &event);
        account->counters->quiet_until_ms[kind] = now + FINDING_INTERVAL_MS;
    }
    return (struct limit_refusal){
        .reason = texts[kind].reason,
        .rule = account->rule,
        .retry_after_s = kind == LIMIT_REQUESTS
                             ? (unsigned)((account->counters->period_ends_ms - now) / 1000 + 1)
                             : 0};
}

struct limit_refusal budget_check_upload(struct budget *budget, struct spender spender,
                                         uint64_t bytes)
{
    ACCOUNTS_FOREACH (account, budget)
        if (account->limits.upload && account->counters->uploaded + bytes > account->limits.upload)
            return refuse(budget, account, spender, LIMIT_UPLOAD);
    return (struct limit_refusal){0};
}

struct limit_refusal budget_take_upload(struct budget *budget, struct spender spender,
                                        uint64_t bytes)
{
    struct limit_refusal refusal = budget_check_upload(budget, spender, bytes);

    ACCOUNTS_FOREACH (account, budget)
        account->counters->uploaded += refusal.reason ? 0 : bytes;
    return refusal;
}

struct limit_refusal budget_take_request(struct budget *budget, struct spender spender)
{
    ACCOUNTS_FOREACH (account, budget) {
        struct budget_counters *counters = account->counters;

        if (!account->limits.requests)
            continue;
        if (clock_ms() >= counters->period_ends_ms) {
            counters->period_ends_ms = clock_ms() + account->limits.requests_period_s * 1000ULL;
            counters->requests = 0;
        }
        if (counters->requests >= account->limits.requests)
            return refuse(budget, account, spender, LIMIT_REQUESTS);
    }
    ACCOUNTS_FOREACH (account, budget)
        account->counters->requests++;
    return (struct limit_refusal){0};
}

struct limit_refusal budget_take_connection(struct budget *budget, struct spender spender)
{
    ACCOUNTS_FOREACH (account, budget)
        if (account->limits.connections &&
            account->counters->connections >= account->limits.connections)
            return refuse(budget, account, spender, LIMIT_CONNECTIONS);
    budget_adjust_connections(budget, 1);
    return (struct limit_refusal){0};
}

void budget_adjust_connections(struct budget *budget, int change)
{
    ACCOUNTS_FOREACH (account, budget)
        account->counters->connections += (uint32_t)change;
}

bool budget_limits_tokens(const struct budget *budget)
{
    return budget->accounts[0].limits.tokens || budget->accounts[1].limits.tokens;
}

struct limit_refusal budget_check_tokens(struct budget *budget, struct spender spender)
{
    ACCOUNTS_FOREACH (account, budget) {
        const struct budget_counters *counters = account->counters;
        uint32_t limit = account->limits.tokens;

        if (!limit || counters->tokens_spent + counters->tokens_reserved < limit)
            continue;

        struct limit_refusal refusal = refuse(budget, account, spender, LIMIT_TOKENS);

        if (counters->tokens_spent < limit) {
            refusal.reason = REASON_TOKENS_RESERVED;
            refusal.retry_after_s = RESERVED_TOKENS_RETRY_S;
        }
        return refusal;
    }
    return (struct limit_refusal){0};
}

struct token_reservation budget_reserve_tokens(const struct budget *budget)
{
    return (struct token_reservation){
        .counters = {budget->accounts[0].counters, budget->accounts[1].counters}};
}

void token_reservation_resize(struct token_reservation *reservation, uint64_t tokens)
{
    for (size_t i = 0; i < COUNT_OF(reservation->counters) && reservation->counters[i]; i++)
        reservation->counters[i]->tokens_reserved += tokens - reservation->tokens;
    reservation->tokens = tokens;
}

void token_reservation_settle(struct token_reservation *reservation, uint64_t tokens)
{
    for (size_t i = 0; i < COUNT_OF(reservation->counters) && reservation->counters[i]; i++)
        reservation->counters[i]->tokens_spent += tokens;
    token_reservation_resize(reservation, 0);
}
