/* What the gate asks the supervisor about logins, over a channel of their own. The gate reads the
 * sandbox's requests and the service's replies. The supervisor owns the tokens, and gives them to
 * the gate only as leases, through netd.
 *
 * Each message is a name-value list. A request has "request", "id" and "login". Its answer has that
 * "id", and comes once the gate has the leases that go with it. An answer may have a "refusal",
 * which is a reason's code, with a "cause". It may have "tokens", without their real values. */
#pragma once

#include "vault/logins/tokens.h"

enum login_request {
    /* A request has the access token's placeholder. */
    LOGIN_USE,
    /* With "tokens": the agent has logged in. The answer has the tokens. */
    LOGIN_OBTAINED,
    /* With "client_id": the agent wants to refresh. An answer with tokens stands in for the
     * service's. One with neither tokens nor a refusal begins a turn, in which no other refresh of
     * the login takes place. One of the next two requests must follow, with the same id. */
    LOGIN_BEGIN_REFRESH,
    /* With "tokens". The answer has the tokens. */
    LOGIN_REFRESHED,
    /* With "outcome". It also ends the wait for a turn, and has no answer. */
    LOGIN_END_REFRESH,
    LOGIN_REQUEST_COUNT,
};

enum refresh_outcome {
    REFRESH_UNSPENT, /* the service did not get the request, or had trouble of its own */
    REFRESH_REFUSED,
    REFRESH_UNKNOWN, /* the service may have replaced the tokens, but its reply was lost */
};

enum {
    /* From the start of a turn: until the request must be on its way, and its reply read. */
    REFRESH_SEND_MAX_S = 10,
    REFRESH_TURN_MAX_S = 55,
};
