"""HTTP/2 on either side, and on both."""
import json
import queue
import ssl

import pytest

from lab import read_to_end, seeded_blocks, seeded_sha256, wait_for
from lab.http2 import Http2

NAME = "api.example.com"
KEY = "canary-real-value"
CANCEL, REFUSED_STREAM, ENHANCE_YOUR_CALM = 8, 7, 11
OK = [(":status", "200")]


@pytest.fixture
def box(lab, keyweir):
    keyweir.env["TOKEN"] = KEY
    return keyweir.start(allow=[NAME], block=[f"{NAME}/admin"], secrets=[f"TOKEN@{NAME}"])


def client_of(box):
    return Http2(box.tls(NAME, alpn=["h2"]), NAME)


def serve_http2(lab, script):
    def serve(sock):
        server = Http2(sock)
        script(server)
        server.until(lambda: False)

    site = lab.site(NAME)
    site.tls(serve, alpn=["h2"])
    return site


def test_many_streams_reach_an_http1_origin_through_the_same_filters(lab, box):
    origin, client = lab.origin(NAME), client_of(box)
    downloads = [client.request(f"/bytes/{100000 + n}") for n in range(40)]
    denied = client.request("/admin")
    echo = client.request(
        "/", ("authorization", box.env["TOKEN"]), ("cookie", "a=1"), ("cookie", "b=2")
    )
    upload = client.request("/upload", method="POST", end=False)
    client.send_body(upload, b"".join(seeded_blocks(3 << 20)), end=True)
    for n, number in enumerate(downloads):
        assert client.whole(number).body == b"".join(seeded_blocks(100000 + n))
    assert client.whole(denied).headers[":status"] == "403"
    headers = json.loads(client.whole(echo).body)["headers"]
    assert (headers["authorization"], headers["cookie"]) == ("*" * len(KEY), "a=1; b=2")
    assert json.loads(client.whole(upload).body)["sha256"] == seeded_sha256(3 << 20)
    assert "/admin" not in [request.path for request in origin.requests]


def test_an_http1_client_reaches_an_http2_origin(lab, box):
    def script(server):
        for number in 1, 3:
            request = server.whole(number)
            server.send_headers(number, OK + [("x-seen", request.headers["x-api-key"])])
            server.send_body(number, request.body, end=True)

    site = serve_http2(lab, script)
    connection, data = box.http(NAME), b"".join(seeded_blocks(2 << 20))
    for body in data, None:
        connection.request("POST", "/", body, {"X-Api-Key": box.env["TOKEN"], "Keep-Alive": "5"})
        response = connection.getresponse()
        assert (response.headers["x-seen"], response.read()) == ("*" * len(KEY), body or b"")
    assert len(site.connections) == 1


def test_both_directions_stream_at_once_and_trailers_pass_masked(lab, box):
    def script(server):
        request = server.head(1)
        assert request.headers["te"] == "trailers"
        server.send_headers(1, OK)
        for count in 1, 2, 3:
            server.until(lambda: len(request.body) == count)
            server.send_body(1, request.body[-1:].upper())
        server.send_headers(
            1, [("x-theirs", server.whole(1).trailers["x-sum"]), ("x-key", KEY)], True
        )

    serve_http2(lab, script)
    client = client_of(box)
    number = client.request("/", ("te", "trailers"), method="POST", end=False)
    for letter in b"x", b"y", b"z":
        client.send_body(number, letter)
        client.until(lambda: client.messages[number].body.endswith(letter.upper()))
    client.send_headers(number, [("x-sum", "3")], end=True)
    assert client.whole(number).trailers == {"x-theirs": "3", "x-key": "*" * len(KEY)}


def test_resets_pass_in_both_directions(lab, box):
    seen = queue.Queue()

    def script(server):
        server.head(1)
        server.send_headers(1, OK)
        server.until(lambda: server.messages[1].reset)
        seen.put(server.messages[1].reset)
        server.head(3)
        server.send_headers(3, OK)
        server.connection.reset_stream(3, ENHANCE_YOUR_CALM)
        server.flush()

    serve_http2(lab, script)
    client = client_of(box)
    client.head(client.request())
    client.connection.reset_stream(1, CANCEL)
    client.flush()
    assert seen.get(timeout=20) == CANCEL
    assert client.whole(client.request()).reset == ENHANCE_YOUR_CALM


