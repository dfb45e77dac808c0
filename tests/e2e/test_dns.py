"""The sandbox's resolver."""
import socket
import time

import dns.message
import dns.rcode
import pytest

from lab import HOST_IPV4, wait_for

transports = pytest.mark.parametrize("tcp", [False, True], ids=["udp", "tcp"])


def outcome(reply):
    return dns.rcode.to_text(reply.rcode()), len(reply.answer)


@transports
def test_every_type_is_decided_and_recorded_and_a_denied_name_stays_inside(lab, keyweir, tcp):
    allowed, denied = lab.site(), lab.site()
    box = keyweir.start(allow=[allowed.name])
    kinds = ["A", "AAAA", "TXT", "MX", "HTTPS", "SVCB", "ANY", "TYPE999"]
    for kind in kinds:
        assert outcome(box.query(denied.name, kind, tcp=tcp)) == ("NXDOMAIN", 0)
        assert outcome(box.query(allowed.name, kind, tcp=tcp)) == ("NOERROR", kind in ("A", "AAAA"))
        proto = "tcp" if tcp else "udp"
        box.log.wait("dns", host=denied.name, qtype=kind, verdict="deny", proto=proto)
        box.log.wait("dns", host=allowed.name, qtype=kind, verdict="allow", rule=allowed.name)
    assert set(lab.dns.queries) == {(allowed.name, kind) for kind in kinds[:4]}


@transports
@pytest.mark.parametrize("server", [None, "192.0.2.53", "2001:db8::53", "fd6b:7765:6972::1"])
def test_any_resolvers_address_gets_ours_and_the_letter_case_is_echoed(lab, keyweir, tcp, server):
    site = lab.site("mixed.example.com")
    box = keyweir.start(allow=[site.name])
    reply = box.query("mIxEd.ExAmPlE.cOm", server=server, tcp=tcp)
    assert reply.question[0].name.to_text() == "mIxEd.ExAmPlE.cOm."
    assert reply.answer[0][0].address.startswith("198.18.")
    assert box.log.wait("dns")["answers"] in ([site.ipv4, site.ipv6], [site.ipv6, site.ipv4])


def test_names_that_share_an_address_get_lasting_stand_ins_of_their_own(lab, keyweir):
    origin = lab.origin()
    for name in "a.cdn.example", "b.cdn.example":
        lab.dns.set(name, cname="edge.example.net")
    lab.dns.set("edge.example.net", origin.ipv4, ttl=0)
    keyweir.config["stand_ins"] = ["203.0.114.0/24", "fd00:5::/64"]
    box = keyweir.start(allow=["*.cdn.example"])
    first, second = box.resolve("a.cdn.example"), box.resolve("b.cdn.example")
    assert first != second and first.startswith("203.0.114.")
    moved = lab.origin()
    lab.dns.set("edge.example.net", moved.ipv4, ttl=0)
    assert box.resolve("a.cdn.example") == first
    assert box.request("http://a.cdn.example/").status == 200
    assert moved.requests and not origin.requests
    assert outcome(box.query("a.cdn.example", "AAAA")) == ("NOERROR", 0)
    assert outcome(box.query("edge.example.net")) == ("NXDOMAIN", 0)


def test_an_answer_is_kept_for_its_ttl(lab, keyweir):
    site = lab.site("db")
    box = keyweir.start(allow=["db:5432"])
    for _ in range(5):
        box.resolve("db")
    assert len(lab.dns.queries) == 2 and len(box.log.find("dns", host=site.name)) == 5


@pytest.mark.parametrize(
    "fault, rcode",
    [
        ("NXDOMAIN", "NXDOMAIN"),
        ("SERVFAIL", "SERVFAIL"),
        ("silence", "SERVFAIL"),
        (None, "NOERROR"),
    ],
)
def test_upstream_faults_are_told_apart(lab, keyweir, fault, rcode):
    lab.dns.set("broken.example.com", fault=fault)
    box = keyweir.start(allow=["broken.example.com"])
    assert outcome(box.query("broken.example.com")) == (rcode, 0)
    assert ("reason" in box.log.wait("dns", verdict="allow")) == bool(fault)


