"""A resolver or an origin that is dead, slow or lying, in the midst of traffic."""
import contextlib
import http.client
import socket
import struct
import threading

import dns.message
import dns.rcode
import dns.rrset
import pytest

from lab import FAULTS, HOST_IPV4, wait_for
from lab.traffic import KEY, Client, Clients


@pytest.fixture
def uncached(scene, lab):
    """The scene, with names that keyweir must ask for again each time."""
    for origin in scene.api, scene.files:
        lab.dns.set(origin.name, origin.ipv4, ttl=0)
    return scene


def answering(reply, address, name=None):
    """`reply`, with that address in place of its own."""
    owner = name or reply.question[0].name
    reply.answer = [dns.rrset.from_text(owner, 0, "IN", "A", address)]
    return reply


def with_another_id(reply, scene):
    reply.id ^= 1
    return answering(reply, scene.denied.ipv4).to_wire()


def to_another_question(reply, scene):
    other = dns.message.make_response(dns.message.make_query(scene.denied.name, "A", id=reply.id))
    return answering(other, scene.denied.ipv4).to_wire()


LIES = {
    "silence": lambda reply, scene: None,
    "garbage": lambda reply, scene: reply.to_wire()[:12] + b"\xc0\x0c" * 40,
    "half an answer": lambda reply, scene: reply.to_wire()[:-3],
    "another id": with_another_id,
    "another question": to_another_question,
    "a private address": lambda reply, scene: answering(reply, scene.inside.ipv4).to_wire(),
    "the host's address": lambda reply, scene: answering(reply, HOST_IPV4).to_wire(),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_resolver_fails_or_lies(uncached, lab, lie):
    box = uncached.start()
    with Clients(uncached, box, patience=0.3) as clients:
        clients.await_service()
        lab.dns.tamper = lambda reply: LIES[lie](reply, uncached)
        clients.await_failures()
        lab.dns.tamper = None
        clients.await_service()
    assert box.stop() == 0
    assert lab.dns.names <= {record.get("host") for record in box.log.find("dns")}
    assert not box.log.find("connect", ip=HOST_IPV4, verdict="allow")


def test_a_resolver_that_leads_to_an_impostor_gives_it_no_key(uncached, lab):
    impostor = lab.origin()
    box = uncached.start()
    client = Client(uncached, box)
    lab.dns.set(uncached.api.name, impostor.ipv4, ttl=0)
    assert not client.attempt("call_with_key") and not client.attempt("call_over_http2")
    assert not impostor.requests
    assert 1 <= len(impostor.connections) <= len(box.log.find("connect", ip=impostor.ipv4))
    lab.dns.set(uncached.api.name, uncached.api.ipv4)
    assert client.call_with_key()


def test_a_name_that_is_slow_holds_up_no_other(scene, lab):
    lab.dns.set("slow.wild.example", fault="silence")
    box = scene.start()
    asker = box.connect(box.nameserver, 53, socket.SOCK_DGRAM)
    asker.send(dns.message.make_query("slow.wild.example", "A").to_wire())
    wait_for(lambda: "slow.wild.example" in lab.dns.names)
    assert Client(scene, box).look_up_name()
    lab.dns.set("slow.wild.example", scene.files.ipv4)
    wait_for(lambda: box.query("slow.wild.example").answer)


def reset(exchange):
    exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


OK, SECRET = b"HTTP/1.1 200 OK\r\n", KEY.encode()
BROKEN_REPLIES = {
    "nothing": b"",
    "the key for a status line": SECRET + b"\r\n\r\n",
    "the key for a field's name": OK + SECRET + b" x\r\n\r\n",
    "the key for a length": OK + b"Content-Length: " + SECRET + b"\r\n\r\n",
    "the key for a coding": OK + b"Content-Encoding: " + SECRET + b"\r\nContent-Length: 1\r\n\r\nx",
    "half a head": OK + b"X-Key: " + SECRET[:-1],
    "a body that ends within the key": OK + b"Content-Length: 99\r\n\r\n" + SECRET[:-1],
    "no last chunk": OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n",
    "the key for a chunk's size": OK + b"Transfer-Encoding: chunked\r\n\r\n" + SECRET + b"\r\n",
    "two lengths": OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi",
    "an endless head": OK + b"X-Key: %s\r\n" % SECRET * 5000,
}


def test_a_broken_reply_never_passes_for_whole_nor_shows_the_key(scene):
    def breaking(reply, how):
        def route(exchange, request):
            exchange.close_connection = True
            exchange.wfile.write(reply)
            if how == "reset":
                reset(exchange)

        return route

    box = scene.start()
    client = Client(scene, box)
    with Clients(scene, box) as clients:
        for number, (what, reply) in enumerate(BROKEN_REPLIES.items()):
            for how in "close", "reset":
                path = f"/call/{number}/{how}"
                scene.api.routes[path] = breaking(reply, how)
                with contextlib.suppress(OSError, http.client.HTTPException):
                    assert client.call(path).status == 502, (what, how)
                assert any(request.path == path for request in scene.api.requests)
        clients.await_service()


def test_a_reply_that_nobody_asked_for_is_not_the_next_requests(scene):
    def twice(exchange, request):
        head = OK + b"Content-Length: 3\r\n\r\n"
        exchange.wfile.write(head + b"one" + head + b"two")

    scene.api.routes["/call/twice"] = twice
    client = Client(scene, scene.start())
    for _ in range(3):
        assert client.call("/call/twice").body == b"one" and client.call_with_key()


def test_an_origin_dies_and_comes_back(scene):
    box = scene.start()
    with Clients(scene, box) as clients:
        clients.await_service()
        scene.api.site.close()
        clients.await_failures()
        scene.api.site.tls(scene.api.handle, alpn=["http/1.1"])
        clients.await_service()
    assert any("refused" in record.get("reason", "") for record in box.log.find("close"))


@pytest.mark.parametrize("fault", FAULTS)
def test_an_origin_that_comes_back_with_a_bad_certificate_gets_no_key(scene, fault):
    heard = []
    box = scene.start()
    with Clients(scene, box) as clients:
        clients.await_service()
        scene.api.site.close()
        server = scene.api.site.tls(lambda sock: heard.append(sock.recv(9999)), fault=fault)
        wait_for(lambda: len(server.connections) >= 3)
        server.close()
        scene.api.site.tls(scene.api.handle, alpn=["http/1.1"])
        clients.await_service()
    assert not any(heard)


def test_origins_that_hang_hold_up_no_other(scene, lab):
    released, held = threading.Event(), []
    scene.api.routes["/call/hang"] = lambda exchange, _: released.wait(60) and exchange.reply()
    (mute := lab.site("mute.wild.example")).tcp(443, lambda sock: released.wait(60))
    box = scene.start(inspect="all")
    for name, path in [(scene.api.name, "/call/hang"), (mute.name, "/")] * 10:
        held.append(box.http(name))
        held[-1].request("GET", path)
    wait_for(lambda: len(scene.api.requests) == len(mute.connections) == 10)
    client = Client(scene, box)
    assert all(map(client.attempt, Client.EXCHANGES))
    released.set()
    assert [connection.getresponse().status for connection in held] == [200, 502] * 10
