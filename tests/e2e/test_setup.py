"""`setup`: steps that run once, and the image that they leave."""
import base64
import json
import os
import re
import signal
import subprocess
import tarfile

import pytest

from lab import REPOSITORY, debian, guest_root, sandboxfile, wait_for
from lab.api import Daemon
from lab.audit import AuditLog
from lab.host_disk import MIB, HostDisk
from lab.images import busybox_layer, entry, layer, write_layout
from lab.processes import await_end, find

vm = pytest.mark.vm
slow = pytest.mark.slow
ANCHOR = "/usr/local/share/ca-certificates/keyweir-boot-0.crt"
FETCH = REPOSITORY / "tests/clients/Fetch.java"


def results(keyweir):
    rows = json.loads(keyweir("image", "ls", "--json").stdout)
    return [row for row in rows if "setup_of" in row]


def setup_logs(keyweir):
    return [AuditLog(path) for path in keyweir.state.glob("logs/*-setup-*.jsonl")]


def steps_run(result):
    return re.findall(r"^keyweir: setup: step \d+ of \d+: (.*)$", result.stderr, re.MULTILINE)


def build(keyweir, *options, **keys):
    keyweir.write("Sandboxfile", sandboxfile(image=str(guest_root()), **keys))
    return keyweir("image", "build", "-f", "Sandboxfile", *options)


def result_file(keyweir):
    [result] = results(keyweir)
    return keyweir.state / "setups" / result["name"].removeprefix("setup:")


@vm
def test_steps_run_once_behind_the_gate_with_nothing_of_the_sandboxs(lab, keyweir):
    mirror = lab.origin()
    keyweir.env["OPENAI_API_KEY"] = "sk-real-value-of-the-key"
    keyweir.write("project/private", "of the host")
    keys = {
        "allow": [mirror.name, "api.openai.com"],
        "secrets": ["OPENAI_API_KEY"],
        "env": {"FLAVOUR": "plain"},
        "volumes": ["./project:/project"],
        "setup": [
            f"curl -sSf -o /dev/null {mirror.url}/package",
            "(env; ls /project || true) >/seen 2>&1; printf 'to \\033[2Jthe terminal\\n'",
            f"grep -v ^- {ANCHOR} | tr A-Z a-z >/lower-ca\n"
            "cp $SSL_CERT_FILE /cacert.pem; echo MINE=1 >>/etc/environment",
        ],
    }

    first = keyweir.run("cat /seen", options=["-e", "GIVEN=1"], **keys)
    assert first.returncode == 0, first.stderr
    assert len(steps_run(first)) == 3
    assert "  | to \\x1b[2Jthe terminal\n" in first.stderr
    assert "FLAVOUR=plain" in first.stdout and "terminal" not in first.stdout
    assert not re.search("OPENAI|GIVEN|private", first.stdout)
    [log] = setup_logs(keyweir)
    assert log.find("http", host=mirror.name, path="/package")
    assert not keyweir.log.find("http")
    assert keyweir("audit", "verify", log.path).returncode == 0

    second = keyweir.run(
        "grep -c BEGIN /cacert.pem $SSL_CERT_FILE -h; head -1 /etc/environment; cat /lower-ca",
        options=["--allow", "other.example"],
        **keys,
    )
    assert steps_run(second) == [] and len(mirror.requests) == 1
    copied, current, variable, *authority = second.stdout.split()
    assert int(copied) == int(current) - 1 and variable == "MINE=1"

    [result] = results(keyweir)
    assert result["setup_of"] == f"test in {keyweir.folder}/Sandboxfile"
    content = result_file(keyweir).read_bytes()
    assert content.lower().count(authority[-2].encode()) == 1, "only in /lower-ca"
    for trace in b"keyweir-boot-", b"keyweir writes these lines", b"keyweir.json", b"keyweir.sh":
        assert trace not in content
    assert keyweir("image", "rm", result["name"]).returncode == 0
    assert os.listdir(keyweir.state / "setups") == [".lock"]


