"""Conversations in both versions of HTTP, pushes, and replies to mask."""
import base64
import gzip
import zlib

HOSTS = ["api.example", "body.example", "aws.example", "other.example"]
PLAIN, TO_HTTP1, TO_HTTP2 = range(3)
DATA, HEADERS, PRIORITY, RESET, SETTINGS, PUSH, PING, GOAWAY, WINDOW, CONTINUATION = range(10)
KEY = "placeholder-of-key"
SIGNED = {
    "authorization": "AWS4-HMAC-SHA256 Credential=PLACEHOLDEROFID/20260101/eu-west-1/s3/"
    "aws4_request, SignedHeaders=host;x-amz-date, Signature=00",
    "x-amz-date": "20260101T000000Z",
}
JSON = {"content-type": "application/json"}
FORM = {"content-type": "application/x-www-form-urlencoded"}
UPGRADE = {"connection": "upgrade", "upgrade": "websocket"}
CALL = '{"model":"m","max_tokens":5,"stream":true}'
EVENTS = 'data: {"usage":{"prompt_tokens":5,"completion_tokens":2}}\n\ndata: [DONE]\n\n'
ZIPPED = gzip.compress(b"realKEYrealKEYreal", mtime=0).decode("latin-1")
CLEAN = gzip.compress(b"nothing to hide", mtime=0).decode("latin-1")
GZIP = {"content-encoding": "gzip", "etag": '"1"'}
MULTIPART = {"content-type": "multipart/form-data; boundary=b"}
LEAKED = "leaked-q7Zp01mXw2Lk93TbeRu5Yc8Hn"

# The host, the request's line, fields and body, and the reply's fields and body.
EXCHANGES = [
    (0, "GET /", {"authorization": f"Bearer {KEY}"}, [], {"echo": "$S"}, ["a$1", "$2b"]),
    (0, f"GET /{KEY}/a%2fb?key={KEY}&b", {"cookie": "a"}, [], {"alt-svc": "h3"}, []),
    (0, "GET /", {"authorization": "Basic " + base64.b64encode(b"u:" + KEY.encode()).decode()}),
    (0, "POST /", {**FORM, "expect": "100-continue"}, ["a=b&key=placeholder", "-of-key"]),
    (0, "GET /", {}, [], {"content-encoding": "gzip"}, [ZIPPED]),
    (0, "GET /", {}, [], GZIP, [CLEAN[:12], CLEAN[12:], "$S"]),
    (0, "POST /", MULTIPART, ['--b\r\na: b; name="key"\r\n\r\n', "another\r\n--b--\r\n"]),
    (0, "POST /", {}, ["a=b&k", "ey=another"]),
    (3, f"GET /%6c{LEAKED[1:]}"),
    (3, "POST /", {}, [LEAKED[:9], LEAKED[9:]]),
    (0, "PUT /", {}, ["$B$B$B$B", "$B"], {}, ["$B$B$B$B$S", "$B"]),
    (0, "GET /private", {"x-http-method-override": "DELETE"}),
    (0, "HEAD /a/../b", {"x-api-key": "another"}),
    (1, "POST /", JSON, ['{"a":"placeholder-', 'of-body"}'], {}, ["$S"]),
    (2, "PUT /b/k?x=1&a", {**SIGNED, "x-amz-content-sha256": "UNSIGNED-PAYLOAD"}, ["body"]),
    (2, "POST /", SIGNED, ["to be hashed"]),
    (3, "POST /v1/chat/completions", JSON, [CALL], {"content-type": "text/event-stream"}, [EVENTS]),
    (3, "OPTIONS *", {"authorization": KEY}),
    (3, "LIST /?q=caf\xc3\xa9", {}, [], {"Status Code": "200", "a": "1\x012"}, ["odd"]),
]


def in_http1(start, fields, body):
    fields = {**fields, **({"transfer-encoding": "chunked"} if body else {"content-length": "0"})}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    chunks = [f"c{piece}" for piece in body] + ["r0\r\nlast: $1\r\n\r\n"] * bool(body)
    return [f"r{start}\r\n{head}\r\n", *chunks]


