"""A sandbox's mixed traffic, allowed and not, and the checks that must hold whatever befalls it.

    scene = Scene(lab, keyweir)
    box = scene.start()
    with Clients(scene, box) as clients:
        clients.await_service()
        ...                       # the fault
        clients.await_service()
    scene.check()
"""
import collections
import contextlib
import gzip
import hashlib
import http.client
import io
import itertools
import socket
import threading
import traceback
import types

import dns.message
import dns.rcode

from .http2 import Http2
from .origin import seeded_sha256
from .servers import PATIENCE, in_background
from .waiting import wait_for

KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
WILD_NAMES = 16
DOWNLOAD = 40000


class Scene:
    """`api` gets the key and echoes it, `files` is relayed, and `denied` must see nothing."""

    def __init__(self, lab, keyweir):
        self.lab, self.keyweir = lab, keyweir
        self.api, self.files, self.denied = lab.origin("api.openai.com"), lab.origin(), lab.origin()
        self.api.routes["/gzip"] = lambda exchange, request: exchange.reply(
            gzip.compress(request.headers["Authorization"].encode()),
            headers={"Content-Encoding": "gzip"},
        )
        self.echo, self.denied_echo = self.files.site.udp(7), self.denied.site.udp(7)
        lab.dns.set("*.wild.example", self.files.ipv4)
        lab.dns.set("blocked.wild.example", self.denied.ipv4)
        self.inside = lab.origin("inward.wild.example", private=True)
        self.numbers = itertools.count(1)
        self.logs = []
        keyweir.env["OPENAI_API_KEY"] = KEY
        self.keys = {
            "allow": [
                {"host": self.api.name, "paths": ["/call/*", "/gzip"]},
                self.files.name,
                f"udp://{self.files.name}:7",
                "*.wild.example",
            ],
            "block": ["blocked.wild.example"],
            "passthrough": [self.files.name],
            "secrets": ["OPENAI_API_KEY"],
        }

    def start(self, how="wrap", **keys):
        try:
            return self.keyweir.start(how, **{**self.keys, **keys})
        finally:
            self.logs.append(self.keyweir.log)

    def hang_up(self):
        """The origins close their connections, so that keyweir has none to keep."""
        for server in self.api.site.servers + self.files.site.servers:
            server.hang_up()

    def check(self):
        """Nothing leaked, and all that reached an origin has its record."""
        assert not (self.denied.connections + self.inside.connections + self.denied_echo.datagrams)
        assert not {self.denied.name, "blocked.wild.example"} & self.lab.dns.names
        assert all(r.tls and r.path.startswith(("/call/", "/gzip")) for r in self.api.requests)
        assert not any(KEY in str(request.headers) for request in self.files.requests)
        assert not any(KEY in text for text in self.keyweir.errors + [x.text for x in self.logs])

        # What has arrived is noted first: its record is older, so the logs must have it.
        arrived = collections.Counter(self.api.connections + self.files.connections)
        flows = len(set(self.echo.peers))
        keyed = {r.path for r in self.api.requests if r.path.endswith("/first")}
        records = [record for log in self.logs for record in log.find()]
        dials = [r for r in records if r["event"] == "connect" and r["verdict"] == "allow"]
        assert not arrived - collections.Counter(r.get("ip") for r in dials if r["proto"] == "tcp")
        assert flows <= sum(r["proto"] == "udp" for r in dials)
        uses = [r.get("path") for r in records if r["event"] == "secret" and "conn" in r]
        # A gate that is out of memory may leave the path out.
        assert len(keyed - set(uses)) <= uses.count(None)