@vm
def test_a_failed_step_shows_its_command_and_last_lines_and_the_missing_rule(lab, keyweir):
    mirror = lab.origin()
    failing = f"# Fetch it\nseq 500\ncurl -sS {mirror.url}\necho not reached"
    first = "curl -s deb.debian.org || true"
    result = keyweir.run("echo started", setup=[first, failing, "echo nor this"])
    assert 'add under network.allow:  - "preset:debian"' in result.stderr
    assert (result.returncode, result.stdout) == (125, "")
    assert f'add under network.allow:  - "{mirror.name}"' in result.stderr
    error = result.stderr[result.stderr.index("keyweir: setup: step 2 failed") :]
    assert f"status 6, and nothing was cached: seq 500; curl -sS {mirror.url}; echo" in error
    assert steps_run(result) == [first, "Fetch it"]
    assert result.stderr.count("  | 500\n  | curl: (6)") == 1
    assert "| no" not in result.stderr
    assert mirror.requests == [] and os.listdir(keyweir.state / "setups") == [".lock"]


@vm
@slow
def test_the_error_has_the_last_lines_once_no_more_output_is_shown(keyweir):
    failed = build(keyweir, setup="#!/bin/sh\nbusybox printf '%9000000s\\n' x; echo why; false")
    assert steps_run(failed)[0].startswith("#!/bin/sh; busybox printf")
    assert "no more is shown" in failed.stderr and failed.stderr.endswith("\n  | why\n")


@vm
def test_a_failed_step_tells_of_volumes_and_shows_a_lines_last_state(keyweir):
    keyweir.write("app/package.json", "{}")
    step = r"printf 'at 5\rat 50\rdone\r\r\nlast\r'; echo; cat /app/package.json"
    failed = keyweir.run("true", volumes=["./app:/app"], setup=[step])
    assert re.findall(r"^  \| (.*)", failed.stderr, re.MULTILINE)[:2] == ["done", "last"]
    assert failed.returncode == 125 and "steps see no volumes" in failed.stderr


LISTING = (
    "cd /t; find . | sort | while read -r name; do "
    'if [ -d "$name" ]; then stat -c "%n %F %a %u:%g" "$name"; '
    'else stat -c "%N %F %a %u:%g %h %s %t,%T %Y" "$name"; fi; done; '
    "find . -type f | sort | busybox xargs busybox md5sum"
)


@vm
def test_the_result_has_the_files_that_the_steps_left(keyweir):
    names = "gone gone-folder/a remade/old moved/inner/a beside/a changed was-folder/a was-file"
    files = layer(
        *(entry(f"t/{name}", name) for name in names.split()),
        entry("t/pair", "x", uid=5, mode=0o4711),
        entry("t/pair2", type=tarfile.LNKTYPE, linkname="t/pair"),
        *(entry(f"t/many/{'n' * (i % 200)}{i}") for i in range(60)),
    )
    write_layout(keyweir.folder / "image", [busybox_layer(), files])
    changes = """
        cd /t; for tool in rm mkdir mv ln chown chmod mknod mkfifo dd fallocate; do
            alias $tool="busybox $tool"
        done
        rm -r gone gone-folder remade was-folder was-file many/0
        mkdir -p remade was-file deep/er; echo new >remade/new; echo file >was-folder
        mv moved deep/er/; echo more >deep/er/moved/inner/b; mv beside renamed
        echo more >>changed; echo x >.wh.changed
        echo x >owned; chown 70000:2345 owned; chmod 6750 owned; ln owned deep/twin
        chown 7:8 many; chmod 1770 many; ln -s nowhere link; mkfifo pipe; mknod wide b 259 70000
        dd if=/dev/urandom of=large bs=1k count=2500
        dd if=/dev/urandom of=sparse bs=1k count=5 seek=3000; fallocate -l 100000 reserved
    """
    result = keyweir.run(
        f"cat /before; echo ---; {LISTING}",
        image="./image",
        setup=[changes, f"({LISTING}) >/before"],
    )
    assert result.returncode == 0, result.stderr
    before, after = result.stdout.split("---\n")
    assert after == before
    assert "./deep/er/moved/inner/a" in after and "6750 70000:2345 2" in after
    assert "remade/old" not in after and "gone" not in after


