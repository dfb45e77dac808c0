"""Forwarded ports under `wrap`, and ports that change while a sandbox runs."""
import concurrent.futures
import contextlib
import json
import socket

import pytest

from lab import HOST_IPV4, read_to_end, seeded_blocks, wait_for

ECHO = "nc -ll -p 9000 -e cat >/dev/null & until busybox netstat -ltn | grep -q 9000; do :; done"


def connect(lab, port, address="127.0.0.1"):
    sock = lab.host.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    sock.settimeout(60)
    sock.connect((address, port))
    return sock


def listen(box, port, address="127.0.0.1"):
    server = box.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    server.bind((address, port))
    server.listen(512)
    return server


def has_ended(sock):
    with contextlib.suppress(ConnectionResetError):
        return sock.recv(1) == b""
    return True


@pytest.mark.both_users
def test_wrap_forwards_to_the_commands_loopback_and_only_from_the_hosts(lab, keyweir):
    box = keyweir.start(ports=["8080:80", "8086:86"])
    data = b"".join(seeded_blocks(8 << 20))
    for port, server in (8080, listen(box, 80)), (8086, listen(box, 86, "::1")):
        with connect(lab, port) as client, server.accept()[0] as served:
            with concurrent.futures.ThreadPoolExecutor() as pool:
                received = pool.submit(read_to_end, served)
                client.sendall(data)
                client.shutdown(socket.SHUT_WR)
                assert received.result() == data
            served.sendall(b"after the half-close")
            served.shutdown(socket.SHUT_WR)
            assert read_to_end(client) == b"after the half-close"
    assert box.log.find("connect", direction="in", ip="127.0.0.1", port=80, rule="8080:80")
    with pytest.raises(ConnectionRefusedError):
        connect(lab, 8080, HOST_IPV4)


def test_wrap_survives_refusals_and_makes_connections_past_its_limit_wait(lab, keyweir):
    box = keyweir.start(ports=["9000", "9001"])
    for _ in range(300):
        with connect(lab, 9001) as client:
            assert has_ended(client)
    server = listen(box, 9000)
    with contextlib.ExitStack() as sockets:
        clients = [sockets.enter_context(connect(lab, 9000)) for _ in range(257)]
        served = [sockets.enter_context(server.accept()[0]) for _ in range(256)]
        assert keyweir("port", box.id).returncode == 0
        assert len(box.log.find("connect", direction="in", port=9000)) == 256
        clients[0].close()
        served[0].close()
        clients[-1].sendall(b"last")
        assert sockets.enter_context(server.accept()[0]).recv(4) == b"last"


def test_what_a_wrapped_server_sent_last_arrives(lab, keyweir):
    script = """
import socket
server = socket.create_server(("127.0.0.1", 9000))
print(flush=True)
client = server.accept()[0]
client.sendall(bytes(30_000_000))
"""
    process = keyweir.popen(*keyweir.arguments("wrap", ["python3", "-c", script], ports=["9000"]))
    process.stdout.readline()
    with connect(lab, 9000) as client:
        assert len(read_to_end(client)) == 30_000_000
    assert process.wait() == 0


@pytest.mark.parametrize("how", ["wrap", pytest.param("run", marks=pytest.mark.vm)])
def test_ports_are_added_listed_and_removed(lab, keyweir, how):
    box = keyweir.start(how, ports=["8080:80"])
    if how == "run":
        box.sh(ECHO, check=True)
    else:
        server = listen(box, 9000)
    added = keyweir("port", "add", box.id, "7000:9000", "[::1]:7001:9000")
    assert added.returncode == 0 and ", [::1]:7001 to its port 9000\n" in added.stderr
    assert keyweir("port", box.id).stdout == (
        "80/tcp -> 127.0.0.1:8080\n9000/tcp -> 127.0.0.1:7000\n9000/tcp -> [::1]:7001\n"
    )
    assert keyweir("port", box.id, "80/tcp").stdout == "127.0.0.1:8080\n"

    with connect(lab, 7000) as removed, connect(lab, 7001, "::1") as kept:
        served = [server.accept()[0] for _ in range(2)] if how == "wrap" else []
        wait_for(lambda: len(box.log.find("connect", direction="in")) == 2, "both connections")
        assert keyweir("port", "rm", box.id, "7000", "8080:80").returncode == 0
        assert has_ended(removed)
        kept.sendall(b"x")
        if served:
            assert sorted(sock.recv(1) for sock in served) == [b"", b"x"]
        else:
            assert kept.recv(1) == b"x"
        for sock in served:
            sock.close()
    with pytest.raises(ConnectionRefusedError):
        connect(lab, 7000)
    left = [{"address": "::1", "host_port": 7001, "guest_port": 9000}]
    assert json.loads(keyweir("port", "ls", box.id, "--json").stdout) == left
    assert json.loads(keyweir("ls", "--json").stdout)[0]["ports"] == left


def test_a_bad_port_changes_nothing(keyweir):
    box = keyweir.start(ports=["8080:80"])
    for arguments, says in [
        (["add", box.id, "7000", "53/udp"], "only TCP is forwarded"),
        (["add", box.id, "7000", "8080:81"], "already leads to this sandbox's port 80"),
        (["add", box.id, *map(str, range(7000, 7064))], "at most 64 ports"),
        (["rm", box.id, "8080:81"], "is not forwarded"),
        ([box.id, "81"], f"keyweir port add {box.id} 81"),
        (["add", box.id], "Usage"),
    ]:
        result = keyweir("port", *arguments)
        assert result.returncode != 0 and says in result.stderr
        assert keyweir("port", box.id).stdout == "80/tcp -> 127.0.0.1:8080\n"


def test_a_sandbox_without_ports_lists_none(keyweir):
    result = keyweir("port", keyweir.start().id, "--json")
    assert (result.returncode, result.stdout) == (0, "[]\n")


def test_an_added_port_needs_the_tenants_grant(keyweir):
    keyweir.config = {"tenants": {"small": {"ports": ["127.0.0.1:8000-8099"]}}}
    box = keyweir.start(options=["--tenant", "small"])
    assert keyweir("port", "add", box.id, "8000:80").returncode == 0
    for port in "7000:80", "0.0.0.0:8001:80":
        assert "is not granted" in keyweir("port", "add", box.id, port).stderr
    assert keyweir("port", box.id).stdout == "80/tcp -> 127.0.0.1:8000\n"


def test_a_second_start_names_the_sandbox_that_has_the_port(keyweir):
    box = keyweir.start(ports=["8080:80"])
    running = box.id
    again = keyweir.wrap("true", ports=["8080:80"])
    assert again.returncode == 2 and f"is already running, as {running}" in again.stderr
    other = keyweir("wrap", "-p", "0.0.0.0:8080:80", "--", "true")
    assert f"this sandbox is already running, as {running}" in other.stderr
    other = keyweir("wrap", "-p", "8080", "--allow", "a.test", "--", "true", cwd=keyweir.scratch)
    assert f"the sandbox {running} has it" in other.stderr