def frame(kind, flags, stream, payload=""):
    return f"f{kind:c}{flags:c}{stream:c}{payload}"


def headers(fields, ends, stream=1):
    return f"h{4 + ends:c}{stream:c}" + "".join(f"{key}={text}\n" for key, text in fields.items())


def in_http2(fields, body, stream=1):
    data = [frame(DATA, 0, stream, piece.replace("$B", "a")) for piece in body]
    trailers = [headers({"last": "$1"}, True, stream)] * bool(body)
    return [headers(fields, not body, stream), *data, *trailers]


def request(version, host, line, fields=None, body=(), stream=1):
    method, path = line.split()
    pseudo = {":method": method, ":scheme": "https", ":path": path, ":authority": HOSTS[host]}
    if version == 1:
        steps = in_http1(f"{line} HTTP/1.1", {"host": HOSTS[host], **(fields or {})}, body)
    else:
        steps = in_http2({**pseudo, **(fields or {})}, body, stream)
    return [step[0].upper() + step[1:] for step in steps]


def reply(version, fields=None, body=(), status=200, stream=1):
    if version == 1:
        return in_http1(f"HTTP/1.1 {status} Fine", fields or {}, body)
    return [frame(SETTINGS, 0, 0), *in_http2({":status": status, **(fields or {})}, body, stream)]


def script(host, transport, *steps):
    return f"{host:c}{transport:c}" + "".join(f"~{step}" for step in steps)


def ranges(client, transport, origin):
    """A plain one, and a compressed one, for which the gate asks again."""
    wanted = request(client, 0, "GET /", {"range": "bytes=2-9"})
    plain = reply(origin, {"content-range": "bytes 0-19/20"}, ["a$1", "$2b"], 206)
    part = reply(origin, {**GZIP, "content-range": "bytes 0-63/99"}, [CLEAN], 206)
    whole = reply(origin, GZIP, [CLEAN], stream=3)
    yield script(0, transport, *wanted, *plain)
    yield script(0, transport, *wanted, *part, *whole)


def conversations(client):
    for transport, origin in (PLAIN, client), (TO_HTTP1, 1), (TO_HTTP2, 2):
        for host, *parts in EXCHANGES:
            steps = request(client, host, *parts[:3]) + reply(origin, *parts[3:])
            yield script(host, transport, *steps)
        first, second = (request(client, 0, "GET /a", stream=stream) for stream in (1, 3))
        yield script(0, transport, *first, *second, "P", *reply(origin), "x", *reply(origin))
        yield from ranges(client, transport, origin)
        yield script(0, transport, "D", *first, "D", "S", *second, "E", "e", "S")
        yield script(0, transport, *first, *reply(origin, status=103), *reply(origin), "X")


def http1():
    yield from conversations(1)
    for host, path in (0, "/"), (3, "/v1/responses"):
        opening = request(1, host, f"GET {path}", UPGRADE) + reply(1, UPGRADE, status=101)
        yield script(host, TO_HTTP1, *opening, "R\x81\x82\0\0\0\0{}", "r\x01\t$1\x80\t$2")
    for odd in (
        "HTTP/1.1  200$S\nA: $1\n $2\nContent-Length: 2, 2\nContent-Length : +2\n\nab",
        "\r\nHTTP/1.0 200\nTransfer-Encoding: identity, chunked\n\n 9 ;a\n$1\n0\nA b: $S\n",
    ):
        yield script(0, TO_HTTP1, *request(1, 0, "GET /"), "r" + odd, "e")
    tunnel = {**UPGRADE, "upgrade": "SPDY/3.1"}
    yield script(3, PLAIN, *request(1, 3, "POST /", tunnel), *reply(1, tunnel, status=101), "Ra")
    old = "RPOST http://api.example:80/a HTTP/1.0\r\nContent-Length: 2\r\n\r\nab"
    yield script(0, PLAIN, old, "rHTTP/1.0 200 OK\r\n\r\n$1", "r$2", "e")


