"""A connection to an origin outlives the sandbox's, and its next use is checked anew."""
import socket
import struct
import time

import psutil
import pytest

from lab import sandboxfile, wait_for
from lab.http2 import Http2

NAME = "api.example.com"
URL = f"https://{NAME}"
AGAIN = "an idle connection to this address is used again"
KEYS = {"allow": [NAME, "other.example.com"], "secrets": [f"TOKEN@{NAME}"], "inspect": "all"}


@pytest.fixture
def box(lab, keyweir):
    keyweir.env["TOKEN"] = "canary-real-value"
    return keyweir.start(**KEYS)


def call(box, url=URL, method="GET", **options):
    """One request on a connection of its own, which the gate has seen end."""
    ended = len(box.log.find("close"))
    response = box.request(url, method, **options)
    wait_for(lambda: len(box.log.find("close")) > ended)
    return response


def test_each_use_has_its_record_and_its_own_headers(lab, box):
    api = lab.origin(NAME)
    call(box, headers={"Authorization": f"Bearer {box.env['TOKEN']}"})
    assert call(box).status == 200 and len(api.connections) == 1
    assert [r.headers["Authorization"] for r in api.requests] == ["Bearer canary-real-value", None]
    first, second = box.log.find("connect")
    assert (first.get("reason"), second["reason"]) == (None, AGAIN)
    assert first["ip"] == second["ip"] == api.connections[0] and first["conn"] != second["conn"]


def test_names_that_share_an_address_share_no_connection(lab, box):
    api = lab.origin(NAME)
    lab.dns.set("other.example.com", api.ipv4, api.ipv6)
    call(box)
    assert call(box, "https://other.example.com").status == 502 and len(api.requests) == 1


@pytest.mark.parametrize("private", [False, True])
def test_a_name_that_has_moved_leaves_its_old_connection(lab, box, private):
    api, elsewhere = lab.origin(NAME), lab.origin(private=private)
    lab.dns.set(NAME, api.ipv4, ttl=1)
    call(box)
    client = box.http(NAME)
    lab.dns.set(NAME, elsewhere.ipv4)
    time.sleep(1.1)  # the TTL
    client.request("GET", "/")
    assert client.getresponse().status == (403 if private else 502)
    assert len(api.requests) == 1 and len(elsewhere.connections) == (not private)


def test_a_reload_or_a_revocation_closes_what_is_idle(lab, keyweir, box):
    api = lab.origin(NAME)
    call(box)
    keyweir.write("Sandboxfile", sandboxfile(**KEYS, block=["gone.example"]))
    for count, order in enumerate([["reload", box.id], ["secret", "revoke", box.id, "TOKEN"]], 2):
        assert keyweir(*order).returncode == 0
        assert call(box).status == 200 and len(api.connections) == count


@pytest.mark.parametrize("scheme", ["NTLM", "negotiate"])
def test_a_login_that_belongs_to_a_connection_is_not_handed_on(lab, box, scheme):
    other = lab.origin("other.example.com")
    call(box, other.url)
    call(box, other.url, headers={"Authorization": f"{scheme} TlRMTVNTUAAB"})
    call(box, other.url)
    before, login, after = (request.peer for request in other.requests)
    assert login not in (before, after)


def test_what_cannot_be_repeated_gets_no_connection_that_may_be_closing(lab, box):
    api = lab.origin(NAME)
    call(box)
    time.sleep(1.1)
    assert call(box, method="POST", body=b"once").status == 200 and len(api.connections) == 2


def test_an_origin_that_hangs_up_while_netd_decides_is_dialled_again(lab, box):
    def serve(sock):
        server = Http2(sock)
        server.whole(1)
        server.send_headers(1, [(":status", "200")])
        server.send_body(1, b"done", end=True)
        server.until(lambda: False)

    origin, netd = lab.site(NAME).tls(serve, alpn=["h2"]), psutil.Process(box.netd_pid)
    call(box)
    client = box.http(NAME)
    netd.suspend()
    try:
        client.request("POST", "/", b"once")
        time.sleep(0.1)  # for the gate to ask
        origin.hang_up()
        time.sleep(0.1)
    finally:
        netd.resume()
    assert client.getresponse().read() == b"done"


def test_an_origin_that_hung_up_meanwhile_is_dialled_again(lab, box):
    api = lab.origin(NAME)
    call(box)
    for server in api.site.servers:
        server.hang_up()
    assert call(box, method="POST", body=b"once").status == 200
    assert len(api.connections) == len(api.requests) == 2


@pytest.mark.parametrize("version", ["http/1.1", "h2"])
def test_the_rest_of_an_abandoned_reply_reaches_nobody(lab, box, version):
    def serve_http2(sock):
        server = Http2(sock)
        for number in 1, 3:
            slow = server.head(number).headers[":path"].startswith("/events")
            server.send_headers(number, [(":status", "200")])
            server.send_body(number, b"data: 0" if slow else b"/next", end=not slow)
        server.until(lambda: False)

    if version == "h2":
        lab.site(NAME).tls(serve_http2, alpn=["h2"])
    else:
        lab.origin(NAME)
    client = box.http(NAME)
    client.request("GET", "/events?hold=1")
    with client.getresponse() as response:
        assert response.read(7) == b"data: 0"
    client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()  # with a reset, since a FIN may be a half-close
    box.log.wait("close")
    body = call(box, f"{URL}/next").body
    assert b"/next" in body and b"data:" not in body


def test_a_crowd_of_idle_clients_holds_few_origins_and_each_is_still_served(lab, box):
    api = lab.origin(NAME)
    clients = []

    def ask(client, number):
        client.request("GET", f"/{number}/")
        assert f"/{number}/".encode() in client.getresponse().read()

    for number in range(200):
        ask(client := box.http(NAME), number)
        clients.append(client)
        time.sleep(0.11 if number % 50 == 49 else 0)  # after which a client counts as idle
    assert len(api.connections) < 150
    for number, client in enumerate(clients):
        ask(client, number)
