"""keyweir and its peers, each on one core, behind a veth, with a log in a file."""
import contextlib
import os
import pathlib
import subprocess

import dns.message
import dns.query
import psutil

from lab import wait_for
from lab.foreign import attach
from lab.namespace import Namespace
from lab.unpacked import debian_package

from .origins import CIPHER, KEY, NGINX, NGINX_HTTP, PROXY_CPU, nginx_argv, pinned

PEERS_ADDRESS = "10.200.0.1"
HAPROXY = """
global
    nbthread 1
    maxconn 8000
    log stdout format raw local0
    ssl-default-bind-ciphersuites {cipher}
    ssl-default-server-ciphersuites {cipher}
defaults
    mode http
    log global
    option httplog
    http-reuse always
    timeout connect 5s
    timeout client 1h
    timeout server 1h
listen relayed
    mode tcp
    option tcplog
    bind {address}:{relayed_port}
    server origin {relayed}:443
"""
HAPROXY_SITE = """
listen {site.name}
    bind {address}:{port} ssl crt {pem} alpn h2,http/1.1
    http-request set-header Authorization "Bearer {key}"
    server origin {site.ipv4}:443 ssl {alpn} sni str({site.name}) ca-file {ca} verify required
"""
NGINX_SITE = """
    upstream {site.name} {{ server {site.ipv4}:443; keepalive 256; keepalive_requests 1000000000; }}
    server {{
        listen {address}:{port} ssl http2 backlog=4096;
        access_log {folder}/nginx.log combined buffer=64k;
        location / {{
            proxy_pass https://{site.name}; proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_set_header Authorization "Bearer {key}";
            proxy_buffering off; proxy_buffer_size 64k;
            proxy_buffers 4 64k; proxy_ssl_protocols TLSv1.3;
            proxy_ssl_verify on; proxy_ssl_trusted_certificate {ca}; proxy_ssl_server_name on;
        }}
    }}
"""
UNBOUND = """
server:
    interface: {address}
    access-control: 0.0.0.0/0 allow
    module-config: iterator
    username: ""
    chroot: ""
    directory: ""
    pidfile: ""
    use-syslog: no
    logfile: {folder}/unbound.log
    log-queries: yes
forward-zone:
    name: .
    forward-addr: {resolver}
"""


class Proxy:
    """Clients run in `inside`, and reach a site at `place(site)`."""

    credential = "placeholder"

    def __init__(self, name, pid, inside, places):
        self.name, self.inside, self._places = name, inside, places
        top = psutil.Process(pid)
        self.processes = [top, *top.children(recursive=True)] if pid != os.getpid() else []

    def place(self, site):
        return self._places[site.name]

    def cpu_seconds(self):
        files = (
            f
            for p in self.processes
            for f in pathlib.Path(f"/proc/{p.pid}/task").glob("*/schedstat")
        )
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9

    def memory(self):
        return sum(process.memory_full_info().pss for process in self.processes)


