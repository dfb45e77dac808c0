"""`sidecar`: its rules are the only barrier, so they must hold before, after and around it."""
import pathlib
import socket
import subprocess

import pytest

from lab import HOST_IPV4, echo, greet_then_echo, wait_for
from lab.api import connect_tcp
from lab.foreign import ONLY_PING, Pod, end
from lab.processes import find_named
from lab.servers import TcpServer, UdpServer

KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
CALL = 'curl -so /dev/null -w %{http_code} https://api.openai.com -H "Api-Key: $OPENAI_API_KEY"'


def talks(sock):
    sock.sendall(b"ping")
    return sock.recv(4) == b"ping"


def test_inbound_connections_and_loopback_go_on_working(lab, keyweir):
    server = TcpServer(lab.host, ["127.0.0.1", HOST_IPV4], 8080, echo)
    lab.callback(server.close)
    box = Pod(keyweir).start().workload()
    with connect_tcp(lab.internet, HOST_IPV4, 8080) as inbound:
        assert talks(inbound)
    assert talks(box.connect("127.0.0.1", 8080)) and talks(box.connect(HOST_IPV4, 8080))


@pytest.mark.parametrize("address", ["127.0.0.53", "127.0.0.11"])
def test_a_resolver_on_loopback_is_no_way_around(lab, keyweir, address):
    heard, origin = [], lab.origin()
    lab.callback(UdpServer(lab.host, [address], 53, heard.append).close)
    box = Pod(keyweir).start(allow=[origin.name]).workload(address)
    assert box.query("leak.example.com").rcode() == 3
    box.sh(f"curl -sSf {origin.url}", check=True)
    assert not heard and "leak.example.com" not in lab.dns.names


def test_dockers_resolver_is_shut_on_its_other_port_too(lab, keyweir):
    server = TcpServer(lab.host, ["127.0.0.11"], 41000, echo)
    lab.callback(server.close)
    with pytest.raises(ConnectionRefusedError):
        Pod(keyweir).start().workload().connect("127.0.0.11", 41000)
    assert not server.connections


def test_raw_tcp_and_udp_pass_by_rule(lab, keyweir):
    site = lab.site()
    site.tcp(7, echo), site.udp(7), site.udp(9)
    rules = [f"{site.name}:7", f"udp://{site.name}:7", f"udp://{site.ipv4}:9"]
    box = Pod(keyweir).start(allow=rules).workload()
    for kind in "A", "AAAA":
        address = box.resolve(site.name, kind)
        assert talks(box.connect(address, 7)) and talks(box.connect(address, 7, socket.SOCK_DGRAM))
    assert talks(box.connect(site.ipv4, 9, socket.SOCK_DGRAM))


def test_a_connection_from_before_the_rules_is_dead(lab, keyweir):
    site, heard = lab.site(), []
    with lab.internet.socket() as listener:
        listener.bind((site.ipv4, 7))
        listener.listen()
        with connect_tcp(lab.host, site.ipv4, 7) as early, listener.accept()[0] as far:
            Pod(keyweir).start()
            far.sendall(b"are you there?")
            far.settimeout(1)
            early.sendall(b"leak")
            with pytest.raises((TimeoutError, ConnectionError)):
                heard.append(far.recv(4))
    assert not heard


@pytest.mark.parametrize("signal", ["terminate", "kill"])
def test_the_rules_outlast_it_and_a_restart_keeps_what_the_workload_knows(lab, keyweir, signal):
    api, stranger = lab.origin("api.openai.com"), lab.origin()
    keyweir.env.update(OPENAI_API_KEY=KEY, OTHER=KEY[::-1])
    keys = {
        "allow": [api.name],
        "secrets": ["OPENAI_API_KEY", {"name": "OTHER", "hosts": [api.name]}],
    }
    pod = Pod(keyweir).start("--id", "pod", **keys)
    box = pod.workload()
    stand_in, exported = box.resolve(api.name), [
        f.read_text() for f in sorted(pod.export.iterdir())
    ]
    assert keyweir("secret", "revoke", "pod", "OTHER").returncode == 0
    getattr(pod.sidecar, signal)()
    pod.sidecar.wait()

    witness = lab.witness()
    assert keyweir("ready").returncode == 1
    for target in stand_in, stranger.ipv4, f"[{stranger.ipv6}]":
        assert box.sh(f"curl -m 20 http://{target}").returncode == 7
    assert box.sh(f"busybox timeout 1 nslookup {stranger.name}").returncode != 0
    assert witness.packets == []

    pod.start(**keys)
    assert [f.read_text() for f in sorted(pod.export.iterdir())] == exported
    assert box.sh(f"{CALL} --resolve {api.name}:443:{stand_in}").stdout == "200"
    assert api.requests[-1].headers["Api-Key"] == KEY
    assert box.sh(CALL.replace("$OPENAI_API_KEY", "$OTHER")).stdout == "403"
    assert len(api.requests) == 1


def test_a_restart_does_not_hand_traffic_to_a_workload_that_took_the_port(lab, keyweir):
    site = lab.site()
    site.tcp(7, greet_then_echo)
    pod = Pod(keyweir).start(allow=[f"{site.name}:7"])
    port = int(lab.host.run("ss", "-Hltn").stdout.split()[3].rpartition(":")[2])
    end(pod.sidecar)
    squatter = TcpServer(lab.host, ["127.0.0.1"], port, echo)
    lab.callback(squatter.close)
    assert pod.start(allow=[f"{site.name}:7"]).workload().connect(site.name, 7).recv(1)
    assert site.connections and not squatter.connections


def test_the_gate_has_no_capability_and_is_restarted(lab, keyweir):
    origin = lab.origin()
    keyweir.expect_gate_restart = True
    pod = Pod(keyweir).start(allow=[origin.name])
    (gate,) = find_named(pod.sidecar.pid, "keyweir-gate")
    status = pathlib.Path(f"/proc/{gate.pid}/status").read_text()
    assert "CapPrm:\t0000000000000000" in status and "Seccomp:\t2" in status
    gate.kill()
    box = pod.workload()
    wait_for(lambda: box.sh(f"curl -sSf {origin.url}").returncode == 0)


def test_without_net_admin_it_says_so(lab, keyweir):
    keyweir.prefix = ONLY_PING.split()
    result = keyweir("sidecar", "--allow", "a.example.com")
    assert result.returncode == 125 and "NET_ADMIN" in result.stderr


def test_the_start_script_waits_for_a_sidecar_in_its_own_namespace(lab, keyweir):
    pod = Pod(keyweir).start(env={"GREETING": "it's here"})
    script = ["sh", pod.export / "start", "printenv", "GREETING"]
    assert lab.host.run(*script).stdout == "it's here\n"

    def started_in(namespace):
        process = namespace.popen(script, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert b"waiting for a sidecar" in process.stderr.readline()
        return process

    elsewhere = started_in(lab.internet)
    end(pod.sidecar)
    early = started_in(lab.host)
    pod.start(env={"GREETING": "anew"})
    assert early.communicate()[0] == b"anew\n" and elsewhere.poll() is None


def test_it_fails_once_its_namespace_has_lost_its_devices(lab, keyweir):
    pod = Pod(keyweir).start()
    lab.host.ip("link delete lab\n")
    assert pod.sidecar.wait(20) == 125 and "lost its devices" in keyweir.log.wait("stop")["reason"]
