"""Which HTTP requests pass."""
from ..edits import does_first, returns
from ..row import ALLOW, HEARD, PACKET, defence

ROWS = [
    defence(
        "Host equals the name",
        "http-other-host http-other-url tls-fronting tls-fronting-http2 dead-gate",
        PACKET,
        returns("check_authority", "$2"),
    ),
    defence(
        "Host is checked before a placeholder",
        "key-claimed-host",
        "was not shown",
        returns("check_authority", "$2"),
    ),
    defence("Host comes once", "http-two-hosts", PACKET, returns("has_one_host", "true")),
    defence(
        "a body has one length",
        "http-two-lengths",
        PACKET,
        returns("framing_is_plain", "true"),
        does_first("on_name", "llhttp_set_lenient_chunked_length($1, 1)", file="http1_reader.c"),
    ),
    defence(
        "CONNECT is refused",
        "http-connect",
        "was not shown",
        returns("asks_for_tunnel", "false"),
    ),
    defence("tunnels are decided", "http-upgrade", PACKET, returns("policy_decide_tunnel", ALLOW)),
    defence(
        "requests are decided",
        "path-unlisted path-in-tls path-in-http2 method-unlisted git-other-repository",
        PACKET,
        returns("policy_decide_upload", ALLOW),
    ),
    defence(
        "a body is held to its rule",
        "body-on-read body-on-read-chunked body-over-cap",
        PACKET,
        returns("rule_body_max", "BODY_UNLIMITED"),
    ),
    defence(
        "Git LFS only downloads",
        "git-lfs-upload",
        PACKET,
        returns("check_batch", "STEP_DONE"),
        returns("deny_unless_download"),
    ),
    defence(
        "every request of a connection is decided",
        "http-second-request",
        HEARD,
        does_first(
            "apply_request_rules",
            "static uint64_t seen; if (seen == $1->connection->number) return;"
            "seen = $1->connection->number",
        ),
    ),
    defence(
        "a rule about requests opens TLS",
        "path-in-tls",
        PACKET,
        returns("must_see_requests", "false"),
    ),
    defence(
        "dot segments are refused",
        "path-dots path-encoded-dots",
        PACKET,
        returns("path_fault", "REASON_NONE"),
    ),
    defence(
        "a blocked path is read in every way",
        "path-blocked",
        PACKET,
        returns("path_may_match", "matches_as($1, $2, 0)"),
    ),
    defence(
        "an overriding method is decided",
        "method-override",
        PACKET,
        returns("field_overrides_method", "false"),
    ),
    defence(
        "a push's refs are decided",
        "git-other-branch",
        PACKET,
        returns("policy_decide_push", ALLOW),
    ),
]
