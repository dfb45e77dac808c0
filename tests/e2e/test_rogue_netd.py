"""A netd that was taken over opens no file and starts nothing. The supervisor trusts it little."""
import os
import pathlib
import signal
import stat
import struct

import pytest

from lab import rogue_netd
from lab.foreign import Pod
from lab.rogue_netd import RogueNetd, notice, service_request

ALLOWED = {"size-of-hosts", "inet-socket"}


@pytest.mark.parametrize("mode", ["wrap", "sidecar"])
def test_it_has_the_network_and_nothing_else(lab, keyweir, mode):
    origin, rogue = lab.origin(), RogueNetd(keyweir)
    if mode == "wrap":
        box = keyweir.start(allow=[origin.name])
    else:
        box = Pod(keyweir).start(allow=[origin.name]).workload()
    box.sh(f"curl -sSf {origin.url}", check=True)
    assert rogue.what_worked() == ALLOWED and rogue.is_outside_untouched()


@pytest.mark.as_ordinary_user
def test_it_is_confined_for_an_ordinary_user_too(keyweir):
    rogue = RogueNetd(keyweir)
    assert keyweir.wrap("true").returncode == 0
    assert rogue.what_worked() == ALLOWED and rogue.is_outside_untouched()


def test_its_root_is_empty_and_its_only_file_is_the_log(keyweir):
    box = keyweir.start()
    process = pathlib.Path(f"/proc/{box.netd_pid}")
    assert not os.listdir(process / "root") and not os.listdir(process / "cwd")
    assert len((process / "mounts").read_text().splitlines()) == 1
    descriptors = [fd for fd in (process / "fd").iterdir() if fd.name != "2"]
    files = [fd for fd in descriptors if stat.S_IFMT(fd.stat().st_mode) == stat.S_IFREG]
    assert [fd.readlink() for fd in files] == [box.log.path]
    assert not any(fd.is_dir() for fd in descriptors)


NONSENSE = {
    "unknown notice": notice(200),
    "notice without its field": notice(rogue_netd.NOTICE_MESSAGE),
    "guest notice of another size": notice(rogue_netd.NOTICE_GUEST, notice=b"\xff"),
    "unknown service": service_request(200),
    "seal of another run": service_request(
        rogue_netd.SERVICE_SIGN_SEAL,
        before=b'{"v":1,"seq":9,"time":"2026-01-01T00:00:00.000Z","sandbox":"default",'
        b'"run":"another","event":"seal","final":true,"key":"00","signature":"',
        after=b'","prev":"00"}',
    ),
    "file that is not on the list": service_request(
        rogue_netd.SERVICE_OPEN_HOST_FILE, file=struct.pack(">Q", 3)
    ),
}


@pytest.mark.parametrize("kind", NONSENSE)
def test_nonsense_from_it_ends_the_run(keyweir, kind):
    RogueNetd(keyweir, NONSENSE[kind])
    result = keyweir.wrap("sleep 20")
    assert result.returncode == 125 and "keyweir-netd was lost" in result.stderr


def test_its_messages_cannot_steer_the_terminal(keyweir):
    RogueNetd(keyweir, notice(rogue_netd.NOTICE_MESSAGE, text=b"\x1b[2Jhello\0"))
    result = keyweir.wrap("true")
    assert result.returncode == 0 and "keyweir: \\x1b[2Jhello" in result.stderr


def test_without_it_the_sandbox_is_killed_and_nothing_leaves(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name])
    box.process.stdin.write(f"while sleep 0.1; do curl -s {origin.url}; done\n".encode())
    os.kill(box.netd_pid, signal.SIGKILL)
    box.process.stdin.flush()
    assert box.process.wait() == 125 and "keyweir-netd was lost" in box.stderr
    assert not origin.connections
