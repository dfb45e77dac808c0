"""Hosts differ: in their sysctls, in having IPv6, and in a resolver that changes under a run."""
import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import echo, wait_for
from lab.foreign import ONLY_NET_ADMIN, Pod, attach, end, holder, workload
from lab.hosts import NO_IPV6, VPN, WITHOUT_IPV6_SOCKETS, Etc, inherit_sysctls, set_sysctls
from lab.namespace import Namespace


def on_all_devices(**settings):
    return {
        f"ipv4/conf/{where}/{name}": value
        for name, value in settings.items()
        for where in ("all", "default")
    }


# Each adds to those before it.
SYSCTLS = {
    "wg-quick": VPN,
    "marks": {"ipv4/fwmark_reflect": 1, "ipv6/fwmark_reflect": 1, "ipv4/tcp_fwmark_accept": 1},
    "loose": on_all_devices(rp_filter=2),
    "docker": {
        "ipv4/ip_forward": 1,
        "ipv6/conf/all/forwarding": 1,
        "ipv4/ip_unprivileged_port_start": 0,
        "ipv4/ping_group_range": "0 0",
    },
    "hardened": {
        **on_all_devices(rp_filter=1, arp_ignore=2, arp_announce=2, arp_filter=1, shared_media=0),
        **on_all_devices(accept_redirects=0, send_redirects=0, drop_gratuitous_arp=1),
        "ipv4/icmp_echo_ignore_all": 1,
        "ipv4/tcp_syncookies": 2,
        "ipv4/tcp_timestamps": 0,
        "ipv4/tcp_rfc1337": 1,
        "ipv6/bindv6only": 1,
    },
    "router": {
        **on_all_devices(accept_local=1, route_localnet=1, proxy_arp=1),
        **on_all_devices(ignore_routes_with_linkdown=1),
        "ipv4/ip_nonlocal_bind": 1,
        "ipv4/ip_early_demux": 0,
    },
}


class Traffic:
    """A lookup, TLS, TCP and UDP that must pass, and what must be refused at once."""

    def __init__(self, lab):
        self.origin, self.stranger = lab.origin(), lab.origin()
        self.origin.site.tcp(7, echo), self.origin.site.udp(7)
        name = self.origin.name
        self.allow = [name, f"{name}:7", f"udp://{name}:7"]

    def check(self, box, kinds=("A", "AAAA"), label=""):
        assert box.query(self.origin.name, tcp=True).answer, label
        assert box.request(self.origin.url).status == 200, label
        for kind in kinds:
            address = box.resolve(self.origin.name, kind)
            for transport in socket.SOCK_STREAM, socket.SOCK_DGRAM:
                sock = box.connect(address, 7, transport)
                sock.sendall(b"ping")
                assert sock.recv(4) == b"ping", label
            with pytest.raises(ConnectionRefusedError):
                box.connect(self.stranger.ipv4 if kind == "A" else self.stranger.ipv6, 80)
        assert not self.stranger.connections, label


def attached(keyweir, settings, **keys):
    """The supervisor, and a workload in a namespace that had these settings before."""
    process = holder(keyweir)
    with contextlib.closing(Namespace(process.pid)) as namespace:
        set_sysctls(namespace, settings)
    supervisor = attach(keyweir, "--pid", process.pid, **keys)
    line = supervisor.line
    namespace_path = f"/proc/{process.pid}/ns/net"
    return supervisor, workload(keyweir, namespace_path, line["env"], line["resolv_conf"])


@pytest.mark.parametrize("how", ["wrap", "attach", "sidecar"])
def test_sysctls_that_are_set_later(lab, keyweir, how):
    traffic = Traffic(lab)
    if how == "wrap":
        supervisor = box = keyweir.start(allow=traffic.allow)
    elif how == "attach":
        supervisor, box = attached(keyweir, {}, allow=traffic.allow)
    else:
        supervisor, box = None, Pod(keyweir).start(allow=traffic.allow).workload()
    for label, settings in SYSCTLS.items():
        set_sysctls(lab.host, settings)
        set_sysctls(box.namespace, settings)
        if supervisor:
            inherit_sysctls(supervisor.pid, settings)
        box.namespace.ip("neighbour flush all\n")
        traffic.check(box, label=label)


