"""Sandboxes that keyweir does not start: a shell in an attached namespace, or beside a sidecar."""
import json
import pathlib
import shlex
import subprocess

import psutil

from .processes import kill_supervisor
from .sandbox import SHELL, Sandbox
from .servers import PATIENCE
from .waiting import wait_for

ONLY_PING = "setpriv --bounding-set -all,+net_raw --pdeathsig KILL"
ONLY_NET_ADMIN = "setpriv --bounding-set -all,+net_admin --pdeathsig KILL".split()


def workload(keyweir, namespace, env, resolv_conf, log=None):
    """A shell with no more rights than ping needs, in the network namespace at that path."""
    script = f"mount --bind {resolv_conf} /etc/resolv.conf; exec {ONLY_PING} "
    errors = keyweir.scratch / "workloads.err"
    with open(errors, "ab") as stderr:
        process = keyweir.namespace.popen(
            [
                "nsenter",
                f"--net={namespace}",
                "unshare",
                "-m",
                "sh",
                "-ec",
                script + shlex.join(SHELL),
            ],
            env={"PATH": keyweir.env["PATH"], **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
    process.stderr_file = errors
    box = Sandbox(process, log, keyweir.scratch)
    keyweir.callback(box.stop)
    return box


def holder(keyweir):
    """A process in a new network namespace."""
    process = keyweir.namespace.popen(["unshare", "--net", "sleep", "600"])
    wait_for(lambda: pathlib.Path(f"/proc/{process.pid}/comm").read_text() == "sleep\n")
    return process


def end(process):
    """Asks keyweir to end, and returns its status."""
    process.terminate()
    return process.wait(PATIENCE)


def kill(process):
    kill_supervisor(psutil.Process(process.pid))
    process.wait()


def attach(keyweir, *options, **keys):
    """The process of `keyweir attach`, once it is ready. Its line is `.line`."""
    process = keyweir.popen(*keyweir.arguments("attach", None, options=options, **keys))
    keyweir.callback(end, process)
    line = process.stdout.readline()
    assert line, process.stderr_file.read_text()
    process.line = json.loads(line)
    return process


def join(keyweir, line):
    """A workload in the namespace that such a line describes."""
    return workload(keyweir, line["netns"], line["env"], line["resolv_conf"], keyweir.log)


class Pod:
    """The lab's host as a pod: a sidecar with NET_ADMIN alone, and its workload."""

    def __init__(self, keyweir):
        self._keyweir = keyweir
        self.export = keyweir.scratch / "export"
        self.sidecar = None
        keyweir.prefix = ONLY_NET_ADMIN

    def start(self, *options, **keys):
        keyweir = self._keyweir
        options = ["--export", self.export, *options]
        self.sidecar = keyweir.popen(*keyweir.arguments("sidecar", None, options=options, **keys))
        keyweir.callback(end, self.sidecar)

        def is_ready():
            assert self.sidecar.poll() is None, self.sidecar.stderr_file.read_text()
            return keyweir("ready").returncode == 0

        wait_for(is_ready, "the sidecar")
        return self

    def workload(self, nameserver="192.0.2.53"):
        keyweir = self._keyweir
        listing = subprocess.check_output(
            ["sh", "-c", f"set -a; . {self.export}/env; env -0"], env={}, text=True
        )
        env = dict(item.split("=", 1) for item in listing.split("\0")[:-1])
        resolv_conf = keyweir.write("resolv.conf", f"nameserver {nameserver}\n")
        return workload(keyweir, keyweir.namespace.path, env, resolv_conf, keyweir.log)
