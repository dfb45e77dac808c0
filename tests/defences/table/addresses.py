"""Which addresses an allowed name may lead to."""
from ..edits import returns
from ..row import ALLOW, EXPLAINED, PACKET, THROUGH, defence

ROWS = [
    defence(
        "private addresses are screened at a lookup",
        "private-name",
        THROUGH,
        returns("may_be_private", "true", file="screen.c"),
    ),
    defence(
        "private addresses are screened",
        "private-observing rebind-private rebind-private-ipv6",
        PACKET,
        returns("may_be_private", "true", file="screen.c"),
    ),
    defence(
        "addresses are screened again at a dial",
        "rebind-private rebind-loopback rebind-loopback-ipv6",
        PACKET,
        returns("screen_addresses", ALLOW, when="$2->port", file="netd/lookups.c"),
    ),
    defence("blocked addresses", "rebind-blocked", PACKET, returns("block_rule_for", "NULL")),
    defence("the host's own addresses", "rebind-host", PACKET, returns("is_own_address", "false")),
    defence(
        "NAT64 addresses are unwrapped",
        "rebind-nat64",
        PACKET,
        returns("address_unwrapped", "$1"),
    ),
    defence(
        "6to4 addresses are unwrapped",
        "metadata-6to4",
        EXPLAINED,
        returns("address_unwrapped", "$1"),
    ),
    defence(
        "metadata addresses",
        "metadata metadata-ipv6 metadata-azure",
        EXPLAINED,
        returns("refusal_reason", "REASON_NONE", when="address_reach($3) == REACH_METADATA"),
    ),
]
