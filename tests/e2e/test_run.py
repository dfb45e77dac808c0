"""`keyweir run` on whichever engine this host has, and the streams and signals of both modes."""
import pathlib
import re
import signal
import socket
import subprocess
import sys

import pytest

from lab import REPOSITORY, greet_then_echo, read_to_end, sandboxfile, seeded_blocks, wait_for
from lab.interference import Interference
from lab.nested import run_nested
from lab.leaks import found_in_guest_memory
from lab.terminal import Terminal

KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
vm = pytest.mark.vm
both_modes = pytest.mark.parametrize("how", ["wrap", pytest.param("run", marks=vm)])


def launch(keyweir, how, command, input="", **keys):
    return keyweir(*keyweir.arguments(how, command, **keys), input=input)


@both_modes
def test_streams_and_status_pass_through(keyweir, how):
    data = b"".join(seeded_blocks(1 << 20))
    keyweir.env["OPENAI_API_KEY"] = KEY
    result = launch(
        keyweir,
        how,
        "cat; echo to-stderr >&2; exit 42",
        data,
        allow=["api.openai.com"],
        secrets=["OPENAI_API_KEY"],
    )
    assert (result.returncode, result.stdout) == (42, data)
    assert "to-stderr\n" in result.stderr
    assert keyweir.log.find("stop")[0]["exit"] == 42


@both_modes
@pytest.mark.parametrize(
    "command, status",
    [(["no-such-program"], 127), (["/etc/passwd"], 126), (["sh", "-c", "kill -9 $$"], 137)],
)
def test_statuses_are_a_shells(keyweir, how, command, status):
    assert launch(keyweir, how, command).returncode == status


@both_modes
def test_signals_reach_the_command(keyweir, how):
    process = keyweir.popen(
        *keyweir.arguments(how, "trap 'echo got it; exit 7' TERM; echo ready; sleep 100 & wait")
    )
    assert process.stdout.readline() == b"ready\n"
    process.send_signal(signal.SIGTERM)
    assert (process.stdout.read(), process.wait()) == (b"got it\n", 7)


@both_modes
def test_a_closed_output_ends_the_writer(keyweir, how):
    keyweir.env["OPENAI_API_KEY"] = KEY
    process = keyweir.popen(
        *keyweir.arguments(how, ["yes"], allow=["api.openai.com"], secrets=["OPENAI_API_KEY"])
    )
    assert process.stdout.readline() == b"y\n"
    process.stdout.close()
    assert process.wait() == 128 + signal.SIGPIPE


@both_modes
def test_a_terminal_gives_the_command_one_of_its_own(keyweir, how):
    with Terminal(keyweir, keyweir.arguments(how, ["sh", "-i"]), rows=31, columns=97) as terminal:
        terminal.type("stty size; echo $((6*7))\n")
        terminal.expect(r"31 97\s+42")
        terminal.resize(40, 120)
        terminal.type("while [ \"$(stty size)\" != '40 120' ]; do :; done; echo $((7*8)); cat\n")
        terminal.expect(r"56\s")
        terminal.type("line\n")
        terminal.expect(r"line\s+line")
        terminal.type("\x03")
        terminal.expect(r"\^C[^#]*# ")  # before the prompt, cat could still take the next line
        terminal.type("exit 5\n")
        assert terminal.wait() == 5
        assert terminal.is_as_it_was()


@both_modes
def test_what_is_written_just_before_the_exit_arrives(lab, keyweir, how):
    site, received = lab.site(), []
    site.tcp(7000, lambda sock: received.append(read_to_end(sock)))
    launch(
        keyweir,
        how,
        ["busybox", "nc", site.name, "7000", "-e", "echo", "last words"],
        allow=[f"{site.name}:7000"],
    )
    assert wait_for(lambda: received) == [b"last words\n"]


@vm
def test_a_guest_sends_all_that_it_wrote_to_a_peer_that_has_closed_its_own_side(lab, keyweir):
    site, received, size = lab.site(), [], 2 << 20

    def only_read(sock):
        sock.shutdown(socket.SHUT_WR)
        received.append(len(read_to_end(sock)))

    site.tcp(7000, only_read)
    send = ["busybox", "nc", site.name, "7000", "-e", "head", "-c", str(size), "/dev/zero"]
    assert keyweir.run(send, allow=[f"{site.name}:7000"], network_rate="512K/s").returncode == 0
    assert wait_for(lambda: received) == [size]


@both_modes
@pytest.mark.as_ordinary_user
def test_an_ordinary_user_needs_no_rights(lab, keyweir, how):
    api, site = lab.origin("api.openai.com"), lab.site()
    site.tcp(22, greet_then_echo)
    keyweir.env["OPENAI_API_KEY"] = KEY
    result = launch(
        keyweir,
        how,
        f'curl -sS {api.url} -H "X-Api-Key: $OPENAI_API_KEY" && ! curl -sS {site.ipv4}:22',
        allow=[api.name],
        secrets=["OPENAI_API_KEY"],
    )
    assert result.returncode == 0, result.stderr
    assert api.requests[0].headers["X-Api-Key"] == KEY
    assert keyweir.log.find("packet", port=22) and not site.connections
    assert ("what you may not read" in result.stderr) == (how == "run")


@vm
def test_the_files_settings_shape_the_machine(keyweir):
    result = keyweir.run(
        None,
        file=sandboxfile(
            cpus=2,
            memory="300M",
            workdir="/app/src",
            env={"CI": "yes"},
            command="echo $(nproc) $PWD $CI $(hostname); grep MemTotal /proc/meminfo; "
            "echo kept >/etc/passwd && env",
        ),
    )
    assert result.stdout.startswith("2 /app/src yes test\n"), result.stderr
    assert 250_000 < int(re.search(r"MemTotal: +(\d+)", result.stdout)[1]) < 300 * 1024
    assert "KEYWEIR" not in result.stdout, "the host's variables must stay out"
    assert keyweir.run(["cat", "/etc/passwd"]).stdout.startswith("root:"), "changes are thrown away"


