"""HTTP/2 on either side, and on both."""
import json
import queue
import ssl

import pytest

from lab import read_to_end, seeded_blocks, seeded_sha256, wait_for
from lab.http2 import Http2
from lab.origin import Origin

NAME = "api.example.com"
KEY = "canary-real-value"
NO_ERROR, PROTOCOL_ERROR, STREAM_CLOSED, REFUSED_STREAM, CANCEL = 0, 1, 5, 7, 8
ENHANCE_YOUR_CALM, HTTP_1_1_REQUIRED = 11, 13
DATA, HEADERS, GOAWAY, CONTINUATION = 0, 1, 7, 9
END_STREAM, END_HEADERS = 1, 4
OK = [(":status", "200")]


@pytest.fixture
def box(lab, keyweir):
    keyweir.env["TOKEN"] = KEY
    return keyweir.start(allow=[NAME], block=[f"{NAME}/admin"], secrets=[f"TOKEN@{NAME}"])


def client_of(box):
    return Http2(box.tls(NAME, alpn=["h2"]), NAME)


def frame(kind, number, payload=b"", flags=0):
    size = len(payload).to_bytes(3, "big")
    return size + bytes([kind, flags]) + number.to_bytes(4, "big") + payload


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


def test_a_refused_upload_is_sent_again_whole(lab, box):
    def script(server):
        server.until(lambda: len(server.messages[1].body) > 30000)
        server.connection.reset_stream(1, REFUSED_STREAM)
        server.flush()
        body = server.whole(3).body
        server.send_headers(3, OK)
        server.send_body(3, body, end=True)

    serve_http2(lab, script)
    data = b"".join(seeded_blocks(300000))
    assert box.request(f"https://{NAME}/", "POST", data).body == data


def requiring_http1(lab, refuse):
    """An origin that offers both versions, and answers in HTTP/1.1 alone."""
    origin = Origin(lab.site(NAME))

    def serve(sock):
        if sock.selected_alpn_protocol() != "h2":
            return origin.handle(sock)
        server = Http2(sock)
        refuse(server)
        server.flush()
        read_to_end(sock)

    origin.site.tls(serve, alpn=["h2", "http/1.1"])
    return origin


REFUSALS = {
    "reset": lambda connection: connection.reset_stream(1, HTTP_1_1_REQUIRED),
    "goaway": lambda connection: connection.close_connection(HTTP_1_1_REQUIRED),
    "goaway before it": lambda connection: connection.close_connection(HTTP_1_1_REQUIRED, None, 0),
}


@pytest.mark.parametrize("how", REFUSALS)
def test_an_origin_that_requires_http1_gets_it(lab, box, how):
    origin = requiring_http1(lab, lambda server: (server.head(1), REFUSALS[how](server.connection)))
    data = b"".join(seeded_blocks(300000))
    assert box.request(origin.url + "/upload", "POST", data).status == 200
    assert box.request(origin.url + "/next").status == 200
    assert len(origin.connections) == 3  # the second request does not try HTTP/2
    client = client_of(box)
    assert client.whole(client.request("/last")).headers[":status"] == "200"
    assert [(r.path, r.body) for r in origin.requests] == [
        ("/upload", data),
        ("/next", b""),
        ("/last", b""),
    ]


def test_a_refusal_after_more_than_the_gate_keeps_goes_to_the_client(lab, box):
    origin = requiring_http1(
        lab, lambda server: (server.whole(1), REFUSALS["reset"](server.connection))
    )
    client = client_of(box)
    number = client.request("/upload", method="POST", end=False)
    client.send_body(number, bytes(5 << 20), end=True)
    assert client.whole(number).reset == HTTP_1_1_REQUIRED and not origin.requests
    assert box.request(origin.url + "/upload", "POST", bytes(5 << 20)).status == 200


