"""The gate's messages to netd, as ipc/message.c and ipc/event.c write them."""
import ipaddress
import struct

RESOLVE, DIAL, HANG_UP, RECORD, REFRESH, TLS_ADVICE, DATAGRAM, DONE = range(1, 9)
DNS, CONNECT, CLOSE, HTTP, SECRET, FINDING, LLM = 3, 4, 5, 6, 8, 10, 13
SECRET_MISUSE, HIGH = 1, 2


def texts(*strings):
    return b"".join(text.encode() + b"\0" for text in strings)


def address(text):
    return ipaddress.IPv6Address(f"::ffff:{text}").packed if text else bytes(16)


def message(kind, body=b"", number=1):
    return b"~M" + struct.pack(">BI", kind, number) + body


def resolve(name, kind=1):
    return message(RESOLVE, texts(name) + kind.to_bytes(2, "big") + b"\0")


def dial(name="", ip="", port=443, udp=False):
    flags_and_idle_connection = struct.pack(">H???16x", port, udp, False, False)
    return message(DIAL, bytes(8) + texts(name) + address(ip) + flags_and_idle_connection)


def reason(code, detail=""):
    return code.to_bytes(2, "big") + texts(detail, "")


def record(kind, verdict=0, finding=0):
    usage = texts("model") + struct.pack(">QQ?", 5, 6, True) + texts("tool", "")
    return message(
        RECORD,
        struct.pack(">BQ?B", kind, 9, True, verdict)
        + texts("rule")
        + reason(1, 'a "detail"')
        + texts("api.example")
        + address("192.0.2.1")
        + b"\1\xbb"
        + texts("tcp")
        + b"\1"
        + texts("A", "GET", "/\u00e9")
        + struct.pack(">HQQQ", 200, 1, 2, 3)
        + bytes([finding, HIGH if finding else 0])
        + (usage if kind == LLM else b"")
        + b"\1"
        + texts("KEY"),
    )


DATAGRAM_OF_TWO = message(DATAGRAM, b"\0\2hi")
SEEDS = [
    *(resolve(name) + b"~W" + dial(name) + b"~W" for name in ("api.example", "m.wild.example")),
    b"".join(resolve(f"{name}.wild.example") for name in ("p", "oo", "f", "n", "a", "ab")),
    resolve("_ldap._tcp.api.example", 33) + resolve("m.wild.example", 16) + b"~W",
    message(TLS_ADVICE, texts("api.example") + bytes(16) + b"\1\xbb\0" + reason(1, "why")),
    resolve("api.example") + b"~W" + dial("api.example") + message(HANG_UP),
    resolve("api.example") + b"~W" + dial("api.example", port=123, udp=True) + DATAGRAM_OF_TWO,
    dial(ip="192.0.2.98", port=123, udp=True) + DATAGRAM_OF_TWO + message(HANG_UP),
    dial(ip="192.0.2.98") + dial(ip="192.0.2.99") + dial("elsewhere.example"),
    *(record(kind) + record(kind, 1) for kind in (DNS, CONNECT, CLOSE, HTTP, SECRET, LLM)),
    record(FINDING, finding=SECRET_MISUSE) + message(REFRESH, texts("KEY")) + message(DONE),
    message(DIAL, b"\xff" * 8 + texts("a.example") + address("") + b"\1\xbb" + bytes(19)),
    b"~R\0\0\0\5\1\7\0\0~R\0\1",
]

WORDS = ["~M", "~W", ".wild.example\0", "api.example\0", address("192.0.2.0")]

FUZZERS = {"requests": (SEEDS, WORDS)}