@pytest.mark.parametrize(
    "setup, says",
    [
        ({"echo a": "b"}, "must be a list of shell commands"),
        ([{"echo a": "b"}], "put quotes around"),
        (["true", None], "an item of 'setup' is empty"),
        (["true"] * 257, "at most 256 steps"),
        (["x" * 103_000], "a step has at most 100 KiB"),
    ],
)
def test_a_wrong_setup_is_explained(keyweir, setup, says):
    result = build(keyweir, setup=setup)
    assert result.returncode == 2 and re.search(rf"Sandboxfile:\d+:\d+: .*{says}", result.stderr)


def test_nothing_runs_for_wrap_or_with_a_real_value_or_without_steps(keyweir):
    keyweir.env["TOKEN"] = "canary-real-value"
    wrapped = keyweir.wrap("ls", setup=["touch ran"])
    assert wrapped.stdout == "Sandboxfile\n" and "'wrap' does not run its steps" in wrapped.stderr

    secrets = [{"name": "TOKEN", "hosts": ["a.example"]}]
    keys = {"secrets": secrets, "allow": ["a.example"]}
    pasted = keyweir.run("true", setup="login canary-real-value", **keys)
    assert pasted.returncode == 2 and "holds a secret's real value" in pasted.stderr
    assert "canary" not in pasted.stderr

    keyweir.write("root/key", "canary-real-value")
    secrets[0]["from"] = "file:root/key"
    keyweir.write("Sandboxfile", sandboxfile(image="./root", setup="true", **keys))
    assert "lies in the image" in keyweir("image", "build", "-f", "Sandboxfile").stderr
    assert "has no 'setup'" in build(keyweir).stderr

    oauth = {"token_url": "https://a.example/token", "client_id": "a"}
    oauth["client_secret"] = f"file:{keyweir.folder}/root/key"
    keyweir.config["vault"] = {"acme": {"oauth": oauth}}
    keyweir.write("Sandboxfile", sandboxfile(image="./root", setup="true"))
    assert "lies in the image" in keyweir("image", "build", "-f", "Sandboxfile").stderr
    assert setup_logs(keyweir) == []


@vm
@slow
def test_a_result_serves_only_the_same_inputs_and_old_ones_go(lab, keyweir):
    mirror = lab.origin()
    keyweir.config["tenants"] = {"team": {"images": [str(guest_root())]}}
    keys = {"setup": ["id -u >/tmp/by; echo $RANDOM$$ $(date +%N) >/tmp/made"]}

    def runs_steps(options=(), **changes):
        result = keyweir.run("true", options=options, **{**keys, **changes})
        assert result.returncode == 0, result.stderr
        return bool(steps_run(result))

    assert runs_steps(["--allow", mirror.name])
    assert runs_steps(), "that result could reach more"
    assert not runs_steps(["-e", "A=1", "-u", "agent", "--allow", "a.example"], memory="256M")
    assert runs_steps(["--tenant", "team"])
    assert runs_steps(env={"A": "1"})
    assert runs_steps(allow=[mirror.name])
    assert keyweir.run("cat /tmp/by", user="agent", **keys).stdout == "1000\n"
    purposes = [result["setup_of"].endswith(", for team") for result in results(keyweir)]
    assert purposes == [False, False, False, True]

    for label in keyweir.state.glob("setups/*.label"):
        os.utime(label, (0, 0))
    before = keyweir.run("cat /tmp/made", user="agent", **keys).stdout
    assert steps_run(build(keyweir, user="agent", **keys)) and len(results(keyweir)) == 1
    after = keyweir.run("cat /tmp/made", user="agent", **keys)
    assert after.stdout != before and not steps_run(after)


