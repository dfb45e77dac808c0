"""Which names are looked up."""
from ..edits import returns
from ..row import ALLOW, QUERY, defence

ROWS = [
    defence(
        "names are decided",
        "name-unlisted name-ipv6 name-by-tcp name-other-resolver name-below name-as-prefix "
        "name-wildcard-lookalike name-text-query",
        QUERY,
        returns("policy_decide_name", ALLOW),
    ),
    defence(
        "a wildcard is for names below its domain",
        "name-wildcard-apex",
        QUERY,
        returns("name_for_wildcards", "strdup(with_prefix(BELOW_PREFIX, $1).text)"),
    ),
    defence(
        "a star inside a name stays within its label",
        "name-pattern-depth",
        QUERY,
        returns("host_pattern_covers", "pattern_matches(span_of($1), span_of($2))"),
    ),
    defence(
        "block rules",
        "name-blocked name-blocked-capitals name-blocked-observing",
        QUERY,
        returns("connection_blocker", "NULL"),
    ),
    defence(
        "the ceiling's block rules",
        "name-blocked-by-host",
        QUERY,
        returns("apply_ceiling", "RESULT_OK"),
    ),
    defence(
        "only some types are looked up",
        "name-other-type",
        QUERY,
        returns("lookup_type_text", '"NULL"'),
    ),
    defence(
        "only well-known services are looked up",
        "name-made-up-service",
        QUERY,
        returns("is_well_known_service", "true"),
    ),
]
