"""Raw TCP and UDP, both address families, the host's loopback, and a company's proxy."""
import socket
import subprocess

import pytest

from lab import echo, greet_then_echo, in_background, read_to_end, seeded_blocks, wait_for
from lab.servers import TcpServer

UDP = socket.SOCK_DGRAM
families = pytest.mark.parametrize("kind", ["A", "AAAA"])


@families
def test_the_server_may_speak_first_and_a_half_close_passes(lab, keyweir, kind):
    site = lab.site()
    site.tcp(25, greet_then_echo)
    box = keyweir.start(
        allow=[f"{site.name}:20-30", f"{site.name}:25-40"], limits={"connections": 1}
    )
    data = b"".join(seeded_blocks(5 << 20))
    for count in 1, 2:
        sock = box.connect(box.resolve(site.name, kind), 25)
        assert sock.recv(100) == b"220 lab ready\r\n"
        in_background(lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR)))
        assert read_to_end(sock) == data
        wait_for(lambda: len(box.log.find("close")) == count, "the slot to be freed")
    assert box.log.find("close", sent=len(data), received=len(data) + 15)


def test_the_origins_half_close_leaves_the_other_direction_open(lab, keyweir):
    site, received = lab.site(), []
    site.tcp(443, lambda sock: (sock.shutdown(socket.SHUT_WR), received.append(read_to_end(sock))))
    sock = keyweir.start(allow=[f"tcp://{site.name}:443"]).connect(site.name, 443)
    assert sock.recv(1) == b""
    sock.sendall(b"not TLS")
    sock.close()
    assert wait_for(lambda: received) == [b"not TLS"]


@families
def test_udp_passes_by_rule_alone(lab, keyweir, kind):
    site = lab.site()
    allowed, other = site.udp(123), site.udp(443)
    box = keyweir.start(allow=[f"udp://{site.name}:123", site.name])
    address = box.resolve(site.name, kind)
    sock = box.connect(address, 123, UDP)
    for datagram in b"tick", b"", bytes(9000):
        sock.send(datagram)
        assert sock.recv(65536) == datagram
    quic = box.connect(address, 443, UDP)
    quic.send(b"initial")
    with pytest.raises(OSError) as refusal:
        quic.recv(1)
    assert not isinstance(refusal.value, TimeoutError)
    with pytest.raises(ConnectionRefusedError):
        box.connect(address, 123)
    box.stop()
    assert len(allowed.datagrams) == 3 and not other.datagrams
    assert box.log.find("connect", proto="udp", ip=site.ipv4) and box.log.find("close", sent=9004)


def test_address_rules_and_private_space(lab, keyweir):
    public, inside, named, blocked = (lab.site(private=n > 0) for n in range(4))
    for site in public, inside, named, blocked:
        site.tcp(5432, echo)
    box = keyweir.start(
        allow=[
            f"[{public.ipv6}]:5432",
            "10.99.0.0/24:5432",
            "::/0",
            {"host": named.name, "ports": [5432], "private": True},
        ],
        block=[blocked.ipv4],
    )
    for host in public.ipv6, inside.ipv4, named.name:
        sock = box.connect(host, 5432)
        sock.sendall(b"x")
        assert sock.recv(1) == b"x"
    for host, port in (
        (blocked.ipv4, 5432),
        (public.ipv4, 5432),
        (public.ipv4, 80),
        (inside.ipv6, 80),
    ):
        with pytest.raises(ConnectionError):
            box.connect(host, port).recv(1)
    assert not blocked.connections and len(public.connections) == len(inside.connections) == 1


@pytest.mark.parametrize("first", ["refuses", "is silent"])
def test_the_next_address_is_tried(lab, keyweir, first):
    origin = lab.origin()
    dead = lab.site().ipv4 if first == "refuses" else "192.0.2.77"
    lab.dns.set(origin.name, dead, origin.ipv6)
    box = keyweir.start(allow=[origin.name])
    assert box.request(origin.url).status == 200 and origin.connections == [origin.ipv6]
    assert [record["ip"] for record in box.log.find("connect")] == [dead, origin.ipv6]


def test_host_internal_reaches_one_port_of_the_hosts_loopback(lab, keyweir):
    opened, other = (TcpServer(lab.host, ["127.0.0.1"], port, greet_then_echo) for port in (7, 8))
    box = keyweir.start(allow=["host.internal:7", "*:8"], mode="observe")
    assert box.connect("host.internal", 7).recv(3) == b"220"
    with pytest.raises(ConnectionRefusedError):
        box.connect("host.internal", 8)
    assert opened.connections and not other.connections
    opened.close(), other.close()


