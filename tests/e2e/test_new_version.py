"""A running sandbox or daemon survives an upgrade or a removal of the installed programs."""
import contextlib
import json
import os
import shutil
import socket

import pytest

from lab import BUILD, HOST_IPV4, guest_root, in_background, wait_for
from lab.api import Client, Daemon, connect_tcp
from lab.foreign import Pod
from lab.processes import find_named


class Installation:
    """A copy of the built programs. After `change()`, clients come from the build itself."""

    def __init__(self, keyweir, folder, how):
        self._keyweir, self._how = keyweir, how
        self._programs = [
            folder / path.name for path in BUILD.glob("keyweir*") if os.access(path, os.X_OK)
        ]
        self._trace = folder / "new programs that ran"
        for program in self._programs:
            shutil.copy2(BUILD / program.name, program)
        keyweir.build = folder

    def change(self):
        for program in self._programs:
            program.unlink()
            if self._how == "replaced":
                program.write_text(f'#!/bin/sh\necho "$0" >> "{self._trace}"; exit 1\n')
                program.chmod(0o755)
        self._keyweir.build = BUILD

    @property
    def new_programs_run(self):
        return self._trace.read_text().split() if self._trace.exists() else []


@pytest.fixture(params=["replaced", "removed"])
def installation(request, keyweir, tmp_path):
    made = Installation(keyweir, tmp_path, request.param)
    yield made
    assert made.new_programs_run == []


def kill_and_await_successor(supervisor_pid, program):
    (killed,) = find_named(supervisor_pid, program)
    killed.kill()
    wait_for(lambda: set(find_named(supervisor_pid, program)) - {killed}, f"another {program}")


def test_a_sandbox_restarts_its_gate_and_its_sender_and_mints_a_token(lab, keyweir, installation):
    api, login, collector = lab.origin(), lab.origin(), lab.origin()
    login.routes["/token"] = lambda exchange, _: exchange.reply(
        {"access_token": f"Canary-token-{len(login.requests)}", "expires_in": 3600}
    )
    collector.routes["/v1/logs"] = lambda exchange, _: exchange.reply({})
    oauth = {"token_url": f"{login.url}/token", "client_id": "a", "client_secret": "env:ROOT"}
    keyweir.env["ROOT"] = "root-Canary/secret"
    keyweir.config["vault"] = {"acme": {"hosts": [api.name], "oauth": oauth, "refresh": "1s"}}
    keyweir.config["audit"] = {"sinks": [f"otlp+http://{collector.ipv4}:80"]}
    keyweir.expect_gate_restart = True
    box = keyweir.start(allow=[api.name], secrets=[{"name": "ACME", "from": "vault:acme"}])

    def number_of_token_sent():
        box.sh(f'curl -fsS {api.url}/after-the-change -H "Api-Key: $ACME"', check=True)
        return int(api.requests[-1].headers["Api-Key"].removeprefix("Canary-token-"))

    installation.change()
    kill_and_await_successor(box.pid, "keyweir-gate")
    kill_and_await_successor(box.pid, "keyweir-ship")
    assert keyweir("reload", box.id).returncode == 0
    minted = len(login.requests)
    wait_for(lambda: number_of_token_sent() > minted, "a new token")
    assert box.stop() == 0 and "lacks some records" not in box.stderr
    assert any(b"after-the-change" in request.body for request in collector.requests)


def test_a_sidecar_restarts_the_server_of_its_api(lab, keyweir, installation):
    origin = lab.origin()
    keyweir.env["OPENSANDBOX_EGRESS_TOKEN"] = "the-token"
    pod = Pod(keyweir).start()
    api = Client(
        lambda: connect_tcp(lab.internet, HOST_IPV4, 18080),
        {"OpenSandbox-Egress-Auth": "the-token"},
    )
    installation.change()
    kill_and_await_successor(pod.sidecar.pid, "keyweir-front")
    api("PATCH", "/policy", [{"action": "allow", "target": origin.name}], expect=200)
    pod.workload().sh(["curl", "-fsS", origin.url], check=True)


@pytest.mark.vm
def test_a_daemon_and_its_microvm_still_run_commands_and_copy_files(keyweir, installation):
    image, path = str(guest_root()), "/v1/sandboxes/vm"
    client = Daemon(keyweir, red={"images": [image]}).of("red")
    sandbox = {"image": image, "command": ["sleep", "600"]}
    client("POST", "/v1/sandboxes", {"id": "vm", "sandbox": sandbox}, expect=201)
    installation.change()
    client("PUT", f"{path}/files?path=/note", b"kept", expect=204)
    assert client("GET", f"{path}/files?path=/note", expect=200).body == b"kept"
    keyweir.env["KEYWEIR_STATE_DIR"] = str(keyweir.state / "tenants/red")
    assert keyweir("exec", "vm", "--", "cat", "/note").stdout == "kept"
    assert keyweir("cp", "vm:/note", "-").stdout == "kept"
    client("DELETE", path, expect=204)


def ask(keyweir, box, request):
    with socket.socket(socket.AF_UNIX) as sock:
        sock.connect(str(keyweir.state / f"run/{box.id}.sock"))
        sock.sendall(json.dumps(request).encode() + b"\n")
        with sock.makefile() as answers:
            return json.loads(answers.readline())


def test_a_sandbox_answers_a_newer_client_or_says_why_it_cannot(keyweir):
    box = keyweir.start()
    assert ask(keyweir, box, {"command": "status", "new_key": [1]})["id"] == box.id
    for request in {"command": "stop", "version": 2}, {"command": "teleport", "version": 1}:
        answer = ask(keyweir, box, request)
        assert answer["code"] == "unsupported_version" and "start it again" in answer["error"]
    assert box.sh("echo up").stdout == "up\n"


def test_a_client_reads_another_releases_sandbox_or_says_why_it_cannot(keyweir):
    (keyweir.state / "run").mkdir(0o700)
    listener = keyweir.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(str(keyweir.state / "run/other.sock"))
    listener.listen()
    keyweir.callback(listener.shutdown, socket.SHUT_RDWR)
    reply = {"id": "other", "sandbox": "test", "state": "running", "new_key": {}}

    def answer_each():
        with contextlib.suppress(OSError):  # the listener is shut down after the test
            while True:
                with listener.accept()[0] as sock:
                    if sock.recv(4096):
                        sock.sendall(json.dumps(reply).encode() + b"\n")

    in_background(answer_each)
    assert [status["id"] for status in json.loads(keyweir("ls", "--json").stdout)] == ["other"]
    ports = keyweir("port", "other")
    assert ports.returncode == 125 and "too old" in ports.stderr
    reply["version"] = 2
    refusal = "version 2 of the control protocol, not version 1"
    result = keyweir("reload", "other")
    assert result.returncode == 125 and refusal in result.stderr
    listed = keyweir("ls", "--json")
    assert json.loads(listed.stdout) == [] and "'other'" in listed.stderr
    assert refusal in listed.stderr
