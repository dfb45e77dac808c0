"""No failure lets out what policy denies, and the host is left as it was."""
import contextlib
import os
import pathlib
import resource
import signal
import time

import psutil
import pytest

from lab import wait_for
from lab.namespace import Namespace
from lab.processes import await_end, find_named
from lab.usage import host_state

KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
both_modes = pytest.mark.parametrize("how", ["wrap", pytest.param("run", marks=pytest.mark.vm)])


def gate_namespace(box):
    return contextlib.closing(Namespace(box.gate_pid))


@both_modes
def test_the_ruleset_drops_by_default_and_flushing_it_cuts_everything(lab, keyweir, how):
    origin, unasked = lab.origin(), lab.origin()
    box = keyweir.start(how, allow=[origin.name, unasked.name])
    address = box.sh(f"curl -4 -o /dev/null -w '%{{remote_ip}}' {origin.url}", check=True).stdout
    box.log.wait("close")
    with gate_namespace(box) as namespace:
        ruleset = namespace.run("nft", "list", "ruleset").stdout
        assert ruleset.count("policy drop") == 3 and "policy accept" not in ruleset
        assert f"{address} . 443" in ruleset and "ip6 daddr" in ruleset
        # A rule that no packet meets keeps netd from putting the ruleset back.
        decoy = "table inet keyweir { chain in_force { counter; }; }"
        namespace.run("nft", "-f", "-", input=f"flush ruleset\n{decoy}\n")
    assert box.sh(f"curl -m1 --resolve {origin.name}:443:{address} {origin.url}").returncode
    assert box.sh(f"curl -m1 {origin.ipv4}").returncode
    assert box.sh(f"timeout 1 busybox nslookup {unasked.name}").returncode
    assert len(origin.connections) == 1 and unasked.name not in lab.dns.names


@both_modes
def test_a_killed_gate_comes_back_with_the_same_placeholder_and_addresses(lab, keyweir, how):
    api = lab.origin("api.openai.com")
    keyweir.env["OPENAI_API_KEY"] = KEY
    keyweir.expect_gate_restart = True
    box = keyweir.start(
        how, allow=[api.name], secrets=["OPENAI_API_KEY"], limits={"requests": "3/h"}
    )
    call = f'curl -fsS4 -o /dev/null {api.url} -H "Authorization: Bearer $OPENAI_API_KEY"'
    address = box.sh(call + " -w '%{remote_ip}'", check=True).stdout
    for count in 1, 2:
        os.kill(box.gate_pid, signal.SIGKILL)
        wait_for(lambda: len(box.log.find("finding", kind="gate_restart")) == count)
        box.sh(f"{call} --resolve {api.name}:443:{address}", check=True)
    assert [r.headers["Authorization"] for r in api.requests] == [f"Bearer {KEY}"] * 3
    assert "429" in box.sh(call).stderr, "a new gate must not start the limits afresh"
    numbers = [record["conn"] for record in box.log.find("connect")]
    assert len(set(numbers)) == len(numbers) == 3


@both_modes
def test_killing_the_supervisor_leaves_nothing_behind(lab, keyweir, how):
    origin = lab.origin()
    before = host_state(lab, keyweir)
    box = keyweir.start(how, allow=[origin.name])
    box.sh(f"(while :; do curl {origin.url}; done) </dev/null >/dev/null 2>&1 &")
    wait_for(lambda: origin.requests, timeout=60)
    assert host_state(lab, keyweir) == before
    processes = box.processes()
    os.kill(box.pid, signal.SIGKILL)
    await_end(processes)
    assert len(processes) >= 4 and host_state(lab, keyweir) == before
    assert len(origin.connections) <= len(box.log.find("connect"))
    assert keyweir("ls", "--json").stdout == "[]\n"
    assert not list((keyweir.state / "run").iterdir())


def test_a_log_that_cannot_be_written_stops_the_sandbox_before_a_dial(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name])
    address = box.resolve(origin.name)
    size = box.log.path.stat().st_size
    resource.prlimit(box.netd_pid, resource.RLIMIT_FSIZE, (size, size))
    witness = lab.witness()
    box.connect(address, 80).sendall(f"GET / HTTP/1.1\r\nHost: {origin.name}\r\n\r\n".encode())
    assert box.process.wait(20) == 125
    assert "cannot write the audit log" in box.stderr and witness.packets == []


