"""A running sandbox, driven through a shell inside it."""
import base64
import contextlib
import functools
import http.client
import pathlib
import re
import shlex
import socket
import ssl
import subprocess
from socket import SOCK_STREAM

import dns.message
import dns.query
import psutil

from .namespace import Namespace
from .processes import find
from .servers import PATIENCE, family_of
from .waiting import wait_for

SHELL = ["sh", "-s", "lab-shell"]
CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


@functools.cache
def _public_roots():
    return set(CERTIFICATE.findall(pathlib.Path("/etc/ssl/certs/ca-certificates.crt").read_text()))


class Sandbox:
    """`sh`, `env`, `ca_bundle`, `log` and the pids work anywhere; sockets only under `wrap`."""

    def __init__(self, process, log, scratch):
        self.process = process
        self.pid = process.pid
        self.log = log
        self._files = f"{scratch}/shell{process.pid}"
        self._resources = contextlib.ExitStack()
        self._contexts = {}
        self.env = dict(item.split("=", 1) for item in self.sh("env -0").stdout.split("\0")[:-1])

    @property
    def stderr(self):
        return self.process.stderr_file.read_text(errors="replace")

    @property
    def id(self):
        return self.log.wait("start")["run"]

    def sh(self, command, input="", check=False):
        """Runs a list, or a line for sh. Output comes back encoded, so nothing masks it."""
        line = command if isinstance(command, str) else shlex.join(map(str, command))
        out, err = f"{self._files}.out", f"{self._files}.err"
        feed = f"echo {base64.b64encode(input.encode()).decode()} | base64 -d" if input else ":"
        script = (
            f"{feed} | (eval {shlex.quote(line)}) >{out} 2>{err}; echo $?; "
            f"base64 -w0 {out}; echo; base64 -w0 {err}; echo\n"
        )
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(script.encode())
            self.process.stdin.flush()
        status, *streams = (self.process.stdout.readline() for _ in range(3))
        assert status, f"the sandbox ended with {self.process.wait()}:\n{self.stderr}"
        result = subprocess.CompletedProcess(
            command, int(status), *(base64.b64decode(s).decode(errors="replace") for s in streams)
        )
        assert not check or result.returncode == 0, result
        return result

    def stop(self):
        """Lets the sandbox end by itself, and returns keyweir's exit status."""
        self._resources.close()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        return self.process.wait(PATIENCE)

    def processes(self):
        """The supervisor and all below it."""
        supervisor = psutil.Process(self.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def _find(self, matches):
        return next((process.pid for process in find(self.pid, matches)), None)

    def pid_of(self, program):
        """The pid of the process below the supervisor whose program's path ends so."""
        return wait_for(lambda: self._find(lambda p: p.exe().endswith(program)), program)

    @property
    def netd_pid(self):
        return self.pid_of("netd")

    @property
    def gate_pid(self):
        return self.pid_of("gate")

    @functools.cached_property
    def shell_pid(self):
        return self._find(lambda process: process.cmdline() == SHELL)

    @functools.cached_property
    def namespace(self):
        assert self.shell_pid, "only a wrapped sandbox has a namespace on the host"
        return self._resources.enter_context(contextlib.closing(Namespace(self.shell_pid)))

    @functools.cached_property
    def ca_bundle(self):
        return self.sh('cat "$SSL_CERT_FILE"', check=True).stdout

    @functools.cached_property
    def nameserver(self):
        words = self.sh("cat /etc/resolv.conf", check=True).stdout.split()
        return words[words.index("nameserver") + 1]

    def socket(self, family=socket.AF_INET, kind=SOCK_STREAM, protocol=0):
        sock = self._resources.enter_context(self.namespace.socket(family, kind, protocol))
        sock.settimeout(PATIENCE)
        return sock

    def query(self, name, kind="A", server=None, tcp=False):
        """Asks the sandbox's resolver, and returns dnspython's message."""
        server = server or self.nameserver
        with self.namespace.entered():
            return (dns.query.tcp if tcp else dns.query.udp)(
                dns.message.make_query(name, kind), server, PATIENCE
            )

    def resolve(self, name, kind="A"):
        reply = self.query(name, kind)
        assert reply.answer, f"no address for {name}:\n{reply}"
        return reply.answer[0][0].address

    def connect(self, host, port, kind=SOCK_STREAM):
        """A socket connected to a name or an address."""
        address = host if ":" in host or host[-1].isdigit() and "." in host else self.resolve(host)
        sock = self.socket(family_of(address), kind)
        if kind == SOCK_STREAM:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.connect((address, port))
        return sock

    def tls_context(self, alpn=None):
        """Trusts the sandbox's bundle, with strict checks."""
        # No public root signs anything in the lab, and loading them takes longer than most tests.
        roots = [pem for pem in CERTIFICATE.findall(self.ca_bundle) if pem not in _public_roots()]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata="\n".join(roots))
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        if alpn:
            context.set_alpn_protocols(alpn)
        return context

    def tls(self, host, port=443, alpn=None, sni=None):
        """A socket after a verified handshake."""
        key = tuple(alpn or ())
        if key not in self._contexts:
            self._contexts[key] = self.tls_context(alpn)
        return self._resources.enter_context(
            self._contexts[key].wrap_socket(self.connect(host, port), server_hostname=sni or host)
        )

    def http(self, host, port=None, tls=True):
        """An http.client connection that never reconnects by itself."""
        connection = http.client.HTTPConnection(host, port)
        connection.auto_open = False
        connection.sock = self.tls(host, port or 443) if tls else self.connect(host, port or 80)
        return connection

    def request(self, url, method="GET", body=None, headers=None):
        """One request on a new connection. The response has its `body` read."""
        scheme, _, authority, *path = url.split("/", 3)
        host, _, port = authority.partition(":")
        with contextlib.closing(self.http(host, int(port or 0) or None, scheme == "https:")) as c:
            c.request(method, "/" + "".join(path), body, headers or {})
            response = c.getresponse()
            response.body = response.read()
        return response
