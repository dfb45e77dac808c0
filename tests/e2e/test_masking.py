"""A bound host cannot hand a key back, however it sends it."""
import base64
import gzip
import http.client
import pathlib
import random
import subprocess
import time
import zlib

import pytest

from lab import websocket
from lab.web import Web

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


def first_piece(api, box, piece, **headers):
    """What arrives of `piece` while the origin waits, and the body in the end."""

    def pieces():
        yield piece
        api.proceed.acquire(timeout=20)

    api.routes["/it"] = lambda exchange, _: exchange.reply(pieces(), headers=headers)
    connection = box.http(api.name)
    connection.request("GET", "/it")
    response = connection.getresponse()
    early = response.read1()
    api.proceed.release()
    return early, early + response.read()


def test_what_is_held_back_says_nothing_about_a_guess(api, box):
    for length in 1, 5, 12, len(KEY) - 1:
        for guess in KEY[:length], KEY[: length - 1] + "X":
            sent = f"guess {guess}".encode()
            assert first_piece(api, box, sent) == (b"guess ", sent)


def test_a_reply_that_is_cut_inside_the_key_shows_little_of_it(api, box):
    def cut(exchange, request):
        exchange.reply(iter([b"> " + KEY[: int(request.body)].encode()]), length=99)
        exchange.close_connection = True

    api.routes["/it"] = cut
    for length, shown in (7, KEY[:7]), (8, ""), (len(KEY) - 1, ""):
        connection = box.http(api.name)
        connection.request("POST", "/it", str(length))
        assert until_cut(connection.getresponse()) == f"> {shown}".encode()


def test_whole_events_and_messages_are_not_held_back(api, box):
    grpc = b"\0\0\0\0\x04acme"
    aws = b"\0\0\0\x08acme"
    for piece, kind in [
        (b"data: acme\n\n", "text/event-stream"),
        (b'[{"text": "acme"}', "application/json"),
        (grpc * 2, "application/grpc-web+proto"),
        (aws * 2, "application/vnd.amazon.eventstream"),
    ]:
        assert first_piece(api, box, piece, **{"Content-Type": kind})[0] == piece


def test_the_key_is_masked_in_hex_base64_and_another_case(api, box):
    key = KEY.encode()
    for form in key.hex().encode(), key.hex().upper().encode(), key.upper(), key.lower():
        assert fetch(api, box, b"<" + form + b">").body == b"<" + b"*" * len(form) + b">"
    for before in b"", b"a", b"ab":
        for encode in base64.b64encode, base64.urlsafe_b64encode:
            assert fetch(api, box, encode(before + key)).body.count(b"*") >= len(key) * 4 // 3 - 1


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


def test_a_short_compressed_reply_with_the_key_is_decoded_and_masked(api, box):
    plain = (KEY.encode() + bytes(70001)) * 9
    for coding, compress in CODINGS:
        response = fetch(api, box, compress(plain), headers={"Content-Encoding": coding})
        assert response.body == plain.replace(KEY.encode(), STARS)
        assert "Content-Encoding" not in response.headers


NOISE = random.Random(1).randbytes(150_000).hex().encode()


def until_cut(response):
    """What arrives of a reply that must not arrive whole."""
    if response.status == 502:
        return b""
    with pytest.raises((http.client.IncompleteRead, ConnectionError)) as cut:
        response.read()
    return getattr(cut.value, "partial", b"")


def test_a_compressed_reply_arrives_as_it_is_stored(api, box):
    unchanged = [(name, bytes) for name in ("none", "aws-chunked", "UTF-8", "gzip")]
    odd = [("gzip,aws-chunked", gzip.compress), ("gzip", lambda d: gzip.compress(d) + bytes(99))]
    for coding, compress in CODINGS + unchanged + odd:
        for stored in compress(b"short"), compress(NOISE):
            for body in stored, iter([stored[:3], stored[3:]]):
                response = fetch(api, box, body, headers={"Content-Encoding": coding})
                assert (response.status, response.body) == (200, stored), coding
                assert response.headers["Content-Encoding"] == coding
    for coding, _ in unchanged:
        assert fetch(api, box, KEY.encode(), headers={"Content-Encoding": coding}).body == STARS