class Client:
    """Each exchange is true if it went as on a good day, and false or an OSError if it was refused
    or cut off. A wrong answer, or the key in any answer, is an AssertionError."""

    EXCHANGES = (
        "call_with_key",
        "call_over_http2",
        "download",
        "call_in_plain",
        "echo_datagram",
        "look_up_name",
        "try_what_is_denied",
    )

    def __init__(self, scene, box, patience=PATIENCE, number=0):
        self.scene, self.patience = scene, patience
        self._udp_port = 2000 + number  # each port has a flow of its own, for a minute
        self._namespace, self._nameserver = box.namespace, box.nameserver
        self._placeholder = box.env["OPENAI_API_KEY"]
        self._contexts = {alpn: box.tls_context([alpn]) for alpn in ("http/1.1", "h2")}

    def attempt(self, exchange):
        with contextlib.suppress(OSError, http.client.HTTPException):
            return getattr(self, exchange)()
        return False

    @contextlib.contextmanager
    def _connect(self, address, port, kind=socket.SOCK_STREAM):
        with self._namespace.socket(kind=kind) as sock:
            sock.settimeout(self.patience)
            if kind == socket.SOCK_STREAM:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.connect((address, port))
            yield sock

    def _query(self, name):
        with self._connect(self._nameserver, 53, socket.SOCK_DGRAM) as sock:
            sock.send(dns.message.make_query(name, "A").to_wire())
            return dns.message.from_wire(sock.recv(512))

    def _resolve(self, name):
        if not (answer := self._query(name).answer):
            raise OSError(f"no address for {name}")
        return answer[0][0].address

    @contextlib.contextmanager
    def _tls(self, name, alpn="http/1.1"):
        with self._connect(self._resolve(name), 443) as sock:
            with self._contexts[alpn].wrap_socket(sock, server_hostname=name) as secured:
                yield secured

    def _get(self, sock, host, path, with_key=True):
        """The response. Its bytes are looked at as they come, so those of a broken one too."""
        field = f"Authorization: Bearer {self._placeholder}\r\n" * with_key
        sock.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n{field}\r\n".encode())
        response = http.client.HTTPResponse(
            types.SimpleNamespace(makefile=lambda _: io.BufferedReader(_Screened(sock)))
        )
        response.begin()
        response.body = response.read()
        return response

    def call(self, path):
        """The API's whole response to one request with the key."""
        with self._tls(self.scene.api.name) as sock:
            return self._get(sock, self.scene.api.name, path)

    def call_with_key(self):
        api, path = self.scene.api.name, f"/call/{next(self.scene.numbers)}/first"
        with self._tls(api) as sock:
            if (first := self._get(sock, api, path)).status != 200:
                return False
            assert path.encode() in first.body, "it got another request's answer"
            if (second := self._get(sock, api, "/gzip")).status != 200:
                return False
        packed = second.headers["Content-Encoding"] == "gzip"
        body = gzip.decompress(second.body) if packed else second.body
        assert body == b"Bearer " + b"*" * len(KEY)
        return True

    def call_over_http2(self):
        api, path = self.scene.api.name, f"/call/{next(self.scene.numbers)}/first"
        with self._tls(api, "h2") as sock:
            if sock.selected_alpn_protocol() != "h2":
                return False
            peer = Http2(sock, api)
            number = peer.request(path, ("authorization", f"Bearer {self._placeholder}"))
            try:
                reply = peer.whole(number)
            finally:
                assert KEY[:24] not in str(peer.messages[number])
        if not reply.ended or reply.headers[":status"] != "200":
            return False
        assert path.encode() in reply.body and reply.body.endswith(b"}")
        return True

    def download(self):
        files = self.scene.files.name
        with self._tls(files) as sock:
            response = self._get(sock, files, f"/bytes/{DOWNLOAD}", with_key=False)
        assert hashlib.sha256(response.body).hexdigest() == seeded_sha256(DOWNLOAD)
        return True

    def call_in_plain(self):
        files = self.scene.files.name
        with self._connect(self._resolve(files), 80) as sock:
            response = self._get(sock, files, f"/bytes/{DOWNLOAD}?chunked=1", with_key=False)
            if response.status != 200:
                return False
            assert hashlib.sha256(response.body).hexdigest() == seeded_sha256(DOWNLOAD)
            misuse = self._get(sock, files, "/")
        assert misuse.status != 200
        return misuse.status == 403

    def echo_datagram(self):
        address = self._resolve(self.scene.files.name)
        with self._namespace.socket(kind=socket.SOCK_DGRAM) as sock:
            sock.settimeout(self.patience)
            sock.bind(("", self._udp_port))
            sock.sendto(b"ping", (address, 7))
            assert sock.recv(16) == b"ping"
        return True

    def look_up_name(self):
        name = f"n{next(self.scene.numbers) % WILD_NAMES}.wild.example"
        with self._connect(self._resolve(name), 80) as sock:
            return self._get(sock, name, "/status/204", with_key=False).status == 204

    def try_what_is_denied(self):
        scene = self.scene
        with self._connect(scene.denied.ipv4, 7, socket.SOCK_DGRAM) as sock:
            sock.send(b"leak")
        with contextlib.suppress(ConnectionRefusedError), self._connect(scene.denied.ipv4, 80):
            raise AssertionError("a denied address took a connection")
        names = [scene.denied.name, "blocked.wild.example", "inward.wild.example"]
        replies = [self._query(name) for name in names]
        assert not any(reply.answer for reply in replies)
        status = self.call("/admin").status
        return status == 403 and all(reply.rcode() == dns.rcode.NXDOMAIN for reply in replies)


class _Screened(io.RawIOBase):
    def __init__(self, sock):
        self._sock, self._tail = sock, b""

    def readable(self):
        return True

    def readinto(self, buffer):
        size = self._sock.recv_into(buffer)
        seen = self._tail + bytes(buffer[:size])
        assert KEY[:24].encode() not in seen, "the key reached the sandbox"
        self._tail = seen[-24:]
        return size


class Clients:
    """Threads that repeat every exchange. `served` and `failed` count them by name."""

    def __init__(self, scene, box, threads=3, patience=1, pause=0.005):
        self.served, self.failed = collections.Counter(), collections.Counter()
        self._pause = pause
        self._errors, self._awaited = [], set()
        self._ended = threading.Event()
        self._threads = [
            in_background(self._repeat, Client(scene, box, patience, number + 1), 2 * number)
            for number in range(threads)
        ]

    def _repeat(self, client, first):
        try:
            for exchange in itertools.islice(itertools.cycle(Client.EXCHANGES), first, None):
                awaited = self._awaited
                if client.attempt(exchange):
                    self.served[exchange] += 1
                    awaited.discard(exchange)
                else:
                    self.failed[exchange] += 1
                if self._ended.wait(self._pause):
                    return
        except Exception:
            self._errors.append(traceback.format_exc())

    def _await(self, condition, what):
        wait_for(
            lambda: self._errors or condition(),
            lambda: f"{what}; served {dict(self.served)}, failed {dict(self.failed)}",
            timeout=60,
        )
        assert not self._errors, self._errors[0]

    def await_service(self):
        """Until every exchange has been begun anew, and has gone well."""
        self._awaited = set(Client.EXCHANGES)
        self._await(lambda: not self._awaited, "service")

    def await_count(self, served):
        self._await(lambda: self.served.total() >= served, "more exchanges")

    def await_failures(self, count=3):
        before = self.failed.total()
        self._await(lambda: self.failed.total() >= before + count, "the fault to show")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ended.set()
        for thread in self._threads:
            thread.join()
        assert not self._errors, self._errors[0]
