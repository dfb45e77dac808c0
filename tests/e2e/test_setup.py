"""`setup`: steps that run once, and the image that they leave."""
import base64
import json
import os
import re
import signal
import tarfile

import pytest

from lab import guest_root, sandboxfile, wait_for
from lab.audit import AuditLog
from lab.images import busybox_layer, entry, layer, write_layout

vm = pytest.mark.vm
slow = pytest.mark.slow


def results(keyweir):
    rows = json.loads(keyweir("image", "ls", "--json").stdout)
    return [row for row in rows if "setup_of" in row]


def setup_logs(keyweir):
    return [AuditLog(path) for path in keyweir.state.glob("logs/*-setup-*.jsonl")]


def steps_run(result):
    return re.findall(r"^keyweir: setup: step \d+ of \d+: (.*)$", result.stderr, re.MULTILINE)


def build(keyweir, *options, **keys):
    keys.setdefault("image", str(keyweir.reachable(guest_root())))
    return keyweir("image", "build", "-f", keyweir.write("Sandboxfile", sandboxfile(**keys)), *options)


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
            "grep -v ^- /usr/local/share/ca-certificates/keyweir-boot-0.crt | tr A-Z a-z >/lower-ca\n"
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
    content = (keyweir.state / "setups" / result["name"].split(":")[1]).read_bytes()
    assert content.lower().count(authority[-2].encode()) == 1, "only in /lower-ca"
    for trace in b"keyweir-boot-", b"keyweir writes these lines", b"keyweir.json", b"keyweir.sh":
        assert trace not in content
    assert keyweir("image", "rm", result["name"]).returncode == 0
    assert os.listdir(keyweir.state / "setups") == [".lock"]


@vm
def test_a_failed_step_shows_its_command_and_last_lines_and_the_missing_rule(lab, keyweir):
    mirror = lab.origin()
    failing = f"seq 500\ncurl -sS {mirror.url}\necho not reached"
    result = keyweir.run("echo started", setup=["touch /first", failing, "echo nor this"])
    assert (result.returncode, result.stdout) == (125, "")
    assert f'add under network.allow:  - "{mirror.name}"' in result.stderr
    error = result.stderr[result.stderr.index("keyweir: setup: step 2 failed") :]
    assert f"status 6, and nothing was cached: seq 500; curl -sS {mirror.url}; echo" in error
    assert "  | 500\n  | curl: (6)" in error and "  | 400\n" not in error
    assert "| no" not in result.stderr
    assert mirror.requests == [] and os.listdir(keyweir.state / "setups") == [".lock"]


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