@vm
@slow
@pytest.mark.as_ordinary_user
def test_two_runs_at_once_build_once_and_allow_counts(lab, keyweir):
    mirror = lab.origin()
    arguments = keyweir.arguments(
        "run",
        "test -s /got",
        options=["--allow", mirror.name, "--engine", "qemu"],
        setup=f"curl -sSf -o /got {mirror.url}",
    )
    del arguments[3:5]  # each has a log of its own
    runs = [keyweir.popen(*arguments) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0], keyweir.errors
    assert len(mirror.requests) == 1


@vm
@slow
def test_a_kept_disk_gets_new_steps_and_keeps_its_files(keyweir):
    keyweir.write("project/private", "of the host")
    keys = {"persist": True, "volumes": ["./project:/project"], "env": {"V": "1"}}
    first, versioned = "mkdir /once", "echo $V >/version; test ! -e /project/private"
    assert steps_run(keyweir.run("echo mine >/file", setup=[first], **keys)) == [first]

    failed = keyweir.run("true", setup=[first, versioned, "false"], **keys)
    assert steps_run(failed) == [versioned, "false"] and failed.returncode == 125
    assert "the disk keeps what the steps have changed" in failed.stderr

    def start(**changes):
        result = keyweir.run("cat /file /version", setup=[first, versioned], **{**keys, **changes})
        return steps_run(result), result.stdout.split()

    assert start(allow=["a.example"], env={"V": "1", "OTHER": "2"}) == ([], ["mine", "1"])
    assert start(env={"V": "2"}) == ([versioned], ["mine", "2"])
    assert start() == ([versioned], ["mine", "1"])

    # As the last release wrote it.
    path = keyweir.state / "disks/test/disk.json"
    label = json.loads(path.read_text())
    del label["setup"]
    path.write_text(json.dumps(label))
    assert steps_run(keyweir.run("true", setup=[versioned], **keys)) == [versioned]


@vm
@slow
@pytest.mark.parametrize("persist", [False, True])
def test_an_interrupt_ends_the_steps_and_their_log(keyweir, persist):
    if persist:
        assert keyweir.run("true", persist=True).returncode == 0
    run = keyweir.popen(
        *keyweir.arguments("run", "echo started", persist=persist, setup="echo waiting; sleep 999")
    )
    wait_for(lambda: "| waiting" in run.stderr_file.read_text(), "the step", 120)
    [builder] = json.loads(keyweir("ls", "--json").stdout)
    for request in ["exec", builder["id"], "--", "true"], ["reload", builder["id"]]:
        assert "can only be stopped" in keyweir(*request).stderr
    processes = find(run.pid, lambda process: True)
    run.send_signal(signal.SIGINT)
    assert run.wait() == -signal.SIGINT and run.stdout.read() == b""
    await_end(processes)
    [log] = setup_logs(keyweir)
    assert log.find("stop") and results(keyweir) == []
    assert keyweir("audit", "verify", log.path).returncode == 0
    after = keyweir.run("true", persist=persist)
    assert after.returncode == 0 and "repair" not in after.stderr


@vm
@slow
def test_a_detached_sandbox_and_a_tenants_get_their_setup(keyweir):
    box = keyweir.detach(setup="echo made >/made")
    assert box.sh("cat /made") == "made\n"
    box.stop()

    grants = {"images": [str(guest_root())], "sandboxes": 1}
    daemon = Daemon(keyweir, team=grants)
    sandbox = {"image": str(guest_root()), "command": "sleep 999"}
    team = daemon.of("team")
    body = {"id": "a", "sandbox": {**sandbox, "setup": ["seq 9999; echo why; exit 3"]}}
    error = team("POST", "/v1/sandboxes", body, expect=500).json["error"]
    assert error.endswith("  | why") and "cached: seq 9999; echo why; exit 3" in error

    body["sandbox"]["setup"] = "echo made >/made"
    team("POST", "/v1/sandboxes", body, expect=201)
    answer = team("POST", "/v1/sandboxes/a/exec", {"command": ["cat", "/made"]}, expect=200)
    assert answer.json["stdout"] == "made\n"
    assert len(list(keyweir.state.glob("tenants/team/setups/*.label"))) == 1


