"""The sealed network: a "host" where keyweir runs, and an "internet" with the origins."""
import contextlib
import itertools
import pathlib
import subprocess
import tempfile

from .certificates import Authority
from .namespace import Namespace
from .origin import Origin
from .resolver import Resolver
from .servers import TcpServer, UdpServer
from .waiting import wait_for
from .witness import Witness

HOST_IPV4, HOST_IPV6 = "192.0.2.1", "2001:db8::1"
RESOLVER = "192.0.2.53"
PUBLIC = ["192.0.2.0/24", "203.0.113.0/24", "2001:db8::/32"]


def _link(ipv4, ipv6):
    # With one hardware address at both ends and no neighbour discovery, an idle link is silent.
    return f"""link set lo up
        link set lab address 02:00:00:00:00:01 arp off multicast off addrgenmode none
        link set lab up
        address add {ipv4}/24 dev lab
        address add {ipv6}/64 dev lab nodad
        """


class Site:
    """A name with an address of its own in each family. Its servers listen on both."""

    def __init__(self, lab, name, ipv4, ipv6):
        self.name, self.ipv4, self.ipv6 = name, ipv4, ipv6
        self.servers = []
        self._lab = lab

    def _add(self, kind, *arguments):
        self.servers.append(kind(self._lab.internet, [self.ipv4, self.ipv6], *arguments))
        return self.servers[-1]

    def tcp(self, port, handler):
        """Calls `handler(socket)` on a thread for each connection."""
        return self._add(TcpServer, port, handler)

    def tls(self, handler, port=443, alpn=None, fault=None):
        """The same after a TLS handshake. `fault` is one of `certificates.FAULTS`."""
        context = self._lab.ca.server_context(
            self.name, self.ipv4, self.ipv6, alpn=alpn, fault=fault
        )
        return self._add(TcpServer, port, handler, context)

    def udp(self, port, handler=bytes):
        """Answers with `handler(datagram)`: by default, an echo."""
        return self._add(UdpServer, port, handler)

    @property
    def connections(self):
        return [c for server in self.servers for c in getattr(server, "connections", [])]

    def close(self):
        for server in self.servers:
            server.close()


class Lab(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory(prefix="lab-")))
        self.folder.chmod(0o755)
        self.host = self.enter_context(contextlib.closing(Namespace()))
        self.internet = self.enter_context(contextlib.closing(Namespace()))
        self.host.ip(
            f"link add lab type veth peer name lab netns {self.internet.path}\n"
            + _link(HOST_IPV4, HOST_IPV6)
            + "route add 0.0.0.0/0 dev lab\nroute add ::/0 dev lab\n"
        )
        self.internet.ip(
            _link(RESOLVER, "2001:db8::53")
            + "address add 203.0.113.0/24 dev lo\naddress add 10.99.0.0/24 dev lo\n"
            + "route add local 2001:db8:1::/64 dev lo\n"
            + "route add local fd00:99::/64 dev lo\n"
        )
        with self.internet.entered():
            pathlib.Path("/proc/sys/net/ipv6/ip_nonlocal_bind").write_text("1")
        self.ca = Authority(self.folder)
        self.dns = Resolver(self.internet, RESOLVER)
        self._numbers = itertools.count(1)
        self._sites = []
        self.callback(self._close_servers)

    def _close_servers(self):
        servers = self.dns.servers + [server for site in self._sites for server in site.servers]
        errors = [error for server in servers for error in server.errors]
        for server in servers:
            server.close()
        assert not errors, "a lab server failed:\n" + "\n".join(errors)

    @property
    def host_config(self):
        return {
            "upstream": {"dns": [RESOLVER], "ca_file": str(self.ca.file), "public": list(PUBLIC)}
        }

    def site(self, name=None, private=False):
        """A name in the lab's DNS, by default a fresh one, with nothing listening yet."""
        number = next(self._numbers)
        ipv4, ipv6 = ("10.99.0.", "fd00:99::") if private else ("203.0.113.", "2001:db8:1::")
        site = Site(self, name or f"site{number}.example.com", f"{ipv4}{number}", f"{ipv6}{number}")
        self.dns.set(site.name, site.ipv4, site.ipv6)
        self._sites.append(site)
        return site

    def origin(self, name=None, private=False, fault=None):
        """A site that serves HTTP on 80 and HTTPS on 443, as origin.py describes."""
        origin = Origin(self.site(name, private))
        origin.site.tcp(80, origin.handle)
        origin.site.tls(origin.handle, alpn=["http/1.1"], fault=fault)
        return origin

    def witness(self):
        """From now on, its `packets` are all that reached the internet."""
        return self.enter_context(contextlib.closing(Witness(self.internet, "lab")))

    def daemon(self, argv, address, port, **options):
        """Starts a real server on the internet and waits until it listens.

        It has a process namespace to itself, so that its children end with it.
        """
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as log:
            process = self.internet.popen(
                ["unshare", "--pid", "--kill-child", *argv],
                stdout=log,
                stderr=log,
                stdin=subprocess.DEVNULL,
                **options,
            )

        def listens():
            assert process.poll() is None, pathlib.Path(log.name).read_text()
            return self.internet.run("ss", "-Hltn", f"src {address}:{port}").stdout

        wait_for(listens, f"{argv[0]} listening")
        return process
