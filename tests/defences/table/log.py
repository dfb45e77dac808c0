"""What the audit log records, and that a change to it shows."""
from ..edits import does_only, returns
from ..row import UNRECORDED, VERIFIED, defence, unrecorded

ROWS = [
    defence("lookups are recorded", "log-lookup", UNRECORDED, unrecorded("EVENT_DNS")),
    defence(
        "dials are recorded",
        "log-connection log-datagram",
        UNRECORDED,
        unrecorded("EVENT_CONNECT"),
    ),
    defence("secrets are recorded", "log-secret", UNRECORDED, unrecorded("EVENT_SECRET")),
    defence(
        "the supervisor's findings are recorded",
        "dead-gate-returns",
        UNRECORDED,
        returns("netd_record", when="$2->kind == EVENT_FINDING"),
    ),
    defence(
        "undeclared keys are masked",
        "log-undeclared-key",
        UNRECORDED,
        returns("keep_undeclared_keys", "RESULT_OK"),
    ),
    defence(
        "query values are not recorded",
        "log-request",
        UNRECORDED,
        returns("without_query_values", "arena_string($1, $2)"),
    ),
    defence(
        "the log is private",
        "log-private",
        "the mode 644",
        does_only("make_log_private", "fchmod($1, 0644)"),
    ),
    defence(
        "the chain is verified",
        "log-edited log-removed",
        VERIFIED,
        returns("find_fault", "(struct chain_fault){0}"),
    ),
    defence(
        "seals are verified",
        "log-chained-anew",
        VERIFIED,
        returns("check_seal", "SEAL_TRUSTED"),
    ),
    defence("a run must be closed", "log-cut", VERIFIED, returns("end_run", "true")),
]