def http2():
    yield from conversations(2)
    zero = "\0" * 4
    for control in (
        frame(RESET, 0, 1, "\0\0\0\7"),
        frame(RESET, 0, 1, "\0\0\0\x0d"),
        frame(GOAWAY, 0, 0, 2 * zero),
        frame(GOAWAY, 0, 0, "\0\0\0\1\0\0\0\x0d"),
        frame(PING, 0, 0, 2 * zero),
        frame(WINDOW, 0, 1, "\0\1\0\0"),
        frame(SETTINGS, 0, 0, "\0\4\0\0\0\1\0\3" + zero),
        frame(PRIORITY, 0, 3, zero + "\1"),
        frame(PUSH, 4, 1, "\0\0\0\2\x82"),
        frame(CONTINUATION, 4, 1, "\x82"),
    ):
        start = [*request(2, 0, "POST /", body=["a"])[:2], frame(SETTINGS, 0, 0)]
        for step in control, "F" + control[1:]:
            yield script(0, TO_HTTP2, *start, step, *reply(2, body=["$S"]))


HTTP_WORDS = [
    *"~R ~r ~C ~c ~F ~f ~H ~h ~E ~e ~X ~x ~S ~s ~P ~D $S $1 $2 $B /private DELETE CONNECT".split(),
    *"HEAD TRACE 101 204 206 304 %2e %2f ; :443 [::1] https:// te trailers :protocol".split(),
    *"content-length transfer-encoding connection close keep-alive host deflate br zstd".split(),
    "\r\n",
    "\r\n\r\n",
    KEY,
    *HOSTS,
]

IDS = "0" * 40 + " " + "a" * 40
PUSHES = [
    f"\7~L{IDS} refs/heads/agent/a\0report-status~L{IDS} refs/heads/agent/b\n~R0000PACK",
    f"\0~Lshallow {'b' * 64}~L{IDS} refs/heads/main\0 report-status side-band-64k~R0000",
    f"\3~L{IDS} refs/tags/v1\0report-status-v2~R0000",
    f"\3~Lpush-cert\0~L{IDS} refs/heads/main~R0000",
]

TEXT = b"a\xe0b\xe1\xe4\xe4\xe4\xe2\xff\xe0\xe4"
REPLIES = [
    *(bytes([form, 3]) + TEXT for form in range(5)),
    b"\5\2~a\xe4~Ia\xe0~`\xe4~P\xe2\xe3~B\xff\xe1",
    b"\7\1" + gzip.compress(b"realKEYreal", mtime=0) + gzip.compress(b"KEYreal", mtime=0),
    b"\x08\1" + zlib.compress(b"KEYrealOLD"),
    b"\x09\1\x8b\4\x80KEYrealOLD\3",
    b"\x0a\1\x28\xb5\x2f\xfd\0\0\x51\0\0KEYrealOLD",
    b"\x0b\1\x01\3KEY\x89\0\x80\x7e\0\7realOLD\x82\x7f\0\0\0\0\0\0\0\1a",
]

JWT = "eyJhIjoxfQ.eyJleHAiOjUsImVtYWlsIjoiYUBiIn0.signature"
TOKEN_MESSAGES = [
    "Fgrant_type=refresh_token&refresh_token=a%2Bb+c&client_id=",
    'J{"grant_type": "authorization_code", "code": "a\\"\\u0062", "expires_in": -1}',
    'R{"access_token": "rt_0123456789", "expires_in": 1e3, "scope": "a b", "org": {"name": "c"}}',
    'R{"access_token": "%s", "id_token": "%s", "refresh_token": "0123456789"}' % (JWT, JWT),
    'R{"error": {"message": "a"}, "error_description": "b"}',
]
TOKEN_WORDS = ["%00", "%26", "&", "=", "\\u0000", "\\u001b", "1e308", "null", "[]", "{}", JWT]

FUZZERS = {
    "logins": (TOKEN_MESSAGES, TOKEN_WORDS),
    "http1": (http1(), HTTP_WORDS),
    "http2": (http2(), HTTP_WORDS),
    "git": (PUSHES, ["~L", "~R", "0000", "refs/heads/", "agent/", "shallow ", IDS, "../"]),
    "mask": (REPLIES, ["~a", "~A", "~I", b"\xe0", b"\xe1", b"\xe4", b"\xff"]),
}
