"""What the processes of a machine are left with, and a guest that breaks the rules."""
import os
import pathlib

import pytest

from lab.guest import python_root
from lab.processes import find_named

pytestmark = pytest.mark.vm
CAP_DAC_OVERRIDE = 1


@pytest.mark.both_users
def test_the_machines_processes_are_jailed(keyweir):
    box = keyweir.detach(volumes=[".:/app"])
    box.sh("ls /app")
    jailed = find_named(box.supervisor.pid, "keyweir-vmm", "qemu", "keyweir-share")
    assert len(jailed) >= 2
    for process in jailed:
        own = pathlib.Path(f"/proc/{process.pid}")
        status = dict(line.split(":\t") for line in (own / "status").read_text().splitlines())
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1"), process
        # The file server has one over its own user's files, in a namespace that maps nobody else.
        kept = 1 << CAP_DAC_OVERRIDE if process.name() == "keyweir-share" else 0
        assert int(status["CapEff"], 16) == kept
        assert (own / "uid_map").read_text().split()[2:] == ["1"]
        for kind in "user", "mnt", "net", "pid", "ipc":
            others = {
                os.readlink(f"/proc/{p.pid}/ns/{kind}")
                for p in (box.supervisor, box.process("keyweir-gate"))
            }
            assert os.readlink(own / "ns" / kind) not in others, (process, kind)
        for path in keyweir.state, "/etc/passwd", "/usr/bin/env":
            assert not os.path.exists(f"{own}/root{path}"), (process, path)
    box.kill()
    assert not os.listdir(keyweir.state / "disks")


def test_nonsense_on_the_channel_ends_that_machine_alone(keyweir):
    scribble = """if True:
        import ctypes, os
        os.chdir("/proc/1/fd")
        (number,) = (int(n) for n in os.listdir() if "vport" in os.readlink(n))
        PIDFD_GETFD = 438
        channel = ctypes.CDLL(None).syscall(PIDFD_GETFD, os.pidfd_open(1), number, 0)
        os.write(channel, b"\\xff" * 99)
    """
    neighbour = keyweir.detach()
    result = keyweir.run(["python3", "-c", scribble], image=str(python_root()))
    assert result.returncode == 125 and "nonsense to its channel" in result.stderr
    assert neighbour.sh("echo well") == "well\n"
