"""Start-up time and idle memory of `wrap` and `run`, beside haproxy's in the same run."""
import argparse
import collections
import pathlib
import socket
import subprocess
import time

import psutil

from lab import Keyweir, Lab
from lab.processes import ask_each
from lab.unpacked import debian_package

from .report import report

BUDGET_MIB = 7
IDLE_AFTER_S = 0.5
KEYS = {"allow": ["api.openai.com", "pypi.org"], "secrets": ["OPENAI_API_KEY"]}
HAPROXY = """
global
    nbthread 1
    maxconn 1024
defaults
    mode http
    timeout connect 5s
    timeout client 1m
    timeout server 1m
listen gate
    bind 127.0.0.1:8443 ssl crt {pem}
    http-request set-header Authorization "Bearer real"
    server origin {origin}:443 ssl verify required ca-file /etc/ssl/certs/ca-certificates.crt
"""


def pss_mib(*pids):
    return sum(psutil.Process(pid).memory_full_info().pss for pid in pids) / (1 << 20)


def haproxy_round(lab, config):
    """Milliseconds until it answers with the system's roots loaded, and its memory then."""
    program = debian_package("haproxy") / "usr/sbin/haproxy"
    began = time.perf_counter()
    process = lab.host.popen([program, "-db", "-f", config], stderr=subprocess.DEVNULL)
    while True:
        assert process.poll() is None, "haproxy did not start"
        with lab.host.socket() as sock:
            if sock.connect_ex(("127.0.0.1", 8443)) == 0:
                sock.shutdown(socket.SHUT_WR)
                break
        time.sleep(0.001)
    taken = (time.perf_counter() - began) * 1000
    time.sleep(IDLE_AFTER_S)
    memory = pss_mib(process.pid)
    process.kill()
    process.wait()
    return taken, memory


def start_to_exit(keyweir, how):
    arguments = keyweir.arguments(how, ["true"], **KEYS)
    began = time.perf_counter()
    result = keyweir(*arguments)
    assert result.returncode == 0, result.stderr
    return (time.perf_counter() - began) * 1000


Memory = collections.namedtuple("Memory", "idle after_request sandbox")


def memory_of(keyweir, how):
    """Of all of keyweir's processes. The vmm holds the guest's memory, so it counts as sandbox."""
    box = keyweir.start(how, **KEYS)
    programs = ask_each(box.pid, psutil.Process.exe)
    names = {process.pid: pathlib.Path(path).name for process, path in programs.items()}
    ours = [pid for pid, name in names.items() if name.startswith("keyweir") and "vmm" not in name]
    time.sleep(IDLE_AFTER_S)
    idle = pss_mib(*ours)
    box.sh('curl -fsS https://api.openai.com -H "Authorization: $OPENAI_API_KEY"', check=True)
    memory = Memory(idle, pss_mib(*ours), pss_mib(*(names.keys() - ours)))
    box.stop()
    return memory


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench start", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = range(parser.parse_args().rounds)
    with Lab() as lab, Keyweir(lab) as keyweir:
        api = lab.origin("api.openai.com")
        keyweir.env["OPENAI_API_KEY"] = "sk-for-the-benchmark"
        config = pathlib.Path(lab.folder, "haproxy.cfg")
        config.write_text(HAPROXY.format(pem=lab.ca.issue(api.name), origin=api.ipv4))
        start_to_exit(keyweir, "run")  # fills the caches
        peer, wrap, run = zip(
            *(
                (
                    haproxy_round(lab, config),
                    start_to_exit(keyweir, "wrap"),
                    start_to_exit(keyweir, "run"),
                )
                for _ in rounds
            )
        )
        memory = {
            how: list(zip(*(memory_of(keyweir, how) for _ in rounds[:3])))
            for how in ("wrap", "run")
        }
    peer_time, peer_memory = zip(*peer)
    report("haproxy: start to listening", peer_time, "ms")
    report("wrap -- true: start to exit", wrap, "ms", peer_time)
    report("run -- true: start to exit", run, "ms", peer_time)
    report("haproxy: idle (PSS)", peer_memory, "MiB")
    for how, (fresh, used, rest) in memory.items():
        report(f"{how}: keyweir's processes, idle", fresh, "MiB", peer_memory)
        report(f"{how}: keyweir's processes, idle after a request", used, "MiB", peer_memory)
        report(f"{how}: the sandbox itself", rest, "MiB")
    worst = max(max(fresh) for fresh, _, _ in memory.values())
    print(f"Idle, they took at most {worst:.1f} MiB, of a budget of {BUDGET_MIB}")


if __name__ == "__main__":
    main()