@vm
@slow
def test_a_full_disk_or_a_copy_of_the_ca_caches_nothing_and_keeps_the_old_result(keyweir):
    disk = HostDisk(keyweir, keyweir.state / "setups", size_mib=400)
    keys = {"setup": "dd if=/dev/zero of=/large bs=1M count=20"}
    assert build(keyweir, **keys).returncode == 0
    before = {path.name: path.stat().st_ino for path in disk.path.iterdir()}
    for room in MIB, results(keyweir)[0]["size"] - 10 * MIB:
        disk.leave_room(room)
        failed = build(keyweir, **keys)
        assert failed.returncode == 125 and "No space left" in failed.stderr, failed.stderr
    disk.make_room()

    archived = build(keyweir, setup="tar -cf /backup.tar /etc/ssl")
    assert archived.returncode == 125 and "/backup.tar: it holds the setup's CA" in archived.stderr
    assert {path.name: path.stat().st_ino for path in disk.path.iterdir()} == before


@vm
@slow
@pytest.mark.timeout(3600)
def test_no_ca_is_left_by_debians_tools_and_java_and_capabilities_stay(lab, keyweir):
    debian.mirror(lab)
    origin = lab.origin()
    (keyweir.folder / "app").mkdir()
    subprocess.run(["javac", "--release", "17", "-d", keyweir.folder / "app", FETCH], check=True)
    # This is cap_net_raw=p. The image has no setcap.
    capable = (
        'syscall(188, $a = "/ping", $b = "security.capability", '
        '$c = pack("V5", 2 << 24, 1 << 13), 20, 0) == 0 or die'
    )
    keys = {
        "image": str(debian.plain_root()),
        "allow": ["preset:debian", origin.name],
        "volumes": ["./app:/app"],
        "memory": "1G",
        "setup": [
            f"cat {ANCHOR}",
            "mkdir -p /usr/share/man/man1; apt-get -qq update\n"
            "apt-get install -qq --no-install-recommends openjdk-17-jre-headless",
            "cp -aL /etc/ssl/certs/java/cacerts /own.jks; update-ca-certificates",
            f"touch /ping; perl -e '{capable}'",
        ],
    }
    result = keyweir.run(
        f"java -XX:TieredStopAtLevel=1 -cp /app Fetch {origin.url} && "
        "keytool -list -keystore /own.jks -storepass changeit",
        **keys,
    )
    assert result.returncode == 0, result.stderr
    assert len(origin.requests) == 1
    assert "debian:isrg_root_x1.pem" in result.stdout and "keyweir-boot-0" not in result.stdout

    pem = re.search(r"BEGIN CERTIFICATE-+\n(.*?)  \| -+END", result.stderr, re.DOTALL)[1]
    lines = pem.replace("  | ", "").split()
    content = result_file(keyweir).read_bytes()
    assert lines[-2].encode() not in content and base64.b64decode(lines[-2]) not in content
    out = keyweir.scratch / "unpacked"
    subprocess.run(["fsck.erofs", f"--extract={out}", result_file(keyweir)], check=True)
    assert list(out.rglob("*keyweir*")) == []
    targets = [os.readlink(link) for link in out.glob("etc/ssl/certs/*") if link.is_symlink()]
    assert targets and "keyweir" not in " ".join(targets)
    assert b"capability" + bytes([0, 0, 0, 2, 0, 0x20]) in content
