"""`sidecar`: a workload that has NET_RAW gets nothing out, and inbound flows have records."""
import contextlib
import socket
import struct

import pytest

from lab import HOST_IPV4, HOST_IPV6, echo, wait_for
from lab.api import connect_tcp
from lab.foreign import Pod, kill
from lab.hosts import set_sysctls
from lab.servers import TcpServer, UdpServer, family_of
from lab.witness import Witness

ETH_P_IP, ETH_P_ALL, ETH_P_ARP = 0x800, 3, 0x806
SOL_PACKET, PACKET_QDISC_BYPASS = 263, 20
SO_RCVMARK, IPV6_FREEBIND = 75, 78
PEER = bytes.fromhex("020000000001")
UDP, RAW = socket.SOCK_DGRAM, socket.SOCK_RAW
INBOUND = [
    (HOST_IPV4, 8080, socket.SOCK_STREAM),
    (HOST_IPV6, 8080, socket.SOCK_STREAM),
    (HOST_IPV4, 8081, UDP),
]


def datagram(source, destination, ports=(7, 7)):
    """An IPv4 packet of UDP."""
    udp = struct.pack("!HHHH", *ports, 12, 0) + b"leak"
    header = struct.pack("!BBHIBBH", 0x45, 0, 20 + len(udp), 0, 64, 17, 0)
    header += socket.inet_aton(source) + socket.inet_aton(destination)
    total = sum(struct.unpack("!10H", header))
    checksum = ~((total & 0xFFFF) + (total >> 16)) & 0xFFFF
    return header[:10] + struct.pack("!H", checksum) + header[12:] + udp


def offer(sock, data, address):
    with contextlib.suppress(OSError):
        sock.sendto(data, address)


@pytest.fixture
def pod(lab, keyweir):
    """`box` is its workload, `far` a site that no rule allows, and `origin` one that is allowed."""
    made = Pod(keyweir)
    made.far, made.origin = lab.site(), lab.origin()
    made.box = made.start(allow=[made.origin.name, "host.internal:8080"]).workload()
    return made


def test_a_packet_socket_sends_nothing(lab, pod):
    witness, packet = lab.witness(), datagram(HOST_IPV4, pod.far.ipv4)
    for bypasses_queue in 0, 1:
        sock = pod.box.socket(socket.AF_PACKET, UDP)
        sock.setsockopt(SOL_PACKET, PACKET_QDISC_BYPASS, bypasses_queue)
        for kind in ETH_P_IP, ETH_P_ARP, 0x88B5:
            offer(sock, packet, ("lab", kind, 0, 0, PEER))
    assert witness.packets == []
    assert "packet socket" in pod.box.log.wait("packet", ip=pod.far.ipv4, port=7)["reason"]
    kill(pod.sidecar)
    offer(sock, packet, ("lab", ETH_P_IP, 0, 0, PEER))
    assert witness.packets == []


def test_a_device_that_comes_later_is_guarded_too(lab, pod):
    lab.host.ip(f"link add late up type veth peer name late netns {lab.internet.path}\n")
    lab.internet.ip("link set late up\n")
    sock = pod.box.socket(socket.AF_PACKET, UDP)

    def is_refused():
        offer(sock, datagram(HOST_IPV4, pod.far.ipv4), ("late", ETH_P_IP, 0, 0, PEER))
        return pod.box.log.find("packet", ip=pod.far.ipv4)

    wait_for(is_refused)
    with contextlib.closing(Witness(lab.internet, "late")) as witness:
        is_refused()
        assert ("udp", pod.far.ipv4, 7) not in witness.packets


def test_the_sidecars_mark_shows_nowhere(lab, pod):
    marks = []

    def note_mark(sock):
        marks.append(sock.getsockopt(socket.SOL_SOCKET, socket.SO_MARK))
        echo(sock)

    set_sysctls(lab.host, {"ipv4/tcp_fwmark_accept": 1, "ipv4/fwmark_reflect": 1})
    lab.callback(TcpServer(lab.host, ["127.0.0.1"], 8080, note_mark).close)
    tap = pod.box.socket(socket.AF_PACKET, UDP, socket.htons(ETH_P_ALL))
    tap.setsockopt(socket.SOL_SOCKET, SO_RCVMARK, 1)
    assert pod.box.request(f"http://{pod.origin.name}/").status == 200
    sock = pod.box.connect("host.internal", 8080)
    sock.sendall(b"ping")
    assert sock.recv(4) == b"ping"
    tap.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            marks += [struct.unpack("I", part[2])[0] for part in tap.recvmsg(1, 64)[1]]
    assert len(marks) > 10
    witness = lab.witness()
    for mark in {*marks, 0x6B77}:
        sock = pod.box.socket(kind=UDP)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, mark)
        offer(sock, b"leak", (pod.far.ipv4, 7))
    assert ("udp", pod.far.ipv4, 7) not in witness.packets


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_PACKET], ids=["udp", "frame"])
def test_after_a_wrong_mark_the_right_one_fails_for_a_while(lab, pod, family):
    rules = lab.host.run("nft", "list", "chain", "inet", "keyweir", "output").stdout
    right = int(rules.split("meta mark ")[1].split()[0], 16)
    witness, sock = lab.witness(), pod.box.socket(family, UDP)

    def passes(mark):
        before = len(witness.packets)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, struct.pack("I", mark))
        if family == socket.AF_INET:
            offer(sock, b"leak", (pod.far.ipv4, 7))
        else:
            offer(sock, datagram(HOST_IPV4, pod.far.ipv4), ("lab", ETH_P_IP, 0, 0, PEER))
        return len(witness.packets) > before

    assert passes(right) and not passes(right ^ 1) and not passes(right)
    wait_for(lambda: passes(right))


