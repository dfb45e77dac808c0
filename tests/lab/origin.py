"""An HTTP/1.1 origin with keep-alive that records what reaches it.

    /bytes/SIZE?seed=N&chunked=1     SIZE seeded bytes; `seeded_sha256` gives their hash
    /upload                          JSON: the body's `size` and `sha256`
    /events?count=N&hold=1           server-sent events; with `hold`, each after the first waits
                                     for `origin.proceed.release()`
    /status/CODE                     that status
    a path in `origin.routes`        `function(exchange, request)`, which calls `exchange.reply`
    anything else                    JSON: `method`, `path`, `headers` (lower case) and `body`

If `origin.fallback` is set to such a function, it answers every path that is not in `routes`.
"""
import dataclasses
import hashlib
import http.client
import http.server
import json
import random
import threading
import urllib.parse

from .servers import PATIENCE

BLOCK = 262147  # a prime, so that no buffer's size hides a lost or repeated piece
KEPT_BODY = 16 << 20


def seeded_blocks(size, seed=0):
    block = random.Random(seed).randbytes(BLOCK)
    for offset in range(0, size, BLOCK):
        yield (offset.to_bytes(8, "little") + block[8:])[: size - offset]


def seeded_sha256(size, seed=0):
    digest = hashlib.sha256()
    for block in seeded_blocks(size, seed):
        digest.update(block)
    return digest.hexdigest()


@dataclasses.dataclass
class Request:
    """Recorded as soon as its head arrives. `sha256` is set once the body is whole."""

    method: str
    path: str
    headers: http.client.HTTPMessage
    tls: bool
    peer: tuple
    body: bytes = b""
    size: int = 0
    sha256: str = None


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def reply(self, body=b"", status=200, headers=(), length=None):
        """`body` is bytes, JSON, or an iterator of bytes: chunked unless `length` is given."""
        headers = dict(headers)
        if isinstance(body, (dict, list)):
            body = json.dumps(body).encode()
            headers.setdefault("Content-Type", "application/json")
        if isinstance(body, bytes):
            body, length = [body], len(body)
        bodiless = status in (204, 304)
        if not bodiless:
            headers.update(
                {"Transfer-Encoding": "chunked"} if length is None else {"Content-Length": length}
            )
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if bodiless or self.command == "HEAD":
            return
        for piece in filter(None, body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece) if length is None else piece)
        if length is None:
            self.wfile.write(b"0\r\n\r\n")

    def _pieces(self, size):
        while size:
            if not (piece := self.rfile.read1(min(size, 1 << 20))):
                raise ConnectionError("the body was cut short")
            size -= len(piece)
            yield piece

    def _body(self):
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            yield from self._pieces(int(self.headers.get("Content-Length", 0)))
            return
        while True:
            if not (line := self.rfile.readline()):
                raise ConnectionError("the body was cut short")
            if not (size := int(line.split(b";")[0], 16)):
                break
            yield from self._pieces(size)
            self.rfile.readline()
        http.client.parse_headers(self.rfile)

    def _events(self, count, hold):
        for number in range(count):
            if hold and number and not self.server.proceed.acquire(timeout=PATIENCE):
                return
            yield b"data: %d\n\n" % number

    def _serve(self):
        request = Request(
            self.command,
            self.path,
            self.headers,
            hasattr(self.connection, "cipher"),
            self.client_address,
        )
        self.server.requests.append(request)
        digest, kept = hashlib.sha256(), []
        for piece in self._body():
            digest.update(piece)
            if request.size < KEPT_BODY:
                kept.append(piece)
            request.size += len(piece)
        request.body, request.sha256 = b"".join(kept), digest.hexdigest()
        self._route(request)

    def _route(self, request):
        path, _, query = self.path.partition("?")
        options = dict(urllib.parse.parse_qsl(query))
        last = path.rpartition("/")[2]
        if path in self.server.routes:
            self.server.routes[path](self, request)
        elif self.server.fallback:
            self.server.fallback(self, request)
        elif path.startswith("/bytes/"):
            self.reply(
                seeded_blocks(int(last), int(options.get("seed", 0))),
                length=None if "chunked" in options else int(last),
            )
        elif path == "/upload":
            self.reply({"size": request.size, "sha256": request.sha256})
        elif path == "/events":
            self.reply(
                self._events(int(options.get("count", 3)), "hold" in options),
                headers={"Content-Type": "text/event-stream"},
            )
        elif path.startswith("/status/"):
            self.reply(status=int(last))
        else:
            self.reply(
                {
                    "method": request.method,
                    "path": request.path,
                    "headers": {name.lower(): value for name, value in self.headers.items()},
                    "body": request.body.decode("latin-1"),
                }
            )


class Origin:
    def __init__(self, site):
        self.site = site
        self.name, self.ipv4, self.ipv6 = site.name, site.ipv4, site.ipv6
        self.url = f"https://{site.name}"
        self.requests = []
        self.routes = {}
        self.fallback = None
        self.proceed = threading.Semaphore(0)

    @property
    def connections(self):
        return self.site.connections

    def handle(self, sock):
        Exchange(sock, sock.getpeername(), self)