def test_a_compressed_reply_that_holds_the_key_or_is_broken_is_cut_off(api, box):
    for coding, compress in CODINGS:
        for stored in compress(NOISE + KEY.encode() + NOISE), compress(NOISE)[:-9]:
            api.routes["/it"] = lambda e, _: e.reply(stored, headers={"Content-Encoding": coding})
            connection = box.http(api.name)
            connection.request("GET", "/it")
            assert len(until_cut(connection.getresponse())) < len(stored)


def test_compressed_events_arrive_at_once_but_no_part_of_the_key_does(api, box):
    packer = zlib.compressobj(wbits=31)
    event, *halves = (
        packer.compress(text.encode()) + packer.flush(zlib.Z_SYNC_FLUSH)
        for text in ("data: 1\n\n", "data: " + KEY[:-1], KEY[-1] + "\n\n")
    )

    def pieces():
        yield event
        api.proceed.acquire(timeout=20)
        for half in halves:
            yield half
            time.sleep(0.1)

    api.routes["/it"] = lambda e, _: e.reply(pieces(), headers={"Content-Encoding": "gzip"})
    connection = box.http(api.name)
    connection.request("GET", "/it")
    response = connection.getresponse()
    assert response.read1() == event
    api.proceed.release()
    assert until_cut(response) == b""
    assert "holds a secret" in box.log.wait("http", path="/it")["reason"]


def serve_ranges(api, stored, cap=None, **headers):
    def serve(exchange, request):
        wanted = request.headers["x-ms-range"] or request.headers["Range"]
        if not wanted:
            return exchange.reply(stored, headers=headers)
        first, last = wanted.partition("=")[2].split("-")
        start = int(first) if first else max(0, len(stored) - int(last))
        part = stored[start : int(last) + 1 if first and last else None][:cap]
        place = f"{start}-{start + len(part) - 1}" if part else "*"
        exchange.reply(
            part, 206 if part else 416, {**headers, "Content-Range": f"bytes {place}/{len(stored)}"}
        )

    api.routes["/it"] = serve


def get_range(api, box, wanted):
    return box.request(api.url + "/it", headers={"Range": wanted})


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_a_range_has_the_stored_bytes(api, box, coding):
    stored = gzip.compress(NOISE)
    size = len(stored)
    serve_ranges(api, stored, **{"Content-Encoding": coding})
    for wanted, first, last in [
        ("0-0", 0, 0),
        ("5-99999", 5, 99999),
        ("100000-100010", 100000, 100010),
        ("100000-", 100000, size - 1),
        ("-7", size - 7, size - 1),
        ("0-99999999", 0, size - 1),
    ]:
        response = get_range(api, box, f"bytes={wanted}")
        assert (response.status, response.body) == (206, stored[first : last + 1])
        assert response.headers["Content-Range"] == f"bytes {first}-{last}/{size}"
        assert response.headers["Content-Encoding"] == coding
    beyond = get_range(api, box, f"bytes={size}-")
    assert (beyond.status, beyond.headers["Content-Range"]) == (416, f"bytes */{size}")


def test_curl_gets_ranges_of_a_stored_gzip_from_nginx(lab, keyweir):
    web, stored = Web(lab, "store.example.com"), gzip.compress(NOISE)
    web.put("stored/p.tar.gz", stored)
    keyweir.env["ACME"] = KEY
    box = keyweir.start(allow=[web.site.name], secrets=[f"ACME@{web.site.name}"])
    for version in "--http1.1", "--http2":
        call = f"curl -fsS {version} https://{web.site.name}/stored/p.tar.gz"
        box.sh(f"{call} -r 0-99999 >got && {call} -C - -o got && {call} >whole", check=True)
        assert [(keyweir.folder / name).read_bytes() for name in ("got", "whole")] == [stored] * 2
    assert "HTTP/2.0 GET store.example.com/stored/p.tar.gz 206" in web.log


def test_a_compressed_object_is_not_read_anew_for_each_range(api, box):
    stored = gzip.compress(NOISE)
    serve_ranges(api, stored, **{"Content-Encoding": "gzip", "ETag": '"1"'})
    parts = [get_range(api, box, f"bytes={at}-{at + 19999}") for at in range(0, len(stored), 20000)]
    assert b"".join(part.body for part in parts) == stored
    assert [request.headers["Range"] for request in api.requests].count(None) == 1