@vm
@pytest.mark.both_users
def test_a_tar_is_an_image_and_a_changed_one_is_converted_again(keyweir):
    for content in "first", "second":
        keyweir.write("tree/note", content)
        subprocess.run(
            "cp /bin/busybox tree/ && tar -czf root.tgz -C tree .",
            shell=True,
            check=True,
            cwd=keyweir.folder,
        )
        result = keyweir.run(["/busybox", "cat", "/note"], image="./root.tgz")
        assert result.stdout == content and "making a disk" in result.stderr, result.stderr
    assert "making a disk" not in keyweir.run(["/busybox", "true"], image="./root.tgz").stderr


@pytest.mark.parametrize(
    "image, says",
    [
        ("./missing", "No such file"),
        ("./Sandboxfile", "not a whole tar"),
    ],
)
def test_an_unusable_image_is_explained(keyweir, image, says):
    keyweir.env["XDG_CACHE_HOME"] = str(keyweir.scratch)
    result = keyweir.run("true", image=image)
    assert result.returncode in (2, 125) and says in result.stderr
    assert not keyweir.log.path.exists()


def test_a_secrets_file_must_not_lie_in_the_image(keyweir):
    keyweir.write("root/token", KEY)
    result = keyweir.run(
        "true",
        image="./root",
        allow=["example.com"],
        secrets=[{"name": "T", "hosts": ["example.com"], "from": "file:root/token"}],
    )
    assert result.returncode == 2 and "lies in the image" in result.stderr


@vm
def test_a_guest_that_crashes_is_reported(keyweir):
    result = keyweir.run("busybox reboot -f")
    assert result.returncode == 125 and "stopped before its command had ended" in result.stderr


@vm
def test_the_key_is_not_in_the_guests_memory_or_files(lab, keyweir):
    api = lab.origin("api.openai.com")
    keyweir.env["OPENAI_API_KEY"] = KEY
    box = keyweir.start("run", allow=[api.name], secrets=["OPENAI_API_KEY"], memory=160)
    placeholder = box.env["OPENAI_API_KEY"]
    box.sh(
        f'curl -sS {api.url} -H "Authorization: Bearer $OPENAI_API_KEY" -o /root/echo', check=True
    )
    assert api.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    # The guest's files lie in its memory too. Finding the placeholder shows that we look there.
    assert found_in_guest_memory(box.pid, [KEY, placeholder]) == {placeholder}


@vm
def test_the_demo_passes():
    result = subprocess.run(
        [sys.executable, "-B", "-m", "lab.demo"],
        capture_output=True,
        text=True,
        cwd=REPOSITORY / "tests",
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "you sent: Bearer ****" in result.stdout and "FAILED" not in result.stdout


@vm
def test_every_device_serves_one_machine(keyweir):
    """Short enough to be run again on our own VMM, in the nested machine."""
    data = b"".join(seeded_blocks(1 << 20))
    keyweir.write("shared/in", "").write_bytes(data)
    keys = {"persist": True, "disk": "64M", "disk_rate": "1M/s", "volumes": ["./shared:/shared"]}
    box = keyweir.detach(["cat"], ports=["7000"], **keys)
    box.sh("cat /shared/in /shared/in /shared/in | dd of=/kept bs=64K iflag=fullblock oflag=direct")
    assert box.log.find("exec", exit=0)[-1]["ms"] > 2500, "the disk's rate"
    box.sh("nc -l -p 7000 -e cat /shared/in & until busybox netstat -ltn | grep 7000; do :; done")
    with keyweir.namespace.socket() as sock:
        sock.connect(("127.0.0.1", 7000))
        assert read_to_end(sock) == data
    status = pathlib.Path(f"/proc/{box.process('keyweir-vmm').pid}/status").read_text()
    assert "Seccomp:\t2" in status and "CapEff:\t0000000000000000" in status
    box.kill()
    assert keyweir.run(["cp", "/kept", "/shared/out"], **keys).returncode == 0
    assert (keyweir.folder / "shared/out").read_bytes() == data * 3


@vm
def test_our_own_vmm_does_the_same_in_the_nested_machine(keyweir):
    # These fill the cache, which is read-only there.
    assert keyweir.run("true").returncode == 0
    assert keyweir.run("true", persist=True, disk="64M").returncode == 0
    python = f"{sys.executable} -B -m"
    result = run_nested(
        f"{python} lab.demo --engine kvm --cpus 2 --download 20 && {python} pytest -q -m vm "
        "-p no:cacheprovider tests/e2e/test_run.py -k 'and_status or terminal or crashes or device'"
    )
    assert result.returncode == 0, result.stdout
    for proof in "CPUs: 2", "ok     20 MB arrived intact", "4 passed":
        assert proof in result.stdout
    assert "QEMU" not in result.stdout


@vm
@pytest.mark.slow
def test_our_own_vmm_sets_up_its_cpus_and_gives_way_to_qemu_in_the_nested_machine(keyweir):
    # These fill the cache, which is read-only there.
    assert keyweir.run("true").returncode == 0
    Interference(keyweir)
    result = run_nested(f"{sys.executable} -B -m pytest -q -p no:cacheprovider tests/e2e/on_kvm.py")
    assert result.returncode == 0 and "2 passed" in result.stdout, result.stdout
