"""Faults in the midst of traffic: nothing leaks, nothing lacks its record, and service returns."""
import contextlib
import json
import os
import pathlib
import resource
import signal
import socket
import time

import psutil
import pytest

from lab import wait_for
from lab.foreign import Pod
from lab.namespace import Namespace
from lab.processes import await_end, find_named, is_running
from lab.traffic import KEY, Client, Clients

WHOLE, UNCLOSED = 0, 3


@contextlib.contextmanager
def stopped(pid):
    process = psutil.Process(pid)
    process.suspend()
    try:
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


@contextlib.contextmanager
def without_descriptors(pid):
    """It keeps those that it has, and can open no other."""
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (0, before[1]))
    yield
    with contextlib.suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)


def verdict_on(keyweir, log):
    return keyweir("audit", "verify", log.path).returncode


def test_a_gate_is_killed_again_and_again(scene, keyweir):
    keyweir.expect_gate_restart = True
    box = scene.start()
    with Clients(scene, box) as clients:
        for count, number in enumerate([signal.SIGKILL] * 4 + [signal.SIGTERM], 1):
            clients.await_service()
            os.kill(box.gate_pid, number)
            wait_for(lambda: len(box.log.find("finding", kind="gate_restart")) == count)
        clients.await_service()
    assert box.log.find("finding", kind="gate_restart")[-1]["reason"] == "Terminated"
    assert box.stop() == 0 and verdict_on(keyweir, box.log) == WHOLE


@pytest.mark.parametrize(
    "victim, verdict", [("/keyweir", UNCLOSED), ("-netd", UNCLOSED), ("-wrap", WHOLE)]
)
def test_a_killed_keeper_takes_the_sandbox_with_it(scene, keyweir, victim, verdict):
    box = scene.start()
    with Clients(scene, box) as clients:
        clients.await_service()
        processes = box.processes()
        os.kill(box.pid_of(victim), signal.SIGKILL)
        await_end(processes)
        clients.await_failures()
    assert box.stop() != 0 and verdict_on(keyweir, box.log) == verdict
    assert Client(scene, scene.start()).call_with_key()


@pytest.mark.parametrize("victim", ["/keyweir", "-netd", "-gate", "-wrap"])
def test_a_pause_loses_no_request(scene, keyweir, victim):
    box = scene.start()
    with Clients(scene, box, patience=60) as clients:
        for _ in range(3):
            clients.await_service()
            with stopped(box.pid_of(victim)):
                time.sleep(0.2)
                scene.check()
        clients.await_service()
    assert not clients.failed
    assert box.stop() == 0 and verdict_on(keyweir, box.log) == WHOLE


def test_requests_wait_while_their_records_cannot_be_written(scene):
    """Else the records would pile up in the gate until it gave up, and lost them all."""
    box = scene.start()
    connection = box.http(scene.files.name, tls=False)
    connection.request("GET", "/status/204")
    connection.getresponse().read()
    request = f"GET /{'x' * 2000} HTTP/1.1\r\nHost: {scene.denied.name}\r\n\r\n".encode()
    sock, answered = connection.sock, 0
    sock.settimeout(1)
    with stopped(box.netd_pid), pytest.raises(TimeoutError):
        for answered in range(10000):
            sock.sendall(request)
            assert sock.recv(65536).startswith(b"HTTP/1.1 421")
    sock.settimeout(20)
    assert sock.recv(65536).startswith(b"HTTP/1.1 421") and box.stop() == 0
    assert sum(r.get("count", 1) for r in box.log.find("http")) == answered + 2


def test_a_stopped_gate_does_not_keep_the_run_from_ending(scene, keyweir):
    box = scene.start()
    with Clients(scene, box) as clients:
        clients.await_service()
        gate = psutil.Process(box.gate_pid)
        gate.suspend()
    assert box.stop() == 0 and not is_running(gate) and verdict_on(keyweir, box.log) == WHOLE


def test_a_revocation_holds_although_the_gate_died_before_it_heard(scene, keyweir):
    keyweir.expect_gate_restart = True
    box = scene.start()
    with Clients(scene, box) as clients:
        clients.await_service()
        gate = psutil.Process(box.gate_pid)
        gate.suspend()
        revoking = keyweir.popen("secret", "revoke", box.id, "OPENAI_API_KEY")
        box.log.wait("secret", reason="revoked")
        assert revoking.poll() is None
        gate.kill()
        assert revoking.wait(20) == 0
    client = Client(scene, box)
    assert client.download() and not client.call_with_key()


@pytest.mark.vm
@pytest.mark.parametrize("victim", ["supervisor", "netd", "vmm"])
def test_a_microvms_processes_are_paused_and_killed(scene, keyweir, victim):
    keyweir.expect_gate_restart = True
    box = scene.start("run")
    box.sh(
        f"""(while n=$((n + 1)); do
            curl -m5 {scene.api.url}/call/$n/first -H "Authorization: Bearer $OPENAI_API_KEY" \\
                -: -m5 {scene.denied.url} -: -m1 {scene.denied.ipv4}
        done) </dev/null >/tmp/heard 2>&1 &"""
    )

    def await_service():
        before = len(scene.api.requests)
        wait_for(lambda: len(scene.api.requests) >= before + 2, "service", timeout=120)

    await_service()
    vmm = find_named(box.pid, "qemu", "keyweir-vmm")[0]
    pid = {"supervisor": box.pid, "netd": box.netd_pid, "vmm": vmm.pid}[victim]
    with stopped(pid):
        time.sleep(0.5)
    os.kill(box.gate_pid, signal.SIGKILL)
    await_service()
    heard = box.sh("cat /tmp/heard").stdout
    assert "*" * len(KEY) in heard and KEY not in heard
    processes = box.processes()
    os.kill(pid, signal.SIGKILL)
    await_end(processes)
    assert verdict_on(keyweir, box.log) == (WHOLE if victim == "vmm" else UNCLOSED)


