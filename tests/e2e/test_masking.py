"""A bound host cannot hand a key back, however it sends it."""
import base64
import gzip
import subprocess
import time
import zlib

import psutil
import pytest

KEY = "acme+Canary/Real=Value0123456789"
STARS = b"*" * len(KEY)


@pytest.fixture
def api(lab):
    return lab.origin("api.example.com")


@pytest.fixture
def box(api, keyweir):
    keyweir.env["ACME"] = KEY
    return keyweir.start(allow=[api.name], secrets=[f"ACME@{api.name}"])


def fetch(api, box, body, **options):
    api.routes["/it"] = lambda exchange, _: exchange.reply(body, **options)
    return box.request(api.url + "/it", headers={"Accept-Encoding": "gzip, br"})


def test_headers_and_a_body_split_anywhere_are_masked_in_every_reply(api, box):
    def trickle():
        for byte in f"<{KEY}|{KEY[:9]}>".encode():
            time.sleep(0.002)
            yield bytes([byte])

    response = fetch(api, box, trickle(), headers={"X-Echo": f"a {KEY} b"})
    assert response.body == b"<" + STARS + f"|{KEY[:9]}>".encode()
    assert response.headers["X-Echo"] == f"a {STARS.decode()} b"
    assert api.requests[0].headers["Accept-Encoding"] == "identity"


def test_only_a_tail_that_could_begin_the_key_is_held_back(api, box):
    def pieces():
        yield b"first " + KEY[:5].encode()
        api.proceed.acquire(timeout=20)
        yield b"!"

    api.routes["/it"] = lambda exchange, _: exchange.reply(pieces())
    connection = box.http(api.name)
    connection.request("GET", "/it")
    response = connection.getresponse()
    assert response.read1() == b"first "
    api.proceed.release()
    assert response.read() == KEY[:5].encode() + b"!"


def test_basic_credentials_stay_masked_however_many_logins_were_tried(api, box):
    for user in ("u" * n for n in range(20)):
        login = base64.b64encode(f"{user}:{box.env['ACME']}".encode()).decode()
        echoed = box.request(api.url, headers={"Authorization": f"Basic {login}"}).body
        assert b'"Basic ' + b"*" * len(login) + b'"' in echoed
    for request in api.requests[:3]:
        replayed = fetch(api, box, request.headers["Authorization"].encode()).body
        assert replayed.count(b"*") >= len(KEY) * 4 // 3 - 2


def with_tool(*command):
    return lambda data: subprocess.run(command, input=data, capture_output=True, check=True).stdout


CODINGS = [
    ("gzip", gzip.compress),
    ("gzip", lambda d: gzip.compress(d[:9]) + gzip.compress(d[9:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data)[2:-4]),
    ("br", with_tool("brotli", "--quality=1")),
    ("zstd", with_tool("zstd")),
]


def test_a_reply_that_comes_compressed_is_decoded_and_masked(api, box):
    plain = (KEY.encode() + bytes(70001)) * 9
    for coding, compress in CODINGS:
        response = fetch(api, box, compress(plain), headers={"Content-Encoding": coding})
        assert response.body == plain.replace(KEY.encode(), STARS)
        assert "Content-Encoding" not in response.headers
        with pytest.raises(Exception, match="IncompleteRead|502"):
            cut = fetch(api, box, compress(plain)[:-9], headers={"Content-Encoding": coding})
            raise ConnectionError(cut.status)


@pytest.mark.parametrize("coding", ["compress", "gzip, gzip"])
def test_an_unknown_coding_gives_502(api, box, coding):
    response = fetch(api, box, KEY.encode(), headers={"Content-Encoding": coding})
    assert response.status == 502 and KEY.encode() not in response.body


@pytest.mark.release
def test_a_compression_bomb_takes_no_memory(api, box):
    api.routes["/it"] = lambda exchange, _: exchange.reply(
        gzip.compress(bytes(1 << 20)) * 300, headers={"Content-Encoding": "gzip"}
    )
    connection = box.http(api.name)
    connection.request("GET", "/it")
    response, size = connection.getresponse(), 0
    while piece := response.read(1 << 24):
        size += len(piece)
        assert psutil.Process(box.gate_pid).memory_info().rss < 16 << 20
    assert size == 300 << 20


def test_trace_is_refused(api, box):
    assert box.request(api.url, "TRACE").status == 403 and not api.connections


def test_a_key_split_between_websocket_frames_is_masked(api, box):
    def frames(key):
        return (
            b"\x01\x0b<"
            + key[:10]
            + b"\x89\x20"
            + key
            + b"\x00\x00"
            + b"\x80\x17"
            + key[10:]
            + b">"
            + b"\x81\x04acme"
        )

    def upgrade(exchange, _):
        exchange.wfile.write(
            b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        )
        for byte in frames(KEY.encode()):
            exchange.wfile.write(bytes([byte]))
        exchange.rfile.read(1)

    api.routes["/ws"] = upgrade
    sock = box.tls(api.name)
    sock.sendall(
        f"GET /ws HTTP/1.1\r\nHost: {api.name}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n".encode()
    )
    stream = sock.makefile("rb")
    while stream.readline() != b"\r\n":
        pass
    assert stream.read(len(frames(STARS))) == frames(STARS)
    assert "Sec-WebSocket-Extensions" not in api.requests[0].headers
