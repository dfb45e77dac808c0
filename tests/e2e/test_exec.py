"""Working in a running microVM: `run --detach`, `exec`, `cp` and ports."""
import concurrent.futures
import contextlib
import hashlib
import os
import signal
import socket
import struct

import pytest

from lab import HOST_IPV4, Keyweir, read_to_end, seeded_blocks, wait_for
from lab.terminal import Terminal

pytestmark = pytest.mark.vm
KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
TOKEN = "ghp_CanaryRealValue0123456789abcdefghijkl"
LENDER = "lent.example.com"


@pytest.fixture(scope="module")
def keyweir(shared_lab):
    with Keyweir(shared_lab) as program:
        program.env["OPENAI_API_KEY"] = KEY
        yield program


@pytest.fixture(scope="module")
def api(shared_lab):
    return shared_lab.origin("api.openai.com")


@pytest.fixture(scope="module")
def box(keyweir, api):
    return keyweir.detach(
        allow=[api.name, "api.github.com", LENDER],
        secrets=["OPENAI_API_KEY"],
        user="agent",
        workdir="/work",
        env={"CI": "1"},
        ports=["8080:8080", "9000", "9001"],
    )


def test_a_command_has_the_sandboxs_user_folder_streams_and_status(box):
    data = b"".join(seeded_blocks(3 << 20))
    result = box.exec("cat; echo $(id -un) $PWD $CI >/dev/stderr; exit 9", data)
    assert (result.returncode, result.stdout, result.stderr) == (9, data, "agent /work 1\n")
    assert box.exec(["no-such-program"]).returncode == 127
    assert box.status["idle_timeout"] == 15 * 60


def test_commands_are_recorded_and_so_is_the_guests_word_of_their_programs(box):
    command = ["sh", "-c", f"cd /tmp; ls /no-such-\x1b-file; sleep 4; : {KEY}; exit 3"]
    box.exec(command)
    (own,) = (r for r in box.log.find("exec", exit=3) if "sleep 4" in r["argv"][-1])
    assert (own["cwd"], "reported_by" in own) == ("/work", False) and own["ms"] >= 4000
    (brief,) = box.log.find("exec", argv=["ls", "/no-such-\x1b-file"])
    assert (brief["reported_by"], brief["cwd"], brief["exit"]) == ("guest", "/tmp", 2)
    assert box.log.find("exec", argv=["sleep", "4"], reason="still running")
    assert KEY not in box.log.text


def test_one_that_stalls_holds_up_no_other(box):
    stalled = box.popen(["yes"])
    assert stalled.stdout.readline() == b"y\n"
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(lambda n: box.sh(f"seq {n}0000"), range(1, 7)))
    assert [len(output.split()) for output in outputs] == [n * 10000 for n in range(1, 7)]
    stalled.stdout.close()
    assert stalled.wait() == 128 + signal.SIGPIPE


def test_signals_reach_it_and_a_caller_that_dies_hangs_it_up(box):
    for number, status in (signal.SIGTERM, 7), (signal.SIGKILL, -9):
        process = box.popen(
            "trap 'exit 7' TERM; trap 'touch hung-up; exit' HUP; echo ready; sleep 100 & wait"
        )
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert process.wait() == status
    wait_for(lambda: box.exec(["ls", "hung-up"]).returncode == 0, "the hang-up")
    assert box.log.find("exec", reason="its caller went away")


def test_what_it_leaves_in_the_background_goes_on(box):
    box.sh("(while [ ! -e go ]; do echo waiting; sleep 0.1; done; touch went) &")
    box.sh("sleep 0.5; touch go; while [ ! -e went ]; do sleep 0.1; done")


def test_a_shell_has_a_terminal_with_job_control(keyweir, box):
    with Terminal(keyweir, ["exec", box.id], rows=31, columns=97) as terminal:
        terminal.type("stty size; cat\n")
        terminal.expect(r"31 97")
        terminal.type("first\n")
        terminal.expect(r"first\s+first")
        terminal.type("\x1a")
        terminal.expect(r"Stopped")
        terminal.resize(40, 120)
        terminal.type("while [ \"$(stty size)\" != '40 120' ]; do :; done; echo $((7*8)); fg\n")
        terminal.expect(r"56\s+cat")
        terminal.type("second\n")
        terminal.expect(r"second\s+second")
        terminal.type("\x03")
        terminal.expect(r"\^C\s+\$ ")  # before the prompt, cat could still take the next line
        terminal.type("exit 5\n")
        assert terminal.wait() == 5 and terminal.is_as_it_was()


def test_its_output_is_masked(box):
    assert box.exec(["cat"], f"a {KEY} b").stdout == f"a {'*' * len(KEY)} b"