@pytest.fixture
def proxy(lab, keyweir):
    """tinyproxy, which knows one name that the lab's resolver does not."""
    site, secluded = lab.site("proxy.corp.example", private=True), lab.origin(
        "secluded.example.com"
    )
    lab.dns.set(secluded.name, fault="NXDOMAIN")
    (lab.folder / "hosts").write_text(f"{secluded.ipv4} {secluded.name}\n")
    (lab.folder / "tinyproxy.conf").write_text(
        f"Port 3128\nListen {site.ipv4}\nBasicAuth agent pass-word\nLogLevel Connect\n"
    )
    lab.daemon(
        [
            "unshare",
            "--mount",
            "sh",
            "-c",
            "mount --bind hosts /etc/hosts && "
            "exec stdbuf -oL tinyproxy -d -c tinyproxy.conf >proxy.log",
        ],
        site.ipv4,
        3128,
        cwd=lab.folder,
    )
    keyweir.config["upstream"]["proxy"] = f"http://agent:pass%2Dword@{site.name}:3128"
    site.secluded = secluded
    return site


def test_the_proxy_gets_screened_addresses_and_everything_goes_through_it(lab, keyweir, proxy):
    relayed, opened, inside, mail = lab.origin(), lab.origin(), lab.origin(private=True), lab.site()
    mail.tcp(25, greet_then_echo)
    box = keyweir.start(
        allow=[
            relayed.name,
            {"host": opened.name, "methods": ["GET"]},
            inside.name,
            f"{mail.name}:25",
            f"udp://{mail.name}:123",
        ],
        inspect="needed",
    )
    witness = lab.witness()
    for url in relayed.url, opened.url, f"http://{relayed.name}/":
        assert box.request(url).status == 200
    assert box.connect(mail.name, 25).recv(3) == b"220"
    assert not box.query(inside.name).answer
    box.connect(mail.name, 123, UDP).send(b"x")
    assert "proxy" in box.log.wait("connect", proto="udp", verdict="deny")["reason"]
    assert {packet.address for packet in witness.packets} == {"192.0.2.53", proxy.ipv4}
    assert f"CONNECT {relayed.ipv4}:443 " in (lab.folder / "proxy.log").read_text()
    assert "pass" not in box.log.text + box.sh("cat $KEYWEIR_CONFIG").stdout


@pytest.mark.parametrize(
    "url, says",
    [
        ("agent:wrong@proxy.corp.example:3128", "the upstream proxy"),
        ("proxy.corp.example:3128", "407"),
        ("proxy.corp.example:9", "cannot be reached"),
    ],
)
def test_a_failing_proxy_is_never_bypassed(lab, keyweir, proxy, url, says):
    origin, exempt = lab.origin(), lab.origin("wiki.corp.example")
    keyweir.config["upstream"].update(proxy=f"http://{url}", no_proxy=["*.corp.example"])
    box = keyweir.start(allow=[origin.name, exempt.name], inspect="all")
    response = box.request(origin.url)
    assert response.status == 502 and says in response.body.decode() and not origin.connections
    assert box.request(exempt.url).status == 200


def test_a_proxy_may_be_the_only_one_to_resolve_names(lab, keyweir, proxy):
    keyweir.config["upstream"]["proxy_resolves"] = True
    assert keyweir.start(allow=[proxy.secluded.name]).request(proxy.secluded.url).status == 200
    assert lab.dns.names == {proxy.name}


def test_without_upstream_dns_the_hosts_own_settings_apply(lab, keyweir):
    short, listed = lab.origin("db.corp.example"), lab.origin("listed.example.com")
    lab.dns.set(listed.name, fault="NXDOMAIN")
    del keyweir.config["upstream"]["dns"]
    keyweir.write("resolv.conf", "nameserver 192.0.2.53\nsearch corp.example\n")
    keyweir.write("hosts", f"{listed.ipv4} {listed.name}\n")
    keyweir("--version")
    script = (
        "mount --bind resolv.conf /etc/resolv.conf; mount --bind hosts /etc/hosts; "
        f"exec {keyweir.build}/keyweir wrap --config ../config.yaml --allow '*' -- sh -c "
        f"'curl -sS http://db {listed.url}; curl -s http://absent.example.com; true'"
    )
    lab.host.popen(
        ["unshare", "--mount", "sh", "-ec", script],
        cwd=keyweir.folder,
        env=keyweir.env,
        stdin=subprocess.DEVNULL,
    ).wait()
    assert short.requests and listed.requests
    assert lab.dns.names == {short.name, "absent.example.com"}
