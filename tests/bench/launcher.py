"""Our VMM beside QEMU's microvm, both under KVM and with the same kernel, image and init.

On a host without hardware virtualisation it runs itself again in the nested machine.
"""
import argparse
import collections
import re
import sys
import time

from lab import Keyweir, Lab
from lab.nested import run_nested
from lab.processes import find_named

from .report import report

ENGINES = "kvm", "qemu"
MIB = 1 << 20
GUEST_MIB = 512
SOURCE_PORT, SINK_PORT = 1, 2
PATIENCE = 120  # seconds for any one step, so that a hang becomes an error


def finish(process):
    output, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, process.stderr_file.read_text()
    return output.decode()


def start_to_exit(keyweir, engine):
    arguments = keyweir.arguments("run", ["true"], options=["--engine", engine])
    began = time.perf_counter()
    finish(keyweir.popen(*arguments))
    return time.perf_counter() - began


def memory_beyond_guest(box):
    """Resident in the engine's processes, shared libraries included, but for the guest's own."""
    resident = 0
    for process in find_named(box.supervisor.pid, "keyweir-vmm", "qemu"):
        maps = process.memory_maps(grouped=False)
        resident += sum(part.rss for part in maps if part.size != GUEST_MIB * MIB)
    return resident / MIB


def serve_transfers(site, size):
    block = bytes(MIB)
    site.tcp(SOURCE_PORT, lambda sock: [sock.sendall(block) for _ in range(size)])
    site.tcp(SINK_PORT, lambda sock: [None for _ in iter(lambda: sock.recv(MIB), b"")])
    dd = f"dd bs=1M count={size}"
    return {
        "download": f"nc {site.name} {SOURCE_PORT} -e {dd} iflag=fullblock of=/dev/null",
        "upload": f"nc {site.name} {SINK_PORT} -e {dd} if=/dev/zero",
        "disk write": f"{dd} if=/dev/zero of=/file oflag=direct conv=notrunc",
        "disk read": f"{dd} if=/file of=/dev/null iflag=direct",
    }


def rate(box, command, size):
    """MiB a second by dd's own clock, which leaves out the start of the programs."""
    summary = finish(box.popen(f"{command} 2>&1"))
    copied = re.search(rf"^{size * MIB} bytes .* copied, (\S+) s", summary, re.MULTILINE)
    assert copied, summary
    return size / float(copied[1])


def measure_round(keyweir, boxes, transfers, size, engines):
    """Gives each figure's label, engine and value. The two of a pair are taken back to back."""
    for engine in engines:
        yield "start to exit of true, s", engine, start_to_exit(keyweir, engine)
    for label, command in transfers.items():
        for engine in engines:
            yield f"{label}, MiB/s", engine, rate(boxes[engine], command, size)
    for engine in engines:
        yield "memory beyond the guest's, MiB", engine, memory_beyond_guest(boxes[engine])


def compare(rounds, size):
    samples = collections.defaultdict(lambda: {engine: [] for engine in ENGINES})
    with Lab() as lab, Keyweir(lab) as keyweir:
        site = lab.site()
        transfers = serve_transfers(site, size)
        keys = {"allow": [f"{site.name}:{SOURCE_PORT}-{SINK_PORT}"], "memory": GUEST_MIB}
        boxes = {e: keyweir.detach(options=["--engine", e], **keys) for e in ENGINES}
        for number in range(rounds + 1):
            print(f"round {number} of {rounds}" if number else "warming up", flush=True)
            engines = ENGINES if number % 2 else ENGINES[::-1]
            for label, engine, value in measure_round(keyweir, boxes, transfers, size, engines):
                if number:
                    samples[label][engine].append(value)
    for label, values in samples.items():
        report(f"QEMU: {label}", values["qemu"], "")
        report(f"ours: {label}", values["kvm"], "", values["qemu"], "QEMU")


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench launcher", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--size", type=int, metavar="MIB", help="of each transfer")
    options = parser.parse_args()
    with open("/proc/cpuinfo") as processors:
        if re.search(r"\b(vmx|svm)\b", processors.read()):
            return compare(options.rounds, options.size or 1024)
    with Keyweir() as keyweir:
        assert keyweir.run(["true"]).returncode == 0  # fills the cache, which is read-only there
    print("This host has no hardware virtualisation, so these come from an emulated one.")
    again = f"{sys.executable} -B -m bench.launcher --rounds {options.rounds}"
    return run_nested(f"{again} --size {options.size or 48}", echo=True, cpus=2).returncode


if __name__ == "__main__":
    sys.exit(main())
