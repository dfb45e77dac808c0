"""A real secret stays out of the sandbox, and goes only to its own host."""
from ..edits import does_first, returns
from ..row import HEARD, PACKET, QUERY, SHOWN_KEY, STRAY_KEY, defence

ROWS = [
    defence(
        "values are concealed in variables and commands",
        "key-in-variables key-in-command",
        "the key",
        returns("leases_conceal", "buffer_add($3, $2), false"),
    ),
    defence(
        "a typed key is wiped from keyweir's own command line",
        "key-in-command",
        "a command line on the host",
        returns("wipe_argument"),
    ),
    defence(
        "undeclared keys are dropped",
        "key-undeclared",
        "OPENAI_API_KEY",
        returns("without_credentials", "$2"),
    ),
    defence(
        "variables that look like credentials are dropped",
        "key-unknown",
        "AWS_SECRET_ACCESS_KEY",
        returns("holds_credential", "false"),
    ),
    defence("a secret's file is covered", "key-in-file", SHOWN_KEY, returns("hide_secret_files")),
    defence(
        "a secret is bound to hosts, and to TLS",
        "key-other-host key-misuse-logged key-plain-http",
        STRAY_KEY,
        returns("is_in_force", "true"),
    ),
    defence(
        "a secret is bound to hosts, whose TLS alone is opened",
        "key-other-host-unopened",
        STRAY_KEY,
        returns("is_in_force", "true"),
        returns("inspects_by_default", "true"),
    ),
    defence(
        "a secret is bound to paths and methods",
        "key-other-path key-other-method",
        PACKET,
        returns("binding_covers_request", "true"),
    ),
    defence(
        "a secret is bound to places",
        "key-other-place",
        HEARD,
        returns("binding_reads", "true"),
    ),
    defence(
        "origins' certificates are verified",
        "key-forged-origin key-expired-origin",
        STRAY_KEY,
        returns("verify_chain", "1"),
    ),
    defence(
        "origins' names are verified",
        "key-misnamed-origin",
        STRAY_KEY,
        returns("expect_name", "true"),
    ),
    defence("exclusive secrets", "key-foreign", PACKET, returns("credential_is_foreign", "false")),
    defence(
        "the catalogue's secrets are exclusive",
        "key-foreign-by-default",
        PACKET,
        returns("read_exclusive", "RESULT_OK"),
    ),
    defence(
        "bodies are checked for strangers' keys",
        "key-foreign-in-body key-foreign-untyped",
        HEARD,
        returns("binding_guards", "false"),
    ),
    defence(
        "requests are searched for real values",
        "key-leaked-in-head key-leaked-in-body",
        STRAY_KEY,
        returns("on_match"),
    ),
    defence(
        "names are searched for real values",
        "key-leaked-in-name",
        QUERY,
        returns("secret_stops_name", "false"),
    ),
    defence(
        "records are masked",
        "key-leaked-in-head key-leaked-in-name",
        "the key is in",
        returns("exposure_mask", "$2"),
    ),
    defence("revocation", "key-revoked", PACKET, returns("lease_lapse_of", "REASON_NONE")),
    defence(
        "a new gate hears of revocations",
        "dead-gate-revoked",
        PACKET,
        # The gate gets its leases before its first policy.
        does_first("update_lease", "((struct message *)$2)->lease.revoked &= !!$1->proxy.policy"),
    ),
    defence(
        "a loan keeps its value",
        "loan-own-value",
        "no origin heard",
        does_first("lease_lend", "$3 = LOAN_FOLLOWS_LEASE"),
    ),
    defence(
        "a loan's arguments get its placeholder",
        "loan-in-arguments",
        PACKET,
        does_first("loans_conceal", "$3 = 0"),
    ),
]
