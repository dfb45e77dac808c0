"""What the sandbox's resolver does at its limits."""
import socket

import dns.message
import dns.rcode

from lab import wait_for

STREAMS_MAX = 128


def framed(wire):
    return len(wire).to_bytes(2, "big") + wire


def test_streams_are_capped_and_datagrams_still_answered(lab, keyweir):
    site = lab.site()
    box = keyweir.start(allow=[site.name])
    query = framed(dns.message.make_query("no.example", "A").to_wire())
    for _ in range(STREAMS_MAX):
        stream = box.connect(box.nameserver, 53)
        stream.sendall(query)
        assert stream.recv(512)
    assert box.connect(box.nameserver, 53).recv(1) == b""
    assert box.resolve(site.name)
    wait_for(lambda: "too many connections to the resolver" in box.log.text)
    assert box.stop() == 0


def test_a_name_that_is_too_long_goes_nowhere(lab, keyweir):
    box = keyweir.start(allow=["*.example.com"])
    sock = box.connect(box.nameserver, 53, socket.SOCK_DGRAM)
    name = (b"\x3f" + b"a" * 63) * 4 + b"\x07example\x03com\0"
    sock.send(b"\x12\x34\x01\x00\x00\x01" + bytes(6) + name + b"\0\1\0\1")
    assert sock.recv(512)[3] & 15 == dns.rcode.FORMERR and not lab.dns.queries


def test_a_reply_in_place_of_a_query_ends_the_stream_and_its_lookups(lab, keyweir):
    site = lab.site()
    box = keyweir.start(allow=[site.name])
    query = dns.message.make_query(site.name, "A")
    stream = box.connect(box.nameserver, 53)
    stream.sendall(framed(query.to_wire()) + framed(dns.message.make_response(query).to_wire()))
    assert stream.recv(512) == b""
    assert box.log.wait("dns", verdict="deny")["reason"] == "that is not a DNS query"
    assert box.resolve(site.name)
