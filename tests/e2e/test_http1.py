"""HTTP/1.1 through an opened connection: framing, streaming, and what must be refused."""
import contextlib
import hashlib
import http.client
import json
import socket
import threading

import psutil
import pytest

from lab import echo, in_background, read_to_end, seeded_blocks, seeded_sha256, wait_for


@pytest.fixture
def origin(lab):
    return lab.origin("api.example.com")


@pytest.fixture(params=[False, True], ids=["plain", "masked"])
def box(request, keyweir, lab):
    """With a secret bound, replies take another way through the filters."""
    keyweir.env["TOKEN"] = "canary-real-value"
    return keyweir.start(
        allow=["api.example.com"], inspect="all", secrets=["TOKEN@api.example.com"] * request.param
    )


def head(path="/", *fields, method="GET"):
    return "\r\n".join(
        [f"{method} {path} HTTP/1.1", "Host: api.example.com", *fields, "", ""]
    ).encode()


def read_head(sock):
    data = b""
    while not data.endswith(b"\r\n\r\n") and (byte := sock.recv(1)):
        data += byte
    return data


def reply_on(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return response


def scripted(lab, script):
    """An origin that answers each head with the next item: bytes, or a function of the socket."""
    steps = iter(script)

    def serve(sock):
        while read_head(sock):
            step = next(steps)
            sock.sendall(step) if isinstance(step, bytes) else step(sock)

    site = lab.site("api.example.com")
    site.tls(serve)
    site.tcp(80, serve)
    return site


def test_one_connection_serves_many_requests_with_their_framing(origin, box):
    connection = box.http(origin.name)
    for method, path, length, size in [
        ("GET", "/bytes/70000", "70000", 70000),
        ("HEAD", "/bytes/5", "5", 0),
        ("GET", "/status/204", None, 0),
        ("GET", "/status/304", None, 0),
        ("GET", "/bytes/300000?chunked=1", None, 300000),
        ("GET", "/bytes/0", "0", 0),
    ]:
        connection.request(method, path)
        response = connection.getresponse()
        assert response.headers["Content-Length"] == length
        assert hashlib.sha256(response.read()).hexdigest() == seeded_sha256(size)
    assert len(origin.connections) == 1


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_upload_arrives_intact(origin, box, chunked):
    size = 30 << 20
    response = box.request(
        origin.url + "/upload",
        "PUT",
        seeded_blocks(size),
        {} if chunked else {"Content-Length": size},
    )
    assert json.loads(response.body) == {"size": size, "sha256": seeded_sha256(size)}
    assert box.log.wait("http")["sent"] == size


def test_events_pass_as_they_come(origin, box):
    connection = box.http(origin.name)
    connection.request("GET", "/events?count=3&hold=1")
    response = connection.getresponse()
    for number in range(3):
        assert response.read(9) == b"data: %d\n\n" % number
        origin.proceed.release()
    assert response.read() == b""


def test_100_continue_passes(origin, box):
    sock = box.tls(origin.name)
    sock.sendall(head("/", "Expect: 100-continue", "Content-Length: 4", method="POST"))
    assert read_head(sock).startswith(b"HTTP/1.1 100 ")
    sock.sendall(b"body")
    assert json.load(reply_on(sock))["body"] == "body"


def test_interim_replies_and_trailers_pass_and_alt_svc_does_not(lab, box):
    scripted(
        lab,
        [
            b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 Fine\r\n"
            b'Alt-Svc: h3=":443"\r\nTransfer-Encoding: chunked\r\n\r\n'
            b"2;ext=1\r\nhi\r\n0\r\nX-Sum: 7\r\n\r\n"
        ],
    )
    sock = box.tls("api.example.com")
    sock.sendall(head("/", "Connection: close"))
    assert read_to_end(sock) == (
        b"HTTP/1.1 103 \r\nLink: </a>\r\n\r\nHTTP/1.1 200 Fine\r\nTransfer-Encoding: chunked\r\n"
        b"Connection: close\r\n\r\n2\r\nhi\r\n0\r\nX-Sum: 7\r\n\r\n"
    )


def test_a_final_reply_during_an_upload_passes(lab, box):
    release = threading.Event()
    scripted(
        lab,
        [
            lambda sock: (
                sock.sendall(b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n"),
                release.wait(20),
                sock.close(),
            )
        ],
    )
    sock = box.tls("api.example.com")
    sock.sendall(head("/", "Content-Length: 999999999", method="PUT") + bytes(1000))
    assert reply_on(sock).status == 413
    release.set()
    assert sock.recv(1) == b""


def test_a_reply_that_ends_with_its_connection_is_whole_and_the_client_goes_on(lab, box):
    site = scripted(
        lab, [lambda sock: (sock.sendall(b"HTTP/1.0 200 OK\r\n\r\nall of it"), sock.close())] * 2
    )
    connection = box.http(site.name)
    for _ in range(2):
        connection.request("POST", "/")
        assert connection.getresponse().read() == b"all of it"
    assert len(site.connections) == 2


@pytest.mark.parametrize(
    "start", [b"Content-Length: 10\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]
)
def test_a_reply_that_is_cut_short_stays_so(lab, box, start):
    site = scripted(
        lab, [lambda sock: (sock.sendall(b"HTTP/1.1 200 OK\r\n" + start), sock.close())]
    )
    with pytest.raises(http.client.IncompleteRead) as raised:
        box.request(f"https://{site.name}/")
    assert raised.value.partial == b"half" and "cut short" in box.log.wait("http")["reason"]


def test_a_cut_reply_that_has_no_framing_ends_in_a_reset(lab, box):
    start = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"
    site = scripted(lab, [lambda sock: (sock.sendall(start), sock.close())])
    sock = box.connect(site.name, 80)
    sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
    with pytest.raises(ConnectionResetError):
        read_to_end(sock)


@pytest.mark.parametrize("method, status", [("GET", 200), ("POST", 502)])
def test_only_a_safe_request_is_repeated_when_the_origin_hangs_up(lab, box, method, status):
    fine = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
    site = scripted(lab, [fine, lambda sock: sock.close(), fine])
    connection = box.http(site.name)
    for expected in 200, status:
        connection.request(method, "/")
        response = connection.getresponse()
        assert (response.status, bool(response.read())) == (expected, expected == 502)


@pytest.mark.parametrize(
    "reply",
    [
        b"nonsense\r\n\r\n",
        b"HTTP/1.1 101 Switching\r\nUpgrade: h2c\r\nConnection: upgrade\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
    ],
)
def test_a_malformed_reply_gives_502(lab, box, reply):
    response = box.request(f"https://{scripted(lab, [reply]).name}/")
    assert response.status == 502 and b"malformed" in response.body


@pytest.mark.parametrize(
    "odd",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nX-A: 1 2\r\nContent-Length: 2\r\n\r\nhi",
        b"HTTP/1.1 200 OK\r\nStatus Code: 200\r\nX-A : 1 2\r\nContent-Length: 2\r\n\r\nhi",
        b"HTTP/1.1 200 OK\r\nX-A: 1\r\n\t2\r\nContent-Length: 2\r\n\r\nhi",
        b"HTTP/1.1 200 OK\nX-A: 1\r2\nContent-Length: 2\n\nhi",
    ],
    ids=["two lengths", "spaces in names", "folded", "LF"],
)
def test_an_odd_reply_is_written_anew_and_its_connection_is_not_used_again(lab, keyweir, odd):
    clean = b"HTTP/1.1 200 OK\r\nX-A: 1 2\r\nContent-Length: 2\r\n\r\nhi"
    site = scripted(lab, [clean, odd, clean])
    sock = keyweir.start(allow=[site.name], inspect="all").tls(site.name)
    for connections in 1, 1, 2:
        sock.sendall(head())
        assert read_head(sock) + sock.recv(2) == clean
        assert len(site.connections) == connections


def test_a_key_in_an_odd_reply_is_masked(lab, keyweir):
    keyweir.env["TOKEN"] = key = "canary-real-value"
    reply = (
        f"HTTP/1.1 200{key}\nA b: {key}\nA: 1\n {key}\nTransfer-Encoding : chunked\n\n"
        f"6 ;{key}\n{key[:6]}\nb\n{key[6:]}\n0\nB :{key}\n\n"
    )
    site = scripted(lab, [reply.encode()])
    sock = keyweir.start(allow=[site.name], secrets=[f"TOKEN@{site.name}"]).tls(site.name)
    sock.sendall(head("/", "Connection: close"))
    received = read_to_end(sock)
    assert received.count(b"*") == 4 * len(key) and b"canary" not in received


def test_any_method_and_raw_bytes_in_a_target_are_forwarded_under_the_rules(lab, keyweir):
    seen = []

    def serve(sock):
        while request := read_head(sock):
            seen.append(request.partition(b" HTTP/1.1")[0].decode())
            sock.sendall(b"HTTP/1.1 204 OK\r\n\r\n")

    site = lab.site("api.example.com")
    site.tcp(80, serve)
    block = [{"host": site.name, "methods": ["DELETE"]}, f"{site.name}/caf%C3%A9"]
    box = keyweir.start(allow=[site.name], block=block)
    allowed = ["GET /?q=café", "LIST /", "get /日本語", "VERSION-CONTROL /", 'M_1! /a|b{"c"}^`<>']
    sock = box.connect(site.name, 80)
    for line in [*allowed, "delete /", "GET /café", "connect /"]:
        method, target = line.split()
        sock.sendall(head(target, method=method))
        response = reply_on(sock)
        response.read()
        assert (line, response.status) == (line, 204 if line in allowed else 403)
    sock.sendall(b"GET /caf%C3%A9\xa0 HTTP/1.1\r\nHost: api.example.com\r\n\r\n")
    assert reply_on(sock).status == 403
    assert seen == allowed
    assert box.log.wait("http", method="LIST")["status"] == 204


def test_an_early_reply_that_ends_the_origins_connection_says_so(lab, box):
    scripted(lab, [b"HTTP/1.1 401 No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"])
    sock = box.tls("api.example.com")
    sock.sendall(head("/", "Content-Length: 1000", method="PUT"))
    response = reply_on(sock)
    assert (response.status, response.headers["Connection"]) == (401, "close")


def test_an_origin_that_is_down_gives_502(lab, box):
    response = box.request(f"https://{lab.site('api.example.com').name}/")
    assert response.status == 502 and b"Connection refused" in response.body


def test_a_half_close_passes_and_http_10_works(origin, box):
    sock = box.connect(origin.name, 80)
    sock.sendall(b"GET /bytes/100000?chunked=1 HTTP/1.0\r\n\r\n")
    sock.shutdown(socket.SHUT_WR)
    assert read_to_end(sock).partition(b"\r\n\r\n")[2] == b"".join(seeded_blocks(100000))
    assert origin.requests[0].headers["Host"] == origin.name
    assert "reason" not in box.log.wait("close")


def test_a_websocket_carries_frames_both_ways(lab, box):
    site = scripted(
        lab,
        [
            lambda sock: (
                sock.sendall(
                    b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                    b"\x81\x02hi"
                ),
                echo(sock),
            )
        ],
    )
    sock = box.tls(site.name)
    sock.sendall(head("/", "Connection: keep-alive, Upgrade", "Upgrade: websocket"))
    assert b"Upgrade: websocket" in read_head(sock)
    frame = b"\x82\x7e\x80\x00" + bytes(0x8000)
    sock.sendall(frame)
    assert sock.makefile("rb").read(4 + len(frame)) == b"\x81\x02hi" + frame


def test_a_refused_upgrade_does_not_open_a_tunnel(origin, box):
    sock = box.tls(origin.name)
    sock.sendall(
        head("/", "Connection: Upgrade", "Upgrade: websocket")
        + b"GET /inner HTTP/1.1\r\nHost: other.example\r\nConnection: close\r\n\r\n"
    )
    assert b"HTTP/1.1 421 " in read_to_end(sock)
    assert [request.path for request in origin.requests] == ["/"]


BAD_REQUESTS = {
    "two lengths": (head("/", "Content-Length: 1", "Content-Length: 2", method="POST"), 400),
    "a list of lengths": (head("/", "Content-Length: 1, 1", method="POST"), 400),
    "a signed length": (head("/", "Content-Length: +1", method="POST"), 400),
    "length and chunks": (head("/", "Content-Length: 4", "Transfer-Encoding: chunked"), 400),
    "chunks and length": (head("/", "Transfer-Encoding: chunked", "Content-Length: 4"), 400),
    "another coding": (head("/", "Transfer-Encoding: gzip, chunked", method="POST"), 400),
    "chunked twice": (head("/", *["Transfer-Encoding: chunked"] * 2, method="POST"), 400),
    "space before colon": (head("/", "Transfer-Encoding : chunked", method="POST"), 400),
    "bad chunk": (head("/", "Transfer-Encoding: chunked", method="POST") + b"1\r\nxyz\r\n", 400),
    "folded": (head("/", "X-A: 1", " Host: other.example"), 400),
    "bare LF": (head("/", "X-A: 1\nX-B: 2"), 400),
    "bare CR": (head("/", "X-A: 1\rX-B: 2"), 400),
    "NUL": (head("/", "X-A: 1\0"), 400),
    "two hosts": (head("/", "Host: other.example"), 400),
    "no host": (b"GET / HTTP/1.1\r\n\r\n", 400),
    "user in host": (b"GET / HTTP/1.1\r\nHost: api.example.com:1@other.example\r\n\r\n", 400),
    "another port": (b"GET / HTTP/1.1\r\nHost: api.example.com:8443\r\n\r\n", 421),
    "foreign target": (head("https://other.example/"), 421),
    "CONNECT": (head("other.example:443", method="CONNECT"), 403),
    "huge": (head("/", "X-A: " + "a" * (129 << 10)), 431),
    "many": (head("/", *["A: 1"] * 1100), 431),
    "binary": (bytes(range(256)), 400),
    "binary without a line's end": (b"\x16\x03\x01", 400),
    "a space in the target": (head("/a b"), 400),
    "a tab in the target": (head("/a\tb"), 400),
    "a CR in the target": (head("/a\rb"), 400),
    "no token for a method": (head(method="GET:"), 400),
    "no version": (b"GET /\r\n", 400),
    "another version": (b"GET / HTTP/2.0\r\nHost: api.example.com\r\n\r\n", 400),
}


def test_bad_requests_are_refused_and_never_reach_the_origin(origin, keyweir):
    box = keyweir.start(allow=[origin.name], inspect="all")
    for name, (request, status) in BAD_REQUESTS.items():
        sock = box.tls(origin.name)
        sock.sendall(request)
        response = reply_on(sock)
        assert (name, response.status) == (name, status) and response.headers["X-Keyweir-Denied"]
        assert (b"network policy" in response.read()) == (status in (403, 421)), name
    wait_for(lambda: len(box.log.find("http", verdict="deny")) == len(BAD_REQUESTS))
    assert not origin.requests


def test_long_headers_and_absolute_targets_pass(origin, box):
    sock = box.tls(origin.name)
    sock.sendall(head("https://API.example.com?q=1", *[f"X-{n}: {'v' * 30000}" for n in range(4)]))
    assert json.load(reply_on(sock))["path"] == "/?q=1"


@pytest.mark.release
@pytest.mark.parametrize("inspect", ["needed", "all"])
def test_memory_stays_flat_over_a_gibibyte_with_a_reader_that_stalls(origin, keyweir, inspect):
    box = keyweir.start(allow=[origin.name], inspect=inspect)
    gate, connection = psutil.Process(box.gate_pid), box.http(origin.name)
    connection.request("GET", f"/bytes/{1 << 30}")
    response, before, size = connection.getresponse(), gate.memory_info().rss, 0
    other = in_background(box.request, origin.url + "/bytes/50000000")
    other.join()
    assert len(origin.requests) == 2
    with contextlib.closing(response):
        while piece := response.read(1 << 24):
            size += len(piece)
            assert gate.memory_info().rss < before + (4 << 20)
    assert size == 1 << 30