def test_a_lent_placeholder_dies_with_its_command(box, api):
    call = f'curl -s -o /dev/null -w "%{{http_code}} " {api.url} -H "Authorization: Bearer $P"'
    lent = box.exec(f"P=$OPENAI_API_KEY; {call}; echo $P", options=["--secret", "OPENAI_API_KEY"])
    status, placeholder = lent.stdout.split()
    assert status == "200" and api.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    assert placeholder.startswith("sk-proj-") and placeholder not in box.sh("echo $OPENAI_API_KEY")
    count = len(api.requests)
    assert box.sh(f"P={placeholder}; {call}") == "403 " and len(api.requests) == count
    assert box.sh(f"P=$OPENAI_API_KEY; {call}") == "200 "


def test_a_secret_that_the_sandbox_lacks_can_be_lent_to_one_command(shared_lab, keyweir, box):
    github = shared_lab.origin("api.github.com")
    call = f'curl -s -w " %{{http_code}}" {github.url} -H "Authorization: Bearer $P"'
    missing = box.exec("true", options=["--secret", "GITHUB_TOKEN"])
    assert missing.returncode == 2 and "GITHUB_TOKEN is not set" in missing.stderr
    keyweir.env.update(GITHUB_TOKEN=TOKEN, OTHER=TOKEN)
    stray = box.exec("true", options=["--secret", "OTHER@elsewhere.example.com"])
    assert stray.returncode == 2 and "allow" in stray.stderr

    holder = box.popen("echo $GITHUB_TOKEN; cat", options=["--secret", "GITHUB_TOKEN"])
    placeholder = holder.stdout.readline().decode().strip()
    echo = box.sh(f"P={placeholder}; {call}")
    assert echo.endswith(" 200") and TOKEN not in echo and box.sh("echo $GITHUB_TOKEN") == "\n"
    assert keyweir("reload", box.id).returncode == 0
    holder.kill()
    box.log.wait("exec", secrets=["GITHUB_TOKEN"])
    assert "a command that has ended" in box.sh(f"P={placeholder}; {call}")
    assert [r.headers["Authorization"] for r in github.requests] == [f"Bearer {TOKEN}"]


def test_a_key_in_the_arguments_of_a_loan_gets_the_loans_placeholder(keyweir, box, monkeypatch):
    monkeypatch.setitem(keyweir.env, "OPENAI_API_KEY", other := KEY.replace("Real", "Else"))
    lent = box.exec(f"echo $OPENAI_API_KEY {KEY} {other}", options=["--secret", "OPENAI_API_KEY"])
    variable, *arguments = lent.stdout.split()
    assert arguments == [variable] * 2 and other not in box.log.text


def test_loans_at_once_have_their_own_values_also_in_arguments(shared_lab, keyweir, box):
    service = shared_lab.origin(LENDER)
    script = (
        f'echo "$1 $ACME"; read _; curl -s -o /dev/null {service.url} -H "X-Api-Key: $1"; echo $?'
    )
    values, holders, placeholders = ["Canary-first-value", "Canary-second-longer-value"], [], []
    for value in values:
        keyweir.env["ACME"] = value
        holders.append(box.popen(["sh", "-c", script, "-", value], ["--secret", f"ACME@{LENDER}"]))
        placeholders.append(holders[-1].stdout.readline().decode().split())
    renewal = keyweir("secret", "renew", box.id, "ACME")
    assert [holder.communicate(b"\n")[0] for holder in holders] == [b"0\n"] * 2
    assert [request.headers["X-Api-Key"] for request in service.requests] == values
    assert all(argument == variable for argument, variable in placeholders)
    assert renewal.returncode == 2 and "only lent" in renewal.stderr

    call = f'curl -s -o /dev/null -w "%{{http_code}}" {service.url} -H "X-Api-Key: {values[0]}"'
    assert box.sh(call) == "403" and len(service.requests) == 2
    assert "Canary" not in box.log.text