def upload_with_curl(box, path, size):
    result = box.sh(
        f"head -c {size} /dev/zero | curl -sS -m 30 --http2 --data-binary @- "
        f"-w ' %{{http_code}}' https://{NAME}{path}"
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_curl_gets_the_status_and_reason_of_a_denied_upload(lab, keyweir):
    origin = lab.origin(NAME)
    box = keyweir.start(allow=[NAME], block=[f"{NAME}/admin"], limits={"upload": "100K"})
    for size in 300000, 5000000:
        denied, limited = (upload_with_curl(box, path, size) for path in ("/admin", "/"))
        assert "a block rule covers" in denied and denied.endswith(" 403")
        assert "upload" in limited and limited.endswith(" 429")
    assert not origin.requests


@pytest.mark.parametrize("origin_speaks", ["http/1.1", "h2"])
def test_curl_gets_an_origins_early_reply(lab, box, origin_speaks):
    def serve_early(sock):
        # The body comes only after more of the upload, so the head is alone at the gate.
        sock.recv(65536)
        sock.sendall(b"HTTP/1.1 401 No\r\nContent-Length: 6\r\n\r\n")
        sock.makefile("rb").read(400000)
        sock.sendall(b"log in")
        read_to_end(sock)

    def script(server):
        server.head(1)
        server.send_headers(1, [(":status", "401")])
        server.send_body(1, b"log in", end=True)
        server.connection.reset_stream(1, NO_ERROR)
        server.flush()

    serve_http2(lab, script) if origin_speaks == "h2" else lab.site(NAME).tls(serve_early)
    assert upload_with_curl(box, "/", 20000000) == "log in 401"


@pytest.mark.parametrize("body", [b"", b"have"])
@pytest.mark.parametrize("reads_on", [False, True])
def test_curl_finishes_an_upload_that_succeeds_early(lab, box, body, reads_on):
    taken = queue.Queue()

    def serve(sock):
        start = sock.recv(65536).partition(b"\r\n\r\n")[2]
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        if reads_on:
            taken.put(start + sock.makefile("rb").read(5000000 - len(start)))

    lab.site(NAME).tls(serve)
    assert upload_with_curl(box, "/", 5000000) == f"{body.decode()} 200"
    assert not reads_on or taken.get(timeout=20) == bytes(5000000)


def test_an_unwanted_upload_is_discarded_and_then_stopped(lab, box):
    origin, client = lab.origin(NAME), client_of(box)
    finished, endless = (client.request("/admin", method="POST", end=False) for _ in range(2))
    client.send_body(finished, bytes(2 << 20), end=True)
    client.until(lambda: client.messages[endless].reset is not None)
    assert (client.messages[finished].reset, client.messages[endless].reset) == (None, NO_ERROR)
    assert client.messages[endless].headers[":status"] == "403" and not origin.requests


def scripted_frames(lab, replies):
    """An origin that answers each request with the next list of header lists and bodies."""
    replies = iter(replies)

    def serve(sock):
        server = Http2(sock)
        for number in range(1, 1000, 2):
            server.head(number)
            parts = next(replies)
            for part in parts:
                flags = END_STREAM * (part is parts[-1])
                if isinstance(part, bytes):
                    sock.sendall(frame(DATA, number, part, flags))
                else:
                    block = server.connection.encoder.encode(part)
                    sock.sendall(frame(HEADERS, number, block, flags | END_HEADERS))

    lab.site(NAME).tls(serve, alpn=["h2"])


def test_odd_replies_of_an_http2_origin_are_written_anew(lab, box):
    length = ("content-length", "2")
    oddities = [
        [("connection", "keep-alive"), ("keep-alive", "timeout=5"), ("upgrade", "h2")],
        [("transfer-encoding", "chunked")],
        [length, length],
        [("X-Upper", "1"), ("status code", "200"), (":other", "1")],
        [("x-a", "1\r\nx-injected: 1"), ("x-b", " \0 ")],
    ]
    scripted_frames(lab, [[OK + fields, b"hi"] for fields in oddities])
    client = client_of(box)
    for fields in oddities:
        reply = client.whole(client.request())
        assert (reply.headers[":status"], reply.body, reply.ended) == ("200", b"hi", True), fields
        assert "x-injected" not in reply.headers


def test_a_broken_reply_of_an_http2_origin_never_passes_for_whole(lab, box):
    def with_length(*lengths):
        return OK + [("content-length", length) for length in lengths]

    broken = [
        [with_length("3"), b"hi"],
        [with_length("3")],
        [with_length("1"), b"hi"],
        [with_length("1", "2"), b"hi"],
        [[("x-a", "1")], b"hi"],
        [[(":status", "103")]],
        [[(":status", "103")], b"hi"],
        [[(":status", "101")], b"hi"],
    ]
    scripted_frames(lab, [*broken, [OK, b"hi"]])
    client = client_of(box)
    for parts in broken:
        reply = client.whole(client.request())
        assert reply.reset or reply.headers[":status"] == "502", parts
    assert client.whole(client.request()).body == b"hi"


def goaway_code(sock):
    with sock.makefile("rb") as frames:
        while True:
            header = frames.read(9)
            payload = frames.read(int.from_bytes(header[:3], "big"))
            if header[3] == GOAWAY:
                return int.from_bytes(payload[4:8], "big")


def test_a_frame_on_a_closed_or_skipped_stream_ends_the_connection(lab, box):
    origin = lab.origin(NAME)

    def reset(client):
        client.connection.reset_stream(client.request(method="POST", end=False), CANCEL)
        client.flush()

    def finish(client):
        client.whole(client.request())

    def skip(client):
        client.connection.highest_outbound_stream_id = 3
        finish(client)

    late = [(":method", "GET"), (":scheme", "https"), (":path", "/late"), (":authority", NAME)]
    for close, kind, code in [
        (reset, DATA, STREAM_CLOSED),
        (reset, HEADERS, STREAM_CLOSED),
        (finish, DATA, STREAM_CLOSED),
        (finish, HEADERS, STREAM_CLOSED),
        (skip, HEADERS, PROTOCOL_ERROR),
    ]:
        client = client_of(box)
        close(client)
        client.sock.sendall(
            frame(DATA, 1, b"late", END_STREAM)
            if kind == DATA
            else frame(HEADERS, 1, client.connection.encoder.encode(late), END_STREAM | END_HEADERS)
        )
        assert goaway_code(client.sock) == code, (close.__name__, kind)
    assert "/late" not in [request.path for request in origin.requests]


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


@pytest.mark.parametrize("flood", ["resets", "continuations"])
def test_a_flood_ends_that_connection_only(lab, box, flood):
    lab.origin(NAME)
    bystander, client = client_of(box), client_of(box)
    with pytest.raises((ConnectionError, ssl.SSLError)):
        if flood == "continuations":
            client.sock.sendall(frame(HEADERS, 1, b"\x82") + frame(CONTINUATION, 1) * 1000)
        for _ in range(2000 * (flood == "resets")):
            client.connection.reset_stream(client.request("/admin"), CANCEL)
        client.until(lambda: False)
    reason = box.log.wait("close", verdict="deny")["reason"]
    # A recent nghttp2 stops both by itself: resets later than the gate does, continuations sooner.
    assert ("a flood of resets" if flood == "resets" else "CONTINUATION") in reason
    assert bystander.whole(bystander.request()).headers[":status"] == "200"
