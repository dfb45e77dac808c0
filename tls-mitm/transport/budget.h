/* Counts usage against `limits`: those of the whole sandbox, and those of single rules. The
 * counters lie in memory that outlives the gate, so neither a reload nor a new gate resets them. */
#pragma once

#include "ipc/uplink.h"

struct budgets {
    struct budget_ledger *ledger;
    struct table by_key;
    struct uplink *uplink;
    uint32_t connections_max; /* what the gate's limit on open files allows */
};

struct budget_account {
    struct budget_counters *counters; /* NULL where no limit applies */
    struct limits limits;
    const char *rule;
};

/* The limits that apply to one connection or request: first the sandbox's, then its rule's. A
 * budget is valid until the policy is replaced. */
struct budget {
    struct budgets *budgets;
    struct budget_account accounts[2];
};

/* Identifies the connection in the `finding` record of a refusal. */
struct spender {
    const struct destination *destination;
    uint64_t conn;
};

struct limit_refusal {
    enum reason_code reason; /* REASON_NONE if the limits allow it */
    const char *rule;        /* NULL for a limit of the whole sandbox */
    unsigned retry_after_s;
};

/* Tokens that are reserved for a running call to a model. A reservation stays valid when the policy
 * is replaced. It starts zeroed. */
struct token_reservation {
    struct budget_counters *counters[2];
    uint64_t tokens;
};

MUST_USE struct result budgets_open(struct budgets *budgets, int fd, struct uplink *uplink,
                                    struct error *err);

/* `rule` may be NULL. Fails if the ledger has no room for another rule's counters. */
MUST_USE struct result budget_for(struct budgets *budgets, const struct policy *policy,
                                  const struct rule *rule, struct budget *budget);

/* Checks as budget_take_upload() does, but counts nothing. */
struct limit_refusal budget_check_upload(struct budget *budget, struct spender spender,
                                         uint64_t bytes);

/* Each of these functions counts against all of the budget's accounts, or refuses and counts
 * nothing. */
struct limit_refusal budget_take_upload(struct budget *budget, struct spender spender,
                                        uint64_t bytes);
struct limit_refusal budget_take_request(struct budget *budget, struct spender spender);
struct limit_refusal budget_take_connection(struct budget *budget, struct spender spender);

/* Changes the count of open connections without a check, when connections close or move to a new
 * policy's budget. */
void budget_adjust_connections(struct budget *budget, int change);

bool budget_limits_tokens(const struct budget *budget);
/* Refuses once the spent and the reserved tokens together reach a limit. */
struct limit_refusal budget_check_tokens(struct budget *budget, struct spender spender);
/* Returns a reservation of zero tokens on the budget's accounts. */
struct token_reservation budget_reserve_tokens(const struct budget *budget);
void token_reservation_resize(struct token_reservation *reservation, uint64_t tokens);
/* Counts `tokens` as spent, and releases the reservation. */
void token_reservation_settle(struct token_reservation *reservation, uint64_t tokens);