def test_a_stream_that_the_origin_refused_untouched_is_tried_again(lab, box):
    def script(server):
        server.head(1)
        server.connection.reset_stream(1, REFUSED_STREAM)
        server.flush()
        server.head(3)
        server.send_headers(3, OK, end=True)

    serve_http2(lab, script)
    assert box.request(f"https://{NAME}/", "DELETE").status == 200


def test_a_slow_reader_stalls_only_its_own_stream(lab, box):
    sent = []

    def script(server):
        server.head(1)
        server.send_headers(1, OK)
        while not server.messages[3].headers:
            while server.connection.local_flow_control_window(1) >= 16384:
                server.send_body(1, bytes(16384))
                sent.append(16384)
            server.until(
                lambda: server.messages[3].headers
                or server.connection.local_flow_control_window(1) >= 16384
            )
        server.send_headers(3, OK)
        server.send_body(3, bytes(5 << 20), end=True)

    serve_http2(lab, script)
    client = client_of(box)
    client.stalled.add(client.request())
    wait_for(lambda: sum(sent) >= 1 << 20)
    assert len(client.whole(client.request()).body) == 5 << 20
    assert sum(sent) < 2 << 20


def test_http2_without_tls_stays_http2(lab, box):
    def serve(sock):
        server = Http2(sock)
        server.send_headers(1, OK + [("x-path", server.whole(1).headers[":path"])], end=True)
        read_to_end(sock)

    lab.site(NAME).tcp(80, serve)
    client = Http2(box.connect(NAME, 80), NAME)
    assert client.whole(client.request("/plain")).headers["x-path"] == "/plain"


def test_smuggling_shapes_never_reach_the_origin(lab, box):
    origin, client = lab.origin(NAME), client_of(box)
    numbers = [
        client.request(*arguments)
        for arguments in [
            ("/", ("x-a", "1\r\nHost: other.example")),
            ("/", ("x-a\r\nx-b", "1")),
            ("/ HTTP/1.1\r\nHost: other.example\r\n\r\nGET /",),
            ("/", ("transfer-encoding", "chunked")),
            ("/", ("content-length", "5")),
            ("/", ("host", "other.example")),
            ("/", (":path", "/admin")),
            ("/", *[(f"x-{n}", "v" * 15000) for n in range(9)]),
        ]
    ]
    numbers.append(client.request(authority="other.example"))
    numbers.append(client.request(method="GET /admin"))
    numbers.append(client.request("/", ("content-length", "1"), method="POST", end=False))
    client.send_body(numbers[-1], b"xGET /admin HTTP/1.1\r\n\r\n")
    outcomes = [(client.whole(n).headers or {}).get(":status", "reset") for n in numbers]
    assert outcomes == ["reset"] * 5 + ["421", "reset", "431", "421", "reset", "reset"]
    assert client.whole(client.request("/fine")).headers[":status"] == "200"
    assert [request.path for request in origin.requests if request.sha256] == ["/fine"]
    wait_for(lambda: len(box.log.find("http", verdict="deny")) == len(numbers))


def frame(kind, number, payload=b""):
    return len(payload).to_bytes(3, "big") + bytes([kind, 0]) + number.to_bytes(4, "big") + payload


@pytest.mark.parametrize("flood", ["resets", "continuations"])
def test_a_flood_ends_that_connection_only(lab, box, flood):
    lab.origin(NAME)
    bystander, client = client_of(box), client_of(box)
    with pytest.raises((ConnectionError, ssl.SSLError)):
        if flood == "continuations":
            client.sock.sendall(frame(1, 1, b"\x82") + frame(9, 1) * 1000)
        for _ in range(2000 * (flood == "resets")):
            client.connection.reset_stream(client.request("/admin"), CANCEL)
        client.until(lambda: False)
    reason = box.log.wait("close", verdict="deny")["reason"]
    # A recent nghttp2 stops both by itself: resets later than the gate does, continuations sooner.
    assert ("a flood of resets" if flood == "resets" else "CONTINUATION") in reason
    assert bystander.whole(bystander.request()).headers[":status"] == "200"