@pytest.mark.parametrize("how", ["attach", "sidecar"])
def test_sysctls_that_were_set_before_with_ipv6_off(lab, keyweir, how):
    traffic = Traffic(lab)
    settings = {k: v for group in [*SYSCTLS.values(), NO_IPV6] for k, v in group.items()}
    set_sysctls(lab.host, settings)
    if how == "attach":
        _, box = attached(keyweir, settings, allow=traffic.allow)
    else:
        box = Pod(keyweir).start(allow=traffic.allow).workload()
    traffic.check(box, ["A"])


def test_a_sandbox_without_ipv6_reaches_a_name_that_has_nothing_else(lab, keyweir):
    origin = lab.origin()
    lab.dns.set(origin.name, origin.ipv6)
    supervisor, box = attached(keyweir, NO_IPV6, allow=[origin.name])
    assert "address6" not in supervisor.line and "gateway6" not in supervisor.line
    assert not box.query(origin.name, "AAAA").answer
    box.sh(f"curl -sSf {origin.url}", check=True)


@pytest.mark.parametrize("how", ["wrap", "attach", "sidecar"])
def test_a_kernel_that_has_no_ipv6_sockets(lab, keyweir, how):
    traffic, pod = Traffic(lab), Pod(keyweir)
    keyweir.prefix = WITHOUT_IPV6_SOCKETS + (ONLY_NET_ADMIN if how == "sidecar" else [])
    if how == "wrap":
        box = keyweir.start(allow=traffic.allow)
    elif how == "attach":
        _, box = attached(keyweir, {}, allow=traffic.allow)
    else:
        box = pod.start(allow=traffic.allow).workload()
    traffic.check(box, ["A"])
    assert not box.query(traffic.origin.name, "AAAA").answer


@pytest.mark.vm
def test_a_guest_under_sysctls_and_a_resolver_that_change(lab, keyweir):
    origin, stranger, etc = lab.origin(), lab.origin(), Etc(lab, keyweir)
    box = keyweir.start("run", allow=[origin.name])
    for label, settings in SYSCTLS.items():
        inherit_sysctls(box.pid, settings)
        resolver = etc.switch_resolver()
        for family in "46":
            box.sh(f"curl -{family} -sSf -m 20 http://{origin.name}", check=True)
        assert box.sh(f"curl -m 20 http://{stranger.ipv4}").returncode == 7, label
        assert origin.name in resolver.names
    assert not stranger.connections


def rewrite(path, text):
    path.write_text(text)


def retarget(path, text):
    target = path.with_name("for-" + text.split()[1])
    target.write_text(text)
    path.with_name("link").symlink_to(target.name)
    path.with_name("link").replace(path)


def rewrite_target(path, text):
    Etc.replace(path.with_name(path.readlink().name), text)


@pytest.mark.both_users
def test_resolv_conf_is_followed_however_it_changes(lab, keyweir):
    before, after, etc = lab.origin(), lab.origin(), Etc(lab, keyweir)
    box = keyweir.start(allow=["*.example.com"])
    for write in rewrite, Etc.replace, retarget, retarget, rewrite_target:
        # A VPN's resolver may know another address for a name whose answer is still fresh.
        name = f"moved{len(after.requests)}.example.com"
        lab.dns.set(name, before.ipv4, ttl=300)
        assert box.request(f"http://{name}/").status == 200
        lab.dns.set(name, after.ipv4, ttl=300)
        resolver = etc.switch_resolver(write)
        assert box.request(f"http://{name}/").status == 200
        assert after.requests[-1].headers["Host"] == name and name in resolver.names


def test_the_last_resolver_serves_while_resolv_conf_is_missing_or_empty(lab, keyweir):
    etc, names = Etc(lab, keyweir), [lab.site().name for _ in range(4)]
    box = keyweir.start(allow=names)
    assert box.query(names[0]).answer
    etc.resolv_conf.unlink()
    assert box.query(names[1]).answer
    etc.resolv_conf.touch()
    assert box.query(names[2]).answer
    resolver = etc.switch_resolver(rewrite)
    assert box.query(names[3]).answer and resolver.names == {names[3]}


def test_a_lookup_under_way_moves_to_the_new_resolver(lab, keyweir):
    site, etc = lab.site(), Etc(lab, keyweir)
    box = keyweir.start(allow=[site.name])
    lab.dns.tamper = lambda reply: None
    with ThreadPoolExecutor() as pool:
        lookup = pool.submit(box.query, site.name)
        wait_for(lambda: site.name in lab.dns.names)
        etc.switch_resolver()
        assert lookup.result().answer


