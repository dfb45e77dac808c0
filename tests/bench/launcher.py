"""Our VMM beside QEMU's microvm, both under KVM and with the same kernel, image and init.

On a host without hardware virtualisation it runs itself again in the nested machine.
"""
import argparse
import re
import sys
import time

from lab import Keyweir, Lab
from lab.nested import run_nested

from .report import report

ENGINES = "kvm", "qemu"
MIB = 1 << 20


def start_to_exit(keyweir, engine):
    arguments = keyweir.arguments("run", ["true"], options=["--engine", engine])
    began = time.perf_counter()
    result = keyweir(*arguments)
    assert result.returncode == 0, result.stderr
    return time.perf_counter() - began


def memory_beyond_guest(box):
    """Resident in the engine's processes, shared libraries included, but for the guest's own."""
    resident = 0
    for process in box.netd.children(recursive=True):
        if process.name().startswith(("keyweir-vmm", "qemu")):
            maps = process.memory_maps(grouped=False)
            resident += sum(part.rss for part in maps if part.size != 512 * MIB)
    return resident / MIB


def rate(box, size, command):
    """MiB a second, by the time that keyweir's record gives the command."""
    box.sh(command)
    return size / box.log.find("exec", argv=["sh", "-c", command])[-1]["ms"] * 1000


def measure(keyweir, site, engine, size):
    figures = {"start to exit of true, s": start_to_exit(keyweir, engine)}
    box = keyweir.detach(options=["--engine", engine], allow=[f"{site.name}:1-2"])
    dd = f"dd bs=1M count={size}"
    box.sh(f"{dd} if=/dev/zero of=/file oflag=direct; nc {site.name} 2 -e true")
    for label, command in {
        "download": f"nc {site.name} 1 -e {dd} iflag=fullblock of=/dev/null",
        "upload": f"nc {site.name} 2 -e {dd} if=/dev/zero",
        "disk write": f"{dd} if=/dev/zero of=/file oflag=direct conv=notrunc",
        "disk read": f"{dd} if=/file of=/dev/null iflag=direct",
    }.items():
        figures[f"{label}, MiB/s"] = rate(box, size, command)
    figures["memory beyond the guest's, MiB"] = memory_beyond_guest(box)
    box.kill()
    return figures


def compare(rounds, size):
    with Lab() as lab, Keyweir(lab) as keyweir:
        site, block = lab.site(), bytes(MIB)
        site.tcp(1, lambda sock: [sock.sendall(block) for _ in range(size)])
        site.tcp(2, lambda sock: [None for _ in iter(lambda: sock.recv(MIB), b"")])
        for engine in ENGINES:
            start_to_exit(keyweir, engine)
        samples = [[measure(keyweir, site, e, size) for e in ENGINES] for _ in range(rounds)]
    for label in samples[0][0]:
        ours, theirs = ([pair[side][label] for pair in samples] for side in (0, 1))
        report(f"QEMU: {label}", theirs, "")
        report(f"ours: {label}", ours, "", theirs, "QEMU")


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench launcher", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--size", type=int, metavar="MIB", help="of each transfer")
    options = parser.parse_args()
    with open("/proc/cpuinfo") as processors:
        if re.search(r"\b(vmx|svm)\b", processors.read()):
            return compare(options.rounds, options.size or 1024)
    with Keyweir() as keyweir:
        start_to_exit(keyweir, "qemu")  # fills the cache, which is read-only there
    print("This host has no hardware virtualisation, so these come from an emulated one.")
    result = run_nested(
        f"{sys.executable} -B -m bench.launcher --rounds {options.rounds} --size {options.size or 128}"
    )
    print(result.stdout)
    return result.returncode


if __name__ == "__main__":
    sys.exit(main())
