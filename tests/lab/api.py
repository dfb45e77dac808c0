"""A client for keyweir's HTTP APIs, and a running daemon."""
import contextlib
import hashlib
import http.client
import json
import re
import socket

import psutil

from .foreign import end
from .processes import is_running
from .program import REPOSITORY
from .servers import PATIENCE
from .waiting import wait_for


class Client:
    """`connect()` gives a new socket. An answer has `status`, `body`, and `json` if it is that."""

    def __init__(self, connect, headers=()):
        self.connect = connect
        self.headers = dict(headers)

    def having(self, headers):
        return type(self)(self.connect, headers)

    def open(self, method, path, body=None, headers=()):
        """The answer with its body unread. `body` is bytes, an iterator of bytes, or JSON."""
        connection = http.client.HTTPConnection("keyweir")
        connection.sock = self.connect()
        if isinstance(body, (dict, list)):
            body = json.dumps(body).encode()
        with connection.sock:
            connection.request(method, path, body, {**self.headers, **dict(headers)})
            return connection.getresponse()

    def __call__(self, method, path, body=None, headers=(), expect=None):
        with self.open(method, path, body, headers) as answer:
            answer.body = answer.read()
        is_json = answer.headers["Content-Type"] == "application/json"
        answer.json = json.loads(answer.body) if is_json else None
        assert expect in (None, answer.status), (answer.status, answer.body)
        return answer


def documented_errors():
    """The table of errors in the manual, as the statuses of each code."""
    manual = (REPOSITORY / "docs/daemon.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (\d{3}(?:, \d{3})*) \|", manual, re.M)
    return {code: set(map(int, statuses.split(", "))) for code, statuses in rows}


class DaemonClient(Client):
    """Checks that every error has a code, and the status that the manual gives for that code."""

    def __call__(self, *arguments, **options):
        answer = super().__call__(*arguments, **options)
        if answer.status >= 400:
            assert answer.status in documented_errors()[answer.json["code"]], answer.body
        return answer


def connect_tcp(namespace, address, port):
    sock = namespace.socket()
    sock.settimeout(PATIENCE)
    sock.connect((address, port))
    return sock


def token_hash(token):
    return "sha256:" + hashlib.sha256(token.encode()).hexdigest()


class Daemon:
    """Each tenant's token is its name. `local` and `of(name)` are clients."""

    def __init__(self, keyweir, *options, **tenants):
        self._keyweir = keyweir
        self._options = options
        self.local = DaemonClient(self._connect)
        keyweir.config["tenants"] = {
            name: {"tokens": [token_hash(name)], **grants} for name, grants in tenants.items()
        }
        keyweir.callback(self._end_sandboxes)
        self.start()

    def start(self):
        self.process = self._keyweir.popen("daemon", *self._options)
        self._keyweir.callback(end, self.process)

        def is_ready():
            assert self.process.poll() is None, self.process.stderr_file.read_text()
            return "serving on" in self.process.stderr_file.read_text()

        wait_for(is_ready, "the daemon")

    def of(self, tenant):
        return self.local.having({"Authorization": f"Bearer {tenant}"})

    def _connect(self):
        sock = self._keyweir.namespace.socket(socket.AF_UNIX)
        sock.settimeout(600)
        sock.connect(str(self._keyweir.state / "daemon.sock"))
        return sock

    def supervisors(self):
        """The process behind each control socket, by TENANT/ID."""
        found = {}
        for path in self._keyweir.state.glob("**/run/*.sock"):
            with socket.socket(socket.AF_UNIX) as sock, contextlib.suppress(OSError):
                sock.connect(str(path))
                pid = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
                found[f"{path.parts[-3]}/{path.stem}"] = psutil.Process(pid)
        return found

    def _end_sandboxes(self):
        processes = self.supervisors().values()
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()
                process.terminate()
        wait_for(
            lambda: not any(map(is_running, processes)), "the end of the daemon's sandboxes", 120
        )
        for output in self._keyweir.state.glob("**/logs/*.out"):
            assert b"Sanitizer" not in output.read_bytes(), output.read_text()
