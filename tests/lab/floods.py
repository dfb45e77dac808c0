"""Run in a lab sandbox's namespace as `floods.py KIND ADDRESS COUNT`: one kind of heavy traffic.

It prints a line when all is sent, and keeps its sockets until its input ends.
"""
import contextlib
import resource
import socket
import struct
import sys

held = []


def _hold_connections(address, port, count, first_bytes):
    for _ in range(count):
        with contextlib.suppress(ConnectionError):
            held.append(socket.create_connection((address, port)))
            held[-1].sendall(first_bytes)


def connections(address, count):
    _hold_connections(address, 7000, count, bytes(1000))


def half_hellos(address, count):
    """Two TLS records of a ClientHello that is a little longer."""
    record = b"\x16\x03\x01" + struct.pack(">H", 15000)
    hello = b"\x01" + (31000).to_bytes(3, "big") + bytes(29996)
    _hold_connections(address, 443, count, record + hello[:15000] + record + hello[15000:])


def half_heads(address, count):
    _hold_connections(address, 80, count, b"GET / HTTP/1.1\r\nX-Long: " + b"x" * 100000)


def syns(address, count):
    """For a namespace that drops the answers, so that no handshake ends."""
    for _ in range(count):
        with socket.socket() as sock:
            sock.setblocking(False)
            sock.connect_ex((address, 7000))


def _ask(address, count, domain):
    """A window of queries at a time, since what a full socket drops is no load."""
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.connect((address, 53))
        sock.settimeout(10)
        for number in range(count):
            name = b"\x28%040d%s\0" % (number, domain)
            sock.send(struct.pack(">6H", number & 0xFFFF, 256, 1, 0, 0, 0) + name + b"\0\1\0\1")
            if number >= 32:
                sock.recv(512)


def allowed_names(address, count):
    _ask(address, count, b"\x04many\x07example")


def denied_names(address, count):
    _ask(address, count, b"\x04none\x07example")


def denied_packets(address, count):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        for number in range(count):
            sock.sendto(b"leak", (address, 7 if number % 2 else 1000 + number % 60000))


def flows(address, count):
    for _ in range(count):
        held.append(socket.socket(type=socket.SOCK_DGRAM))
        for _ in range(5):
            held[-1].sendto(bytes(1200), (address, 7000))


if __name__ == "__main__":
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    globals()[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
    print("sent", flush=True)
    sys.stdin.read()