def test_a_revocation_that_cannot_be_recorded_is_no_success(keyweir):
    keyweir.env["ACME"] = "sk-acme-0123456789abcdefghijKLMNOP"
    box = keyweir.start(allow=["a.example"], secrets=[{"name": "ACME", "hosts": ["a.example"]}])
    size = box.log.wait("seal") and box.log.path.stat().st_size
    resource.prlimit(box.netd_pid, resource.RLIMIT_FSIZE, (size, size))
    result = keyweir("secret", "revoke", box.id, "ACME")
    assert result.returncode == 125 and "ended before it answered" in result.stderr
    assert box.process.wait(20) == 125


def test_a_service_manager_may_signal_every_process(keyweir):
    process = keyweir.popen(*keyweir.arguments("wrap", "trap 'exit 7' TERM; echo; sleep 60 & wait"))
    process.stdout.readline()
    supervisor = psutil.Process(process.pid)
    (netd,) = find_named(process.pid, "keyweir-netd")
    netd.terminate()
    supervisor.terminate()
    assert process.wait() == 7 and keyweir("audit", "verify").returncode == 0


def test_a_stalled_netd_costs_no_record_at_the_end(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name])
    connection = box.http(origin.name)
    netd = psutil.Process(box.netd_pid)
    connection.request("GET", "/")
    assert connection.getresponse().status == 200
    netd.suspend()
    box.process.stdin.close()
    time.sleep(4)  # longer than the gate is given for its last records
    netd.resume()
    assert box.process.wait(20) == 0 and box.log.find("http") and box.log.find("close")


def test_the_gate_has_no_files_rights_route_or_variables(lab, keyweir):
    box = keyweir.start()
    gate = pathlib.Path(f"/proc/{box.gate_pid}")
    status = dict(line.split(":\t") for line in (gate / "status").read_text().splitlines())
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("2", "1", 0)
    assert not list((gate / "root").iterdir()) and not (gate / "environ").read_bytes()
    with gate_namespace(box) as namespace:
        assert [
            line.split()[1][:2] for line in namespace.run("ip", "-o", "link").stdout.splitlines()
        ] == ["lo", "sa"]
        assert "default" not in namespace.run("ip", "route").stdout


@pytest.mark.as_ordinary_user
def test_secrets_are_locked_and_hidden_from_the_same_user(keyweir):
    keyweir.env["OPENAI_API_KEY"] = KEY
    box = keyweir.start(allow=["api.openai.com"], secrets=["OPENAI_API_KEY"])
    for pid in box.pid, box.netd_pid, box.gate_pid:
        assert "VmLck:\t       0 kB" not in pathlib.Path(f"/proc/{pid}/status").read_text()
        for entry in "mem", "environ":
            peek = keyweir.namespace.run(
                "setpriv",
                "--reuid=4242",
                "--regid=4242",
                "--clear-groups",
                "cat",
                f"/proc/{pid}/{entry}",
                check=False,
            )
            assert "Permission denied" in peek.stderr
    assert KEY.encode() not in pathlib.Path(f"/proc/{box.pid}/environ").read_bytes()


@pytest.mark.parametrize(
    "restricted, says", [(1, "apparmor | sudo tee"), (0, "max_user_namespaces")]
)
def test_forbidden_user_namespaces_are_explained(keyweir, restricted, says):
    script = f"""echo 0 >/proc/sys/user/max_user_namespaces
        mount -t tmpfs mock /proc/sys/kernel
        echo {restricted} >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
        exec {keyweir.build}/keyweir wrap --allow example.com -- true"""
    result = keyweir.namespace.run(
        "unshare", "-Urm", "sh", "-ec", script, env=keyweir.env, cwd=keyweir.folder, check=False
    )
    assert result.returncode == 125 and says in result.stderr, result.stderr
    assert f'"{keyweir.build}/keyweir{{' in keyweir("apparmor").stdout