class Peers:
    """Each method starts one, anew."""

    def __init__(self, lab, origins):
        self._lab, self._origins, self._port = lab, origins, 1000
        self.inside = lab.enter_context(contextlib.closing(Namespace()))
        lab.host.ip(
            f"link add peers type veth peer name eth0 netns {self.inside.path}\n"
            f"address add {PEERS_ADDRESS}/24 dev peers\nlink set peers up\n"
        )
        self.inside.ip("address add 10.200.0.2/24 dev eth0\nlink set eth0 up\n")
        self._facts = {
            "folder": lab.folder,
            "pem": origins.pem,
            "ca": lab.ca.file,
            "key": KEY,
            "cipher": CIPHER,
            "address": PEERS_ADDRESS,
        }

    def _ports(self, sites):
        self._port += len(sites)
        return {site: self._port - number for number, site in enumerate(sites)}

    def _write(self, name, text):
        (self._lab.folder / name).write_text(text)
        return self._lab.folder / name

    def _start(self, name, argv, ports):
        with open(self._lab.folder / f"{name}.log", "ab") as log:
            process = self._lab.host.popen(
                pinned(PROXY_CPU, argv), stdout=log, stderr=log, stdin=subprocess.DEVNULL
            )
        wanted = f"src {PEERS_ADDRESS}:{max(ports.values())}"
        wait_for(
            lambda: process.poll() is None and self._lab.host.run("ss", "-Hltn", wanted).stdout,
            name,
        )
        return Proxy(
            name, process.pid, self.inside, {s.name: (PEERS_ADDRESS, p) for s, p in ports.items()}
        )

    def haproxy(self):
        origins = self._origins
        ports = self._ports([origins.relayed, *origins.opened])
        text = HAPROXY.format(
            relayed=origins.relayed.ipv4, relayed_port=ports[origins.relayed], **self._facts
        )
        for site in origins.opened:
            text += HAPROXY_SITE.format(
                site=site, port=ports[site], alpn="alpn h2" * (site is origins.h2), **self._facts
            )
        program = debian_package("haproxy") / "usr/sbin/haproxy"
        return self._start(
            "haproxy", [program, "-db", "-f", self._write("haproxy.cfg", text)], ports
        )

    def nginx(self):
        ports, facts = self._ports(self._origins.opened), {**self._facts, "name": "peer"}
        sites = "".join(NGINX_SITE.format(site=s, port=p, **facts) for s, p in ports.items())
        text = f"{NGINX.format(**facts)} http {{ {NGINX_HTTP.format(**facts)} {sites} }}"
        return self._start("nginx", nginx_argv(self._write("peer.conf", text)), ports)

    def mitmproxy(self, site):
        ports = self._ports([site])
        settings = {
            "confdir": self._lab.folder / "mitmproxy",
            "ssl_verify_upstream_trusted_ca": self._lab.ca.file,
            "modify_headers": f"/~q/Authorization/Bearer {KEY}",
            "stream_large_bodies": "64k",
            "keep_host_header": "true",
            "connection_strategy": "lazy",
        }
        hosts = self._write(f"{site.name}.hosts", f"{site.ipv4} {site.name}\n")
        argv = [
            *("unshare", "-m", "sh", "-c", f'mount --bind {hosts} /etc/hosts; exec "$@"', "sh"),
            *("/usr/bin/mitmdump", "--mode", f"reverse:https://{site.name}"),
            *("--listen-host", PEERS_ADDRESS, "--listen-port", ports[site]),
            *(word for item in settings.items() for word in ("--set", "%s=%s" % item)),
        ]
        return self._start("mitmproxy", argv, ports)

    def unbound(self):
        config = self._write(
            "unbound.conf", UNBOUND.format(resolver=self._lab.dns.address, **self._facts)
        )
        program = debian_package("unbound") / "usr/sbin/unbound"
        proxy = self._start("unbound", [program, "-d", "-c", config], {self._origins.api: 53})
        proxy.resolver = PEERS_ADDRESS
        return proxy


def start_keyweir(keyweir, origins, name="keyweir", rules=10, secrets=1):
    """The extra rules and secrets are for other hosts, and come first."""
    others = [f"host{number}.other.example" for number in range(rules - 5)]
    bindings = [{"name": f"KEY{n}", "hosts": [others[n]]} for n in range(secrets - 1)]
    bindings.append({"name": "KEY", "hosts": [site.name for site in origins.opened]})
    keyweir.env.update({binding["name"]: binding["name"] + KEY for binding in bindings}, KEY=KEY)
    sites = [*origins.opened, origins.relayed]
    supervisor = attach(
        keyweir,
        *("--netns", keyweir.scratch / f"netns{len(list(keyweir.scratch.iterdir()))}"),
        allow=[*others, *(site.name for site in sites), "*.many.example"],
        passthrough=[origins.relayed.name],
        limits={"connections": 8192, "names": 8192},
        secrets=bindings,
    )
    inside = keyweir.enter_context(contextlib.closing(Namespace(path=supervisor.line["netns"])))
    gateway = supervisor.line["gateway"]
    with inside.entered():
        replies = {
            s.name: dns.query.udp(dns.message.make_query(s.name, "A"), gateway, 5) for s in sites
        }
    proxy = Proxy(
        name, supervisor.pid, inside, {n: (r.answer[0][0].address, 443) for n, r in replies.items()}
    )
    proxy.credential, proxy.resolver = supervisor.line["env"]["KEY"], gateway
    for process in proxy.processes:
        os.sched_setaffinity(process.pid, {PROXY_CPU})
    return proxy
