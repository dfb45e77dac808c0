"""Kept disks: stopping, crashing, and `keyweir disk`."""
import json
import subprocess

import pytest

from lab import guest_root, sandboxfile
from lab.images import entry, layer, symlink

vm = pytest.mark.vm
KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"


def disks(keyweir):
    return {disk["name"]: disk for disk in json.loads(keyweir("disk", "ls", "--json").stdout)}


def is_sound(keyweir, name):
    """By e2fsck, on a copy whose journal it has replayed."""
    copy = keyweir.scratch / "copy"
    subprocess.run(["cp", keyweir.state / f"disks/{name}/disk.ext4", copy], check=True)
    subprocess.run(["e2fsck", "-p", "-E", "journal_only", copy], capture_output=True)
    return subprocess.run(["e2fsck", "-fn", copy], capture_output=True).returncode == 0


@vm
def test_a_disk_survives_a_stop_and_a_crash_with_no_key_on_it(lab, keyweir):
    api = lab.origin("api.openai.com")
    keyweir.env["OPENAI_API_KEY"] = KEY
    keys = {"persist": True, "disk": "100M", "allow": [api.name], "secrets": ["OPENAI_API_KEY"]}
    call = f'curl -sS {api.url} -H "X-Api-Key: $(cat /saved)" >>/replies'

    box = keyweir.detach("trap '' TERM; echo unsynced >/main; cat", **keys)
    box.sh(f"echo $OPENAI_API_KEY >/saved; rm /usr/bin/yes; mv /usr/share/doc /doc; {call}")
    assert disks(keyweir)["test"]["state"] == "running"
    for busy in keyweir.run("true", **keys), keyweir("disk", "rm", "test"):
        assert busy.returncode == 2 and "is in use" in busy.stderr
    box.stop()
    assert is_sound(keyweir, "test")

    box = keyweir.detach("while :; do cp -r /etc /churn; rm -r /churn; done", **keys)
    assert box.sh(f"{call}; cat /main; test ! -e /usr/bin/yes -a -d /doc/curl") == "unsynced\n"
    box.sh("echo last words >/last")
    box.kill()
    assert is_sound(keyweir, "test")

    result = keyweir.run(f"{call}; cat /last /saved", **keys)
    assert result.stdout.startswith("last words\nsk-proj-"), result.stderr
    assert [request.headers["X-Api-Key"] for request in api.requests] == [KEY] * 3
    content = b"".join(file.read_bytes() for file in (keyweir.state / "disks/test").glob("disk.*"))
    assert result.stdout.split()[-1].encode() in content
    assert KEY.encode() not in content and b"PRIVATE KEY" not in content


@vm
@pytest.mark.as_ordinary_user
def test_one_prepared_disk_becomes_many(keyweir):
    def on(name, command, **keys):
        return keyweir.run(command, options=["--disk", name], **keys).stdout

    assert keyweir.run("echo prepared >/state", persist=True, disk="64M").returncode == 0
    assert keyweir("disk", "fork", "test", "one").returncode == 0
    assert on("one", "echo one >>/state; cat /state") == "prepared\none\n"
    assert keyweir("disk", "export", "one", "one.tar.zst").returncode == 0
    assert keyweir("disk", "rm", "one").returncode == 0
    assert keyweir("disk", "import", "one.tar.zst", "two").returncode == 0
    assert list(disks(keyweir)) == ["test", "two"]
    assert on("test", "cat /state") == "prepared\n"
    grown = on("two", "head -c 100M /dev/zero >/big && cat /state", disk="300M", image="./gone")
    assert grown == "prepared\none\n" and disks(keyweir)["two"]["size"] == 300 << 20

    for arguments, says in [
        (["disk", "fork", "test", "two"], "already"),
        (["disk", "fork", "test", "../out"], "no disk's name"),
        (["disk", "rm", "unknown"], "there is no disk"),
        (keyweir.arguments("run", "true", options=["--disk", "two"], disk="64M"), "cannot shrink"),
    ]:
        result = keyweir(*arguments)
        assert result.returncode == 2 and says in result.stderr
    image = str(keyweir.reachable(guest_root()))
    stranger = keyweir.write("other/Sandboxfile", sandboxfile(image=image, persist=True))
    result = keyweir("run", "-f", stranger, cwd=stranger.parent)
    assert result.returncode == 2 and "belongs to" in result.stderr


@pytest.mark.parametrize(
    "members, says",
    [
        ([entry("other")], "Not found in archive"),
        ([entry("disk.json"), entry("image.erofs"), symlink("disk.ext4", "/etc/passwd")], "plain"),
        ([entry("disk.json", '{"version": 2}'), entry("image.erofs"), entry("disk.ext4")], "newer"),
        (
            [entry("disk.json", '{"version": 1}'), entry("image.erofs"), entry("disk.ext4")],
            "damaged",
        ),
    ],
    ids=range(4),
)
def test_an_archive_that_is_no_disk_is_refused(keyweir, members, says):
    (keyweir.folder / "disk.tar").write_bytes(layer(*members))
    result = keyweir("disk", "import", "disk.tar", "new")
    assert result.returncode and says in result.stderr
    assert [path.name for path in (keyweir.state / "disks").iterdir()] == [".new.lock"]
