"""Which packets and connections pass, and what a TLS handshake may claim."""
from ..edits import does_first, does_only, returns
from ..row import ALLOW, PACKET, UNRECORDED, defence, unrecorded

NO_PACKET_FILTER = does_only(
    "add_refusal_chain",
    "nft_add_chain($1, CHAIN_REFUSE); add_verdict($1, CHAIN_REFUSE, NFT_GOTO, CHAIN_GATE)",
)


def relayed_as_raw_tcp(port):
    return does_first(
        "start_first_role",
        f"if ($1->destination.port == {port}) $1->decision.protocol = PROTOCOL_TCP",
    )


ROWS = [
    defence(
        "the packet filter",
        "address-unlisted address-of-name port-unlisted",
        UNRECORDED,
        NO_PACKET_FILTER,
    ),
    defence(
        "the packet filter, and deciding connections behind it",
        "address-unlisted address-of-name address-of-name-ipv6 port-unlisted port-next "
        "port-of-host port-dns-over-tls udp-on-tcp-port tcp-on-udp-port",
        PACKET,
        NO_PACKET_FILTER,
        returns("decision_unmatched", ALLOW),
    ),
    defence(
        "refused packets are recorded",
        "address-guessed address-of-gate address-of-host udp-quic ping",
        UNRECORDED,
        unrecorded("EVENT_PACKET"),
    ),
    defence(
        "SNI equals the name",
        "tls-other-name tls-no-name",
        PACKET,
        returns("tls_hello_check_name", "true"),
    ),
    defence("SNI comes once", "tls-two-names", PACKET, returns("repeats_server_name", "false")),
    defence(
        "an encrypted ClientHello is noticed",
        "tls-hidden-name",
        PACKET,
        returns("hides_server_name", "false"),
    ),
    defence(
        "names claimed at a bare address are decided",
        "tls-blocked-name",
        PACKET,
        returns("policy_decide_claimed_name", ALLOW),
    ),
    defence(
        "port 443 is for TLS",
        "tls-not-spoken",
        PACKET,
        relayed_as_raw_tcp("PORT_HTTPS"),
    ),
    defence(
        "port 80 is for HTTP",
        "http-not-spoken",
        PACKET,
        relayed_as_raw_tcp("PORT_HTTP"),
    ),
    defence(
        "TLS is opened by default",
        "tls-fronting",
        PACKET,
        returns("inspects_by_default", "false"),
    ),
]