def test_files_are_copied_both_ways_and_recorded(keyweir, box):
    data = b"".join(seeded_blocks(2 << 20))
    keyweir.write("tree/sub folder/\udcff", "odd").with_name("data").write_bytes(data)
    keyweir.write("tree/run.sh", "echo ran").chmod(0o4755)
    os.utime(keyweir.folder / "tree/run.sh", (1, 1_600_000_000))
    (keyweir.folder / "tree/link").symlink_to("/etc/passwd")
    assert keyweir("cp", "tree", f"{box.id}:").returncode == 0
    assert box.sh("stat -c '%U %a %Y' tree/run.sh; readlink tree/link") == (
        "agent 755 1600000000\n/etc/passwd\n"
    )
    assert keyweir("cp", f"{box.id}:/work/tree", "back").returncode == 0
    assert (keyweir.folder / "back/sub folder/data").read_bytes() == data
    assert (keyweir.folder / "back/sub folder/\udcff").read_text() == "odd"
    assert os.readlink(keyweir.folder / "back/link") == "/etc/passwd"

    assert keyweir("cp", f"{box.id}:tree/sub folder/data", ".").returncode == 0
    (record,) = box.log.find("file", path="tree/sub folder/data")
    assert (record["sha256"], record["sent"]) == (hashlib.sha256(data).hexdigest(), len(data))
    there, back = box.log.find("file", files=3)
    assert (there["direction"], back["direction"]) == ("in", "out")
    assert there["sha256"] == back["sha256"] and there["host_path"] == str(keyweir.folder / "tree")


@pytest.mark.parametrize(
    "source, destination, says",
    [
        ("ID:/missing", "out", "in the guest: cannot copy /missing"),
        ("missing", "ID:/tmp", "cannot copy missing"),
        ("Sandboxfile", "ID:/no/folder", "its folder does not exist"),
        ("Sandboxfile", "other", "ID:/path"),
        ("unknown:/etc", "out", "no sandbox with the ID"),
    ],
)
def test_a_copy_that_fails_says_why(keyweir, box, source, destination, says):
    result = keyweir("cp", source.replace("ID", box.id), destination.replace("ID", box.id))
    assert result.returncode and says in result.stderr and not (keyweir.folder / "out").exists()


def test_a_link_from_one_copy_does_not_lead_the_next_astray(keyweir, box):
    outside = keyweir.write("outside/precious", "untouched").parent
    box.sh(f"mkdir trap && ln -s {outside} trap/folder && ln -s {outside}/precious trap/file")
    assert keyweir("cp", f"{box.id}:trap", ".").returncode == 0
    box.sh("cd trap; rm file folder; mkdir folder; echo x >file; echo x >folder/precious")
    result = keyweir("cp", f"{box.id}:trap", ".")
    assert result.returncode and "is in the way" in result.stderr
    assert (outside / "precious").read_text() == "untouched"
    assert (keyweir.folder / "trap/file").read_text() == "x\n"


def connect(lab, port, address="127.0.0.1"):
    sock = lab.host.socket()
    sock.settimeout(60)
    sock.connect((address, port))
    return sock


def test_a_port_reaches_a_server_on_the_guests_loopback_and_only_from_the_hosts(shared_lab, box):
    data = b"".join(seeded_blocks(1 << 20))
    box.sh("mkdir www; busybox httpd -p 127.0.0.1:8080 -h www")
    box.exec("cat >www/data", data)

    def fetch(_):
        with connect(shared_lab, 8080) as sock:
            sock.sendall(b"GET /data HTTP/1.0\r\n\r\n")
            return read_to_end(sock).endswith(data)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(fetch, range(8)))
    assert len(box.log.find("connect", direction="in", ip="127.0.0.1", port=8080)) == 8
    with pytest.raises(ConnectionRefusedError):
        connect(shared_lab, 8080, HOST_IPV4)


def test_a_port_passes_a_half_close_and_survives_refusals_and_resets(shared_lab, box):
    for _ in range(300):
        with connect(shared_lab, 9001) as sock, contextlib.suppress(ConnectionResetError):
            assert sock.recv(1) == b""
    box.sh(
        "nc -ll -p 9000 -e wc -c >/dev/null & until busybox netstat -ltn | grep -q 9000; do :; done"
    )
    with connect(shared_lab, 9000) as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with connect(shared_lab, 9000) as sock:
        sock.sendall(bytes(500_000))
        sock.shutdown(socket.SHUT_WR)
        assert read_to_end(sock) == b"500000\n"


def test_a_port_that_is_taken_is_explained(keyweir, box):
    result = keyweir.run("true", ports=["9000:80"])
    assert result.returncode == 2 and "cannot listen on 127.0.0.1:9000" in result.stderr


def test_a_detached_command_that_cannot_start_is_the_callers_failure(keyweir):
    result = keyweir.run(["no-such-program"], options=["--detach"])
    assert (result.returncode, result.stdout) == (127, "") and "no such command" in result.stderr


def test_a_detached_sandbox_keeps_its_output_and_ends_those_who_wait(keyweir):
    box = keyweir.detach("echo started; cat")
    waiting = box.popen("echo ready; cat")
    assert waiting.stdout.readline() == b"ready\n"
    wait_for(lambda: "started" in box.output, "the output")
    box.stop()
    assert waiting.wait() in (125, 137) and box.log.find("stop", exit=143)
    assert "no sandbox with the ID" in box.exec("true").stderr
