"""A flood from one sandbox is capped, and leaves its neighbour whole. Long runs do not grow."""
import contextlib
import socket
import struct
import subprocess
import sys
import time

import pytest

from lab import floods, soak, wait_for
from lab.namespace import Namespace
from lab.traffic import Client, Clients
from lab.usage import usage_of

pytestmark = pytest.mark.release
CONNECTIONS_MAX = NAMES_MAX = 1024
# The flood: how much of it; the most that the gate may hold in MiB, and in descriptors.
FLOODS = {
    "connections": (4000, 32, 2 * CONNECTIONS_MAX),
    "half_hellos": (4000, 96, CONNECTIONS_MAX),
    "half_heads": (2000, 320, CONNECTIONS_MAX),
    "syns": (20000, 32, 0),
    "allowed_names": (20000, 32, 0),
    "denied_names": (20000, 32, 0),
    "denied_packets": (50000, 32, 0),
    "flows": (4000, 32, 0),
}
HOST_SIDE_MIB_MAX = 32  # netd and the supervisor together
SPARE_DESCRIPTORS = 64
GATEWAY, MAC = "fd6b:7765:6972::1", b"\2\0\0\0\0\7"
ETH_P_ARP, IPV6_FREEBIND = 0x0806, 78
DROP_ANSWERS = """table inet flood {
    chain in { type filter hook input priority 0; tcp sport 7000 drop; }
}"""


@pytest.fixture
def sink(lab):
    """A site that takes connections and datagrams on port 7000, and never reads them."""
    site = lab.site()
    lab.dns.set(site.name, site.ipv4)
    lab.dns.set("*.many.example", site.ipv4)
    with lab.internet.socket() as tcp, lab.internet.socket(kind=socket.SOCK_DGRAM) as udp:
        for sock in tcp, udp:
            sock.bind((site.ipv4, 7000))
        tcp.listen(4096)
        yield site


@pytest.mark.parametrize("kind", FLOODS)
def test_a_flood_is_capped_and_the_neighbour_loses_nothing(scene, lab, sink, kind):
    count, gate_mib_max, gate_descriptors_max = FLOODS[kind]
    rules = [sink.name, f"{sink.name}:7000", f"udp://{sink.name}:7000", "*.many.example"]
    neighbour, box = scene.start(), scene.start(allow=scene.keys["allow"] + rules)
    target = scene.denied.ipv4 if kind == "denied_packets" else box.resolve(sink.name)
    if kind == "syns":
        box.namespace.run("nft", "-f", "-", input=DROP_ANSWERS)
    began = time.monotonic()
    with Clients(scene, neighbour, threads=1, patience=60, pause=0.02) as clients:
        argv = [sys.executable, "-I", floods.__file__, kind, target, count]
        flood = box.namespace.popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert flood.stdout.readline() == b"sent\n"
        clients.await_service()
        gate, netd, supervisor = map(usage_of, [box.gate_pid, box.pid_of("netd"), box.pid])
        flood.communicate()
    assert not clients.failed
    assert gate.peak_kib < gate_mib_max << 10
    assert netd.peak_kib + supervisor.peak_kib < HOST_SIDE_MIB_MAX << 10
    assert gate.descriptors < gate_descriptors_max + SPARE_DESCRIPTORS
    assert netd.descriptors < CONNECTIONS_MAX * (kind == "flows") + SPARE_DESCRIPTORS
    assert supervisor.descriptors < SPARE_DESCRIPTORS
    assert sum(name.endswith(".many.example") for name in lab.dns.names) <= NAMES_MAX
    if kind not in ("flows", "connections"):  # whose far ends never hang up
        wait_for(lambda: Client(scene, box).attempt("call_with_key"), "its own service")
    assert box.stop() == 0
    refusals = box.log.find(verdict="deny")
    assert kind == "syns" or sum(r.get("count", 1) for r in refusals) > min(count / 3, 2000)
    assert len(refusals) <= 2000 + 200 * (time.monotonic() - began + 1)
    print(kind, gate, netd, supervisor)
    print(len(box.log.text), "bytes of log;", clients.served.total(), "exchanges of the neighbour")


def arp_request(sender, target):
    head = struct.pack(">HHBBH", 1, 0x0800, 6, 4, 1)
    return head + MAC + socket.inet_aton(sender) + bytes(6) + socket.inet_aton(target)


def test_made_up_senders_do_not_fill_the_table_of_neighbours(lab, keyweir):
    """The kernel has one such table for all namespaces, with room for 1,024 by default."""
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name])
    fetch = f"curl -f4 {origin.url} && curl -f6 {origin.url}"
    box.sh(fetch, check=True)
    with box.namespace.entered():
        index = socket.if_nametoindex("eth0")
    ping = b"\x80" + bytes(7)
    solicitation = b"\x87" + bytes(7) + socket.inet_pton(socket.AF_INET6, GATEWAY) + b"\1\1" + MAC
    frames = box.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    began = time.monotonic()
    for number in range(100, 200):
        request = arp_request(f"203.0.113.{number}", box.nameserver)
        frames.sendto(request, ("eth0", ETH_P_ARP, 0, 0, b"\xff" * 6))
        for sender, message in (f"fe80::1:{number}", ping), (f"2001:db8:1::{number}", solicitation):
            with box.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as sock:
                sock.setsockopt(socket.IPPROTO_IPV6, IPV6_FREEBIND, 1)
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, 255)
                sock.bind((sender, 0, 0, index))
                sock.sendto(message, (GATEWAY, 0))
    seconds = time.monotonic() - began
    box.sh(fetch, check=True)
    with contextlib.closing(Namespace(box.gate_pid)) as namespace:
        entries = namespace.run("ip", "neighbour", "show", "nud", "all").stdout
    assert "203.0.113." not in entries and "fe80::1:" not in entries
    assert 0 < entries.count("2001:db8:1::") <= 8 * (1 + seconds)


@pytest.mark.slow
def test_a_short_soak(scene):
    print(soak.soak(scene, exchanges=400))


def test_some_starts_and_stops(scene):
    print(soak.cycle(scene, 12))