def test_the_key_cannot_be_fetched_in_ranges(api, box):
    text = b"." * 500 + KEY.encode() + b"." * 500
    serve_ranges(api, text)
    parts = [get_range(api, box, f"bytes={at}-{at + 7}").body for at in range(496, 536, 8)]
    assert b"".join(parts) == b"...." + STARS + b"...."
    assert get_range(api, box, "bytes=-510").body == b"*" * 10 + b"." * 500
    assert get_range(api, box, "bytes=500-509,510-540").body == text.replace(KEY.encode(), STARS)
    assert get_range(api, box, "other=500-509").status == 502
    serve_ranges(api, text, cap=300)
    for at in range(300, 330, 6):
        assert set(get_range(api, box, f"bytes={at}-").body) == set(b".")

    stored = gzip.compress(text)
    serve_ranges(api, stored + gzip.compress(NOISE), **{"Content-Encoding": "gzip", "ETag": '"1"'})
    for wanted in "0-30", f"31-{len(stored)}":
        connection = box.http(api.name)
        connection.request("GET", "/it", headers={"Range": f"bytes={wanted}"})
        assert until_cut(connection.getresponse()) == b""


def test_azures_header_for_a_range_is_treated_alike(api, box):
    def get(wanted, *names):
        return box.request(api.url + "/it", headers=dict.fromkeys(names, wanted)).body

    serve_ranges(api, b"." * 500 + KEY.encode() + b"." * 500)
    for names in ["x-ms-range"], ["Range", "x-ms-range"]:
        parts = [get(f"bytes={at}-{at + 7}", *names) for at in range(496, 536, 8)]
        assert b"".join(parts) == b"...." + STARS + b"...."
    stored = gzip.compress(NOISE)
    serve_ranges(api, stored, **{"Content-Encoding": "gzip"})
    assert get("bytes=1000-1999", "x-ms-range") == stored[1000:2000]


def test_a_range_that_asks_for_no_bytes_reaches_the_origin_as_it_is(api, box):
    for name in "Range", "x-ms-range":
        for method, path in ("PUT", "/disk?comp=page"), ("GET", "/disk?comp=pagelist"):
            assert box.request(api.url + path, method, "", {name: "bytes=512-1023"}).status == 200
            assert api.requests[-1].headers[name] == "bytes=512-1023"
        serve_ranges(api, b"." * 500 + KEY.encode())
        assert box.request(api.url + "/it", "PUT", "", {name: "bytes=500-507"}).status == 502


def test_the_key_cannot_be_fetched_in_the_parts_of_a_compressed_object(api, box):
    def get_part(stored, first, end):
        place = f"bytes {first}-{end - 1}/{len(stored)}"
        headers = {"Content-Encoding": "gzip", "Content-Range": place}
        return fetch(api, box, stored[first:end], status=206, headers=headers)

    stored = gzip.compress(NOISE + KEY.encode() + NOISE)
    for first, end in (0, 100), (100, len(stored)):
        response = get_part(stored, first, end)
        assert response.status == 502 and b"Range header" in response.body
    clean = gzip.compress(NOISE)
    assert get_part(clean, 0, len(clean)).body == clean


@pytest.mark.parametrize("coding", ["compress", "gzip, gzip"])
def test_an_unknown_coding_gives_502(api, box, coding):
    response = fetch(api, box, KEY.encode(), headers={"Content-Encoding": coding})
    assert response.status == 502 and KEY.encode() not in response.body


@pytest.mark.release
def test_a_compression_bomb_takes_no_memory(api, box):
    stored = gzip.compress(bytes(1 << 20)) * 300
    assert fetch(api, box, stored, headers={"Content-Encoding": "gzip"}).body == stored
    status = pathlib.Path(f"/proc/{box.gate_pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 16 << 10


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
        exchange.wfile.write(websocket.ACCEPT)
        for byte in frames(KEY.encode()):
            exchange.wfile.write(bytes([byte]))
        exchange.rfile.read(1)

    api.routes["/ws"] = upgrade
    sock = websocket.send_upgrade(box, api, "/ws", offer_compression=True)
    stream = sock.makefile("rb")
    while stream.readline() != b"\r\n":
        pass
    assert stream.read(len(frames(STARS))) == frames(STARS)
    assert "Sec-WebSocket-Extensions" not in api.requests[0].headers