def test_the_hosts_file_and_the_search_list_are_followed(lab, keyweir):
    listed, other, short = lab.origin(), lab.origin(), lab.origin("db.corp.example")
    etc = Etc(lab, keyweir)
    box = keyweir.start(allow=[listed.name, "db"])
    assert box.request(f"http://{listed.name}/").status == 200 and not box.query("db").answer
    etc.replace(etc.hosts, f"{other.ipv4} {listed.name}\n")
    assert box.request(f"http://{listed.name}/").status == 200
    assert len(listed.requests) == len(other.requests) == 1
    etc.switch_resolver(lambda path, text: etc.replace(path, text + "search corp.example\n"))
    assert box.request("http://db/").status == 200 and short.requests


def test_a_workload_cannot_steer_a_sidecar_through_the_files_that_they_share(lab, keyweir):
    by_dns, by_hosts, stranger, etc = lab.origin(), lab.origin(), lab.origin(), Etc(lab, keyweir)
    rewrite(etc.hosts, f"{by_hosts.ipv4} listed.example\n")
    allow = [by_dns.name, "listed.example"]
    pod = Pod(keyweir).start(allow=allow)
    box, strangers_resolver = pod.workload(), etc.new_resolver()
    rewrite(etc.resolv_conf, f"nameserver {strangers_resolver.address}\n")
    rewrite(etc.hosts, f"{stranger.ipv4} {' '.join(allow)}\n")
    fetch_both = f"curl -sSf http://{by_dns.name} http://listed.example"
    box.sh(fetch_both, check=True)
    end(pod.sidecar)
    pod.start(allow=allow)
    box.sh(fetch_both, check=True)
    assert len(by_dns.requests) == len(by_hosts.requests) == 2
    assert not stranger.connections and not strangers_resolver.names


def test_nor_can_it_steer_the_sidecars_sinks(lab, keyweir):
    collector, stranger, etc = lab.origin(), lab.origin(), Etc(lab, keyweir)
    rewrite(etc.hosts, f"{collector.ipv4} logs.example\n")
    keyweir.config["audit"] = {"sinks": ["otlp+http://logs.example:80"]}
    pod = Pod(keyweir).start()
    wait_for(lambda: collector.requests, "the first records")
    rewrite(etc.hosts, f"{stranger.ipv4} logs.example\n")
    end(pod.sidecar)
    count = len(collector.requests)
    pod.start()
    wait_for(lambda: len(collector.requests) > count or stranger.connections, "more records")
    assert not stranger.connections


def test_a_sidecar_in_another_namespace_takes_that_ones_resolver(lab, keyweir):
    etc, identity = Etc(lab, keyweir), keyweir.scratch / "identity"
    end(Pod(keyweir).start("--identity", identity).sidecar)
    stored = json.loads((identity / "identity.json").read_text())
    stored["resolver"]["namespace"] = "of-an-earlier-pod"
    (identity / "identity.json").write_text(json.dumps(stored))
    site, resolver = lab.site(), etc.switch_resolver(rewrite)
    box = Pod(keyweir).start("--identity", identity, allow=[site.name]).workload()
    assert box.query(site.name).answer and site.name in resolver.names


@pytest.mark.both_users
def test_a_wrapped_command_keeps_its_own_files_when_the_host_replaces_them(lab, keyweir):
    origin, etc = lab.origin(), Etc(lab, keyweir)
    retarget(etc.resolv_conf, etc.resolv_conf.read_text())
    box = keyweir.start(allow=[origin.name])
    show = "cat /etc/resolv.conf /etc/hosts"
    own = box.sh(show).stdout

    def anew(path, text):
        path.unlink()
        path.write_text(text)

    for write in rewrite_target, retarget, Etc.replace, anew:
        # The host's entry would lead the command past its stand-in, to an address that is refused.
        etc.replace(etc.hosts, f"{origin.ipv4} {origin.name}\n")
        etc.switch_resolver(write)
        wait_for(lambda: box.sh(show).stdout == own, write.__name__)
        box.sh(f"curl -sSf {origin.url}", check=True)
    assert box.sh("echo >>/etc/hosts").returncode != 0
