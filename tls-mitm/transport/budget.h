/* Keeps count against `limits`: the sandbox's own, and those of single rules. The counts lie in
 * memory that netd holds, so neither a reload nor a new gate resets them. */
#pragma once

#include "ipc/uplink.h"

struct budgets {
    struct ledger *ledger;
    struct table by_key;
    struct uplink *uplink;
    uint32_t connections_max; /* as many as this process has descriptors for */
};

struct account {
    struct tally *tally; /* NULL where no limit applies */
    struct limits limits;
    const char *rule;
};

/* What one connection or request draws on. It holds as long as the policy does. */
struct budget {
    struct budgets *budgets;
    struct account accounts[2];
};

/* Who is spending, for the `finding` that a refusal gives. */
struct spender {
    const struct destination *destination;
    uint64_t conn;
};

struct overdraft {
    enum reason_code reason; /* REASON_NONE if the limits allow it */
    const char *rule;        /* NULL for a limit of the whole sandbox */
    unsigned retry_after_s;
};

/* Tokens set aside for a call that is under way. It outlasts a policy. Starts as zeros. */
struct token_hold {
    struct tally *tallies[2];
    uint64_t tokens;
};

MUST_USE struct result budgets_open(struct budgets *budgets, int fd, struct uplink *uplink,
                                    struct error *err);

/* `rule` may be NULL. Fails when there is no room to count for one more rule. */
MUST_USE struct result budget_for(struct budgets *budgets, const struct policy *policy,
                                  const struct rule *rule, struct budget *budget);

/* Refuses what budget_take_upload() would, and takes nothing. */
struct overdraft budget_check_upload(struct budget *budget, struct spender spender, uint64_t bytes);

/* Each takes from every account, or from none. */
struct overdraft budget_take_upload(struct budget *budget, struct spender spender, uint64_t bytes);
struct overdraft budget_take_request(struct budget *budget, struct spender spender);
struct overdraft budget_take_connection(struct budget *budget, struct spender spender);

/* Counts connections without a check: to give some back, or to carry them over a reload. */
void budget_adjust_connections(struct budget *budget, int change);

bool budget_limits_tokens(const struct budget *budget);
/* Refuses once what is spent and what is held reach a limit. */
struct overdraft budget_check_tokens(struct budget *budget, struct spender spender);
/* An empty hold on the budget's accounts. */
struct token_hold budget_hold_tokens(const struct budget *budget);
void token_hold_resize(struct token_hold *hold, uint64_t tokens);
/* Spends `tokens`, and gives back what was held. */
void token_hold_settle(struct token_hold *hold, uint64_t tokens);