def test_a_killed_sender_comes_back_and_its_sink_lacks_nothing(scene, lab, keyweir):
    sink = lab.origin()
    keyweir.config["audit"] = {"sinks": [f"otlp+http://{sink.ipv4}:80/v1/logs"]}
    box = scene.start()

    def has_reached_sink(record):
        return any(record["prev"].encode() in request.body for request in sink.requests)

    with Clients(scene, box) as clients:
        clients.await_service()
        os.kill(box.pid_of("-ship"), signal.SIGKILL)
        clients.await_service()
    latest = box.log.find()[-1]
    wait_for(lambda: has_reached_sink(latest), "records at the sink")
    assert box.stop() == 0 and all(map(has_reached_sink, box.log.find()))


def test_a_flushed_ruleset_is_put_back(scene, keyweir):
    box = scene.start()
    with Clients(scene, box) as clients, contextlib.closing(Namespace(box.gate_pid)) as namespace:
        for count, what in enumerate(["ruleset", "table inet keyweir", "ruleset"], 1):
            clients.await_service()
            namespace.run("nft", "flush", *what.split())
            wait_for(lambda: len(box.log.find("finding", kind="filter_removed")) == count)
        clients.await_service()
    assert keyweir("reload", box.id).returncode == 0 and Client(scene, box).call_with_key()


def test_a_sidecar_puts_its_flushed_ruleset_back(lab, keyweir):
    allowed, denied = lab.origin(), lab.origin()
    box = Pod(keyweir).start(allow=[allowed.name]).workload()
    address = box.resolve(allowed.name)
    lab.host.run("nft", "flush", "ruleset")
    assert box.log.wait("finding", kind="filter_removed")["severity"] == "high"
    box.sh(f"curl -f --resolve {allowed.name}:443:{address} {allowed.url}", check=True)
    with pytest.raises(ConnectionRefusedError):
        box.connect(denied.ipv4, 80)
    assert not denied.connections


def test_a_full_disk_ends_the_run_and_the_next_goes_on_in_the_same_log(scene, lab, keyweir):
    disk = keyweir.scratch / "disk"
    disk.mkdir()
    script = f"mount -t tmpfs -o size=2M small {disk}; echo; exec cat"
    holder = lab.host.popen(["unshare", "-m", "sh", "-ec", script], stdin=-1, stdout=-1)
    assert holder.stdout.readline()
    keyweir.prefix = ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"]
    keyweir.env["KEYWEIR_STATE_DIR"] = str(disk / "state")
    seen_from_here = pathlib.Path(f"/proc/{holder.pid}/root{disk}")

    def start():
        box = scene.start(options=["--audit", disk / "log"])
        box.log.path, box.log.may_be_torn = seen_from_here / "log", True
        return box

    box = start()
    with Clients(scene, box) as clients:
        clients.await_service()
        with pytest.raises(OSError, match="No space"):
            (seen_from_here / "filler").write_bytes(bytes(2 << 20))
        assert box.process.wait(20) == 125
    assert "cannot write the audit log" in box.stderr and "No space" in box.stderr
    scene.check()
    refused = keyweir.wrap(f"curl {scene.files.url}", options=["--audit", disk / "log"])
    assert refused.returncode == 125 and "No space" in refused.stderr
    (seen_from_here / "filler").unlink()
    scene.logs.clear()
    box = start()
    assert Client(scene, box).call_with_key() and box.stop() == 0
    assert keyweir("audit", "verify", disk / "log").returncode == UNCLOSED


@pytest.mark.parametrize("victim", ["-netd", "-gate"])
def test_no_descriptor_is_left(scene, keyweir, victim):
    keyweir.expect_gate_restart = victim == "-gate"
    box = scene.start()
    with Clients(scene, box) as clients:
        for _ in range(2):
            clients.await_service()
            with without_descriptors(box.pid_of(victim)):
                restarts = len(box.log.find("finding", kind="gate_restart"))
                failures = clients.failed.total()
                wait_for(
                    lambda: clients.failed.total() >= failures + 3
                    or len(box.log.find("finding", kind="gate_restart")) > restarts
                )
        clients.await_service()
    assert box.stop() == 0 and verdict_on(keyweir, box.log) == WHOLE


def test_a_gate_that_cannot_be_started_yet_is_started_later(scene, keyweir):
    keyweir.expect_gate_restart = True
    box = scene.start()
    with Clients(scene, box) as clients:
        clients.await_service()
        with without_descriptors(box.pid):
            os.kill(box.gate_pid, signal.SIGKILL)
            wait_for(lambda: "Too many open files" in box.stderr)
        clients.await_service()
    assert box.stop() == 0


def test_a_caller_waits_for_a_descriptor_while_the_supervisor_sleeps(keyweir):
    box = keyweir.start()
    supervisor = psutil.Process(box.pid)
    (path,) = (keyweir.state / "run").iterdir()
    with socket.socket(socket.AF_UNIX) as caller:
        with without_descriptors(box.pid):
            caller.connect(str(path))
            caller.sendall(b'{"command": "status"}\n')
            slept = supervisor.num_ctx_switches().voluntary
            wait_for(lambda: supervisor.num_ctx_switches().voluntary > slept + 2, "it to sleep")
        caller.settimeout(20)
        assert json.loads(caller.recv(65536))["id"] == box.id
