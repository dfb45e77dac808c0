"""Upgrades to protocols that the gate cannot read, as kubectl and docker ask for them."""
import http.client
import socket

import pytest

from lab import read_to_end

NAME = "api.example.com"
SPDY = "POST /exec HTTP/1.1\r\nContent-Length: 0\r\nUpgrade: SPDY/3.1"


def ask(sock, start, body=b""):
    """Sends a request, and returns the reply's head."""
    sock.sendall(f"{start}\r\nHost: {NAME}\r\nConnection: Upgrade\r\n\r\n".encode() + body)
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := sock.recv(1)):
        head += byte
    return head.decode()


@pytest.fixture
def site(lab):
    """Agrees to any upgrade. It then sends the request's body, and the rest once that has ended."""

    def serve(sock):
        stream = sock.makefile("rb")
        stream.readline()
        headers = http.client.parse_headers(stream)
        site.offers.append(headers["Upgrade"])
        protocol = headers["X-Choose"] or headers["Upgrade"]
        if not protocol:
            sock.sendall(b"HTTP/1.1 204 OK\r\n\r\n")
            return
        body = stream.read(int(headers["Content-Length"] or 0))
        sock.sendall(b"HTTP/1.1 101 UPGRADED\r\nUpgrade: %s\r\n\r\n" % protocol.encode() + body)
        sock.sendall(stream.read(5))
        sock.sendall(stream.read().upper())

    site = lab.site(NAME)
    site.offers = []
    site.tcp(80, serve)
    site.tls(serve, alpn=["h2", "http/1.1"])
    return site


def test_kubectls_upgrade_passes_opened_tls(site, keyweir):
    box = keyweir.start(allow=[NAME], inspect="all")
    sock = box.tls(NAME)
    assert "Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n" in ask(sock, SPDY)
    sock.sendall(b"\x80\x03\0\r\n")
    assert sock.recv(5) == b"\x80\x03\0\r\n"


def test_dockers_upgrade_has_a_body_and_outlives_a_half_close(site, keyweir):
    box = keyweir.start(allow=[NAME])
    sock = box.connect(NAME, 80)
    head = ask(sock, "POST /exec/1/start HTTP/1.1\r\nContent-Length: 2\r\nUpgrade: tcp", b"{}")
    assert head.startswith("HTTP/1.1 101 ")
    sock.sendall(b"first" + b"input" * 100000)
    sock.shutdown(socket.SHUT_WR)
    assert read_to_end(sock) == b"{}first" + b"INPUT" * 100000
    assert box.log.wait("http", status=101)["sent"] == 500007


def test_a_tunnel_counts_against_the_upload_limit(site, keyweir):
    box = keyweir.start(allow=[NAME], limits={"upload": "10K"})
    sock = box.connect(NAME, 80)
    assert " 101 " in ask(sock, "GET / HTTP/1.1\r\nUpgrade: DERP")
    with pytest.raises(ConnectionError):
        sock.sendall(bytes(20000))
        read_to_end(sock)
    assert box.log.wait("http", verdict="deny")["sent"] < 10240


def test_no_upgrade_lets_the_sandbox_send_requests_unseen(site, keyweir):
    box = keyweir.start(allow=[NAME])
    for protocol in "h2c", "H2C-14", "HTTP/2.0", "TLS/1.2":
        assert " 204 " in ask(box.connect(NAME, 80), f"GET / HTTP/1.1\r\nUpgrade: {protocol}")
    chosen = ask(box.connect(NAME, 80), "GET / HTTP/1.1\r\nUpgrade: a, h2c, b\r\nX-Choose: h2c")
    assert " 502 " in chosen
    assert site.offers == [None] * 4 + ["a, b"]


def test_nothing_follows_an_upgrade_that_the_origin_declined(lab, keyweir):
    origin = lab.origin(NAME)
    sock = keyweir.start(allow=[NAME]).connect(NAME, 80)
    inner = b"GET /inner HTTP/1.1\r\nHost: other.example\r\nConnection: close\r\n\r\n"
    assert " 200 " in ask(sock, SPDY, inner)
    assert b"HTTP/1.1 421 " in read_to_end(sock)
    assert [request.path for request in origin.requests] == ["/exec"]


@pytest.mark.parametrize(
    "settings, rule",
    [
        (dict(allow=[NAME], secrets=[f"TOKEN@{NAME}"]), "secret TOKEN"),
        (dict(allow=[f"{NAME}/exec"]), f"{NAME}/exec"),
        (dict(allow=[NAME], block=[f"{NAME}/admin"]), f"{NAME}/admin"),
        (dict(allow=[{"host": NAME, "limits": {"tokens": 100}}]), NAME),
    ],
    ids=["secret", "allowed path", "blocked path", "tokens"],
)
def test_a_tunnel_that_would_hide_what_must_be_checked_is_named(site, keyweir, settings, rule):
    keyweir.env["TOKEN"] = "canary-real-value"
    box = keyweir.start(**settings)
    assert " 403 " in ask(box.tls(NAME), SPDY)
    assert box.stop() == 0 and not site.connections
    at_once, summary = [line for line in box.stderr.splitlines() if "upgrade to SPDY/3.1" in line]
    assert f"POST {NAME}/exec" in at_once and f"POST {NAME}/exec" in summary
    assert rule in summary.partition("(")[2]
