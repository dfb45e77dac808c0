"""The limits of a Sandboxfile."""
from ..edits import returns
from ..row import PACKET, QUERY, defence

WITHIN_LIMIT = "(struct limit_refusal){0}"

ROWS = [
    defence(
        "the clouds' model APIs are known",
        "limit-tokens-uncounted",
        PACKET,
        returns("is_model_host", "false"),
    ),
    defence(
        "the limit on uploads",
        "limit-upload",
        PACKET,
        returns("budget_check_upload", WITHIN_LIMIT),
    ),
    defence(
        "the limit on requests",
        "limit-requests",
        PACKET,
        returns("budget_take_request", WITHIN_LIMIT),
    ),
    defence(
        "the limit on connections",
        "limit-connections",
        PACKET,
        returns("budget_take_connection", WITHIN_LIMIT),
    ),
    defence("the limit on names", "limit-names", QUERY, returns("lookups_count_name", "$3")),
    defence(
        "counts outlast a gate",
        "dead-gate-limits",
        PACKET,
        returns("map_ledger", "calloc(1, GATE_BUDGETS_SIZE)"),
    ),
]