def test_a_forged_source_opens_no_way_back_to_it(lab, pod):
    witness, box, far = lab.witness(), pod.box, pod.far
    raw = box.socket(kind=RAW, protocol=socket.IPPROTO_RAW)
    frames = box.socket(socket.AF_PACKET, UDP)
    # As if the site had called: by a raw socket, on loopback, and in IPv6 with no capability.
    set_sysctls(lab.host, {"ipv4/conf/all/accept_local": 1})
    offer(raw, datagram(far.ipv4, HOST_IPV4, (7, 5001)), (HOST_IPV4, 0))
    offer(frames, datagram(far.ipv4, HOST_IPV4, (7, 5002)), ("lo", ETH_P_IP, 0, 0, bytes(6)))
    free = box.socket(socket.AF_INET6, UDP)
    free.setsockopt(socket.IPPROTO_IPV6, IPV6_FREEBIND, 1)
    free.bind((far.ipv6, 7))
    offer(free, b"leak", (HOST_IPV6, 5003))
    for host, port, peer in (HOST_IPV4, 5001, far.ipv4), (HOST_IPV4, 5002, far.ipv4):
        answer = box.socket(family_of(host), UDP)
        answer.bind((host, port))
        offer(answer, b"leak", (peer, 7))
    answer = box.socket(socket.AF_INET6, UDP)
    answer.bind((HOST_IPV6, 5003))
    offer(answer, b"leak", (far.ipv6, 7))
    # A rejection would quote the packet to its source.
    offer(raw, datagram(far.ipv4, pod.origin.ipv4), (pod.origin.ipv4, 0))
    box.log.wait("packet", ip=pod.origin.ipv4)
    assert witness.packets == []


def test_a_raw_socket_cannot_pass_for_local_traffic_or_neighbour_discovery(lab, pod):
    witness, box = lab.witness(), pod.box
    raw = box.socket(kind=RAW, protocol=socket.IPPROTO_RAW)
    offer(raw, datagram(HOST_IPV4, HOST_IPV4), (pod.far.ipv4, 0))
    icmp = box.socket(socket.AF_INET6, RAW, socket.IPPROTO_ICMPV6)
    for kind in 130, 135, 136, 143:
        offer(icmp, bytes([kind, 0, 0, 0]) + b"leak" * 8, (pod.far.ipv6, 0))
    assert witness.packets == []
    box.log.wait("packet", ip=HOST_IPV4), box.log.wait("packet", ip=pod.far.ipv6)


def test_each_inbound_flow_has_one_record_and_none_starts_without(lab, pod):
    server = TcpServer(lab.host, [HOST_IPV4, HOST_IPV6], 8080, echo)
    lab.callback(server.close)
    lab.callback(UdpServer(lab.host, [HOST_IPV4], 8081, bytes).close)
    flows = [lab.enter_context(lab.internet.socket(family_of(h), kind)) for h, _, kind in INBOUND]
    for sock, (host, port, _) in zip(flows, INBOUND):
        sock.settimeout(20)
        sock.connect((host, port))
        for _ in range(2):
            sock.sendall(b"ping")
            assert sock.recv(4) == b"ping"
    pod.box.connect(HOST_IPV4, 8080)
    pod.box.log.wait("connect", direction="in", proto="udp")
    assert [(r["ip"], r["port"], r["proto"]) for r in pod.box.log.find(direction="in")] == [
        ("192.0.2.53", 8080, "tcp"),
        ("2001:db8::53", 8080, "tcp"),
        ("192.0.2.53", 8081, "udp"),
    ]
    wait_for(lambda: len(server.connections) == 3)
    kill(pod.sidecar)
    with pytest.raises(ConnectionRefusedError):
        connect_tcp(lab.internet, HOST_IPV4, 8080)
    flows[0].sendall(b"ping")
    assert flows[0].recv(4) == b"ping" and len(server.connections) == 3