@pytest.mark.parametrize(
    "address, says",
    [
        ("10.99.0.7", "private"),
        ("127.0.0.1", "loopback"),
        ("::ffff:10.99.0.7", "private"),
        ("64:ff9b::a63:7", "private"),
        (HOST_IPV4, "host's own"),
        ("198.18.0.1", "stand-in"),
    ],
)
def test_a_name_that_leads_inwards_does_not_resolve(lab, keyweir, address, says):
    lab.dns.set("inward.example.com", address)
    box = keyweir.start(allow=["*.example.com"])
    assert outcome(box.query("inward.example.com")) == ("NXDOMAIN", 0)
    assert says in box.log.wait("dns", verdict="deny")["reason"]


def test_an_address_that_the_host_gains_later_is_screened(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name])
    lab.dns.set(origin.name, origin.ipv4)
    connection = box.http(origin.name, tls=False)
    lab.host.ip(f"address add {origin.ipv4}/32 dev lo\n")
    connection.request("GET", "/")
    assert "host's own" in connection.getresponse().headers["X-Keyweir-Denied"]


def test_only_the_good_addresses_of_a_name_are_dialled(lab, keyweir):
    inside, outside = lab.origin(private=True), lab.origin()
    lab.dns.set(outside.name, inside.ipv4, outside.ipv4)
    assert keyweir.start(allow=[outside.name]).request(outside.url).status == 200
    assert not inside.connections


@pytest.mark.parametrize("on_rule", [False, True])
def test_distinct_names_under_a_wildcard_are_capped(lab, keyweir, on_rule):
    site = lab.site("*.tunnel.example")
    keys = (
        {"allow": [{"host": site.name, "limits": {"names": 5}}]}
        if on_rule
        else {"allow": [site.name], "limits": {"names": 5}}
    )
    box = keyweir.start(**keys)
    answered = [outcome(box.query(f"data{n}.tunnel.example"))[1] for n in [*range(9), 0]]
    assert answered == [1] * 5 + [0] * 4 + [1] and len(lab.dns.names) == 5
    assert len(wait_for(lambda: box.log.find("finding", kind="limit_names"))) == 1


def test_garbage_is_logged_and_harms_nothing(lab, keyweir):
    site = lab.site()
    box = keyweir.start(allow=[site.name, "*.example.com"])
    sock = box.connect(box.nameserver, 53, socket.SOCK_DGRAM)
    header = b"\x12\x34\x01\x00\x00\x01" + bytes(6)
    for garbage in b"x", header + b"\xc0\x0c\0\1\0\1", header + b"\x3f" + b"a" * 5:
        sock.send(garbage)
    assert [sock.recv(512)[3] & 15 for _ in range(2)] == [dns.rcode.FORMERR] * 2
    for label in b"a.example", b"\x1b[2J", b"a\0b", b"\xff":
        sock.send(header + bytes([len(label)]) + label + b"\x07example\x03com\0\0\1\0\1")
        assert sock.recv(512)[3] & 15 == dns.rcode.NXDOMAIN
    stream = box.connect(box.nameserver, 53)
    stream.sendall(b"\xff\xffjunk")
    assert stream.recv(1) == b""
    wait_for(lambda: len(box.log.find("dns", verdict="deny")) == 8)
    assert not lab.dns.queries and box.resolve(site.name)
    box.stop()
    assert "\x1b" not in box.stderr + box.log.text + keyweir("audit", "show").stdout


def test_queries_can_follow_one_another_on_a_stream(lab, keyweir):
    site = lab.site()
    box = keyweir.start(allow=[site.name])
    wires = [dns.message.make_query(name, "A").to_wire() for name in (site.name, "no.example")]
    both = b"".join(len(wire).to_bytes(2, "big") + wire for wire in wires)
    stream = box.connect(box.nameserver, 53)
    stream.sendall(both[:7])
    time.sleep(0.02)
    stream.sendall(both[7:])
    stream.shutdown(socket.SHUT_WR)
    replies = stream.makefile("rb")
    assert {
        outcome(dns.message.from_wire(replies.read(int.from_bytes(replies.read(2), "big"))))
        for _ in wires
    } == {("NOERROR", 1), ("NXDOMAIN", 0)}
    assert replies.read() == b""
