"""DNS queries, ClientHellos and refused packets."""
import ipaddress
import struct


def prefixed(data, width=2):
    return len(data).to_bytes(width, "big") + data


def query(name, kind=1, flags=0x100, group=1):
    labels = b"".join(prefixed(label.encode(), 1) for label in name.split("."))
    return struct.pack(">6H", 7, flags, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, group)


QUERIES = [
    query("api.example"),
    query("API.Example", 28),
    query("a.wild.example"),
    query("blocked.wild.example"),
    query("elsewhere.example", 16),
    query("api.example", 65, group=3),
    query("api.example", flags=0x2800),
    query(".".join(["a" * 59] * 4) + ".wild.example"),
    query("xn--bcher-kva.wild.example"),
]
LOOKUPS = [
    *(b"~U" + one + b"~T" + one + b"~N\x31\x31" for one in QUERIES),
    b"~R" + 2 * prefixed(QUERIES[0]) + b"\0~R\x1d" + QUERIES[1] + b"~E~N\x11\x02\x03",
    b"~R\xff\xff",
]


def hello(name=b"relayed.example", more=b""):
    """Without the length of its extensions."""
    start = b"\3\3" + bytes(32) + b"\0" + prefixed(b"\x13\1") + b"\1\0"
    versions = b"\0\x2b" + prefixed(prefixed(b"\3\4", 1))
    return start + b"\0\0" + prefixed(prefixed(b"\0" + prefixed(name))) + versions + more


def in_records(body, size):
    message = b"\1" + prefixed(body[:41] + prefixed(body[41:]), 3)
    pieces = (message[at : at + size] for at in range(0, len(message), size))
    return b"".join(b"~R\x16\3\1" + prefixed(piece) for piece in pieces)


CHANGE_CIPHER = b"~R\x14\3\3\0\1\1"
HELLOS = [
    b"~H" + hello() + b"~o" + bytes(50) + b"~Rmore~E",
    b"~H" + hello(b"Relayed.Example."),
    b"~H" + hello(b"other.example"),
    b"~H" + hello(b"192.0.2.1"),
    b"~H" + hello(more=b"\xfe\x0d\0\1\0"),
    b"~H" + hello() + b"~r" + CHANGE_CIPHER + b"~H" + hello(),
    b"~H" + hello() + CHANGE_CIPHER + b"~H" + hello(b"other.example") + b"~r",
    b"~H" + hello() + b"~r~R\x16\3",
    in_records(hello(), 3),
    in_records(hello(), 60) + b"~r" + in_records(hello(b"other.example"), 30),
]


def ipv4(protocol, payload, options=b"", fragment=0):
    words = 5 + len(options) // 4
    size = 4 * words + len(payload)
    start = struct.pack(">BxH2xHBB2x", 0x40 | words, size, fragment, 64, protocol)
    return start + bytes([192, 0, 2, 1, 198, 51, 100, 2]) + options + payload


def ipv6(protocol, payload):
    addresses = (ipaddress.ip_address(text).packed for text in ["2001:db8::1", "2001:db8::2"])
    return struct.pack(">IHBB", 6 << 28, len(payload), protocol, 64) + b"".join(addresses) + payload


def tcp(flags):
    return struct.pack(">HH8xBB6x", 40000, 443, 5 << 4, flags)


ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
SYN, ACK = 0x02, 0x10
DATAGRAM = struct.pack(">4H", 40000, 53, 8, 0)
IP_PACKETS = [
    *(ip(TCP, tcp(flags)) for ip in (ipv4, ipv6) for flags in (SYN, ACK)),
    *(ip(UDP, DATAGRAM) for ip in (ipv4, ipv6)),
    ipv4(TCP, tcp(SYN), options=bytes(40)),
    ipv4(UDP, DATAGRAM, fragment=185),
    ipv4(ICMP, bytes(8)),
    ipv6(ICMPV6, bytes(8)),
]
IPV4_TYPE, IPV6_TYPE, ARP_TYPE = b"\x08\x00", b"\x86\xdd", b"\x08\x06"
FRAMES = [IPV4_TYPE + ipv4(TCP, tcp(SYN)), IPV6_TYPE + ipv6(UDP, DATAGRAM), ARP_TYPE + bytes(28)]
REFUSED = [*(b"\0" + one for one in IP_PACKETS), *(b"\1" + bytes(12) + one for one in FRAMES)]

FUZZERS = {
    "nflog": (REFUSED, [IPV4_TYPE, IPV6_TYPE]),
    "dns": (LOOKUPS, ["~U", "~T", "~E", "~N1", "\4wild\7example\0", "\7blocked", "\xc0\x0c"]),
    "hello": (HELLOS, ["~H", "~r", "~o", "\x16\3\3", "\xfe\x0d", "\xff\xce", "relayed.example"]),
}
