"""Clocks that jump and allocations that fail, for keyweir's own processes and no others."""
import ctypes
import mmap
import os
import shutil
import subprocess

from .preload import library_beside

PLACE_DEPTH = min(int(os.environ.get("KEYWEIR_PLACE_DEPTH", 3)), 8)
# Helpers do not inherit the supervisor's variables, so each program is a script that sets them.
SCRIPT = """#!/bin/sh
{condition} export LD_PRELOAD={library} LAB_PLAN={plan}
export ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0
exec {program} "$@"
"""


class Plan(ctypes.Structure):
    """What one program meets. A change holds at once, and outlasts the program's restarts.

    wall_shift_s   sets its wall clock wrong by so much
    sleep_s        makes it believe that the machine was suspended for so long
    new_places     refuses this many allocations, each at a place in its code that had none refused
    place_depth    how many of the innermost calls, up to 8, tell two places apart
    skip_first     `new_places` spares this many allocations at the start of each process
    last_index     how many allocations the process had made when `new_places` last refused one
    one_in         refuses one allocation in so many, at random from the seed `random`
    refused        counts those
    ioctl_failures fails so many calls of `failing_ioctl`, with `ioctl_errno`
    msr_index      reads that register of the first virtual CPU into `msr_value`, before it starts
    """

    _fields_ = [
        ("wall_shift_s", ctypes.c_int64),
        ("sleep_s", ctypes.c_int64),
        ("new_places", ctypes.c_uint64),
        ("place_depth", ctypes.c_uint64),
        ("skip_first", ctypes.c_uint64),
        ("last_index", ctypes.c_uint64),
        ("one_in", ctypes.c_uint64),
        ("random", ctypes.c_uint64),
        ("refused", ctypes.c_uint64),
        ("failing_ioctl", ctypes.c_uint64),
        ("ioctl_errno", ctypes.c_uint64),
        ("ioctl_failures", ctypes.c_uint64),
        ("msr_index", ctypes.c_uint64),
        ("msr_value", ctypes.c_uint64),
        ("last_place", ctypes.c_uint64 * 8),
        ("places", ctypes.c_uint64 * (1 << 16)),
    ]

    def describe_place(self):
        """The functions in which `new_places` last refused one."""
        calls = [hex(offset - 1) for offset in self.last_place if offset]
        lines = subprocess.check_output(["addr2line", "-fe", self.program, *calls], text=True)
        return " < ".join(lines.splitlines()[::2])


class Interference:
    """Sandboxes that `keyweir` starts from now on follow one Plan for each program:
    `supervisor`, `netd`, `gate`, `parse`, `wrap` and `vmm`."""

    def __init__(self, keyweir):
        self._build, keyweir.build = keyweir.build, keyweir.scratch / "build"
        self._folder = keyweir.build
        self._folder.mkdir()
        self.supervisor = self._interpose("keyweir", '[ "$1" = wrap ] || [ "$1" = run ] &&')
        self.netd = self._interpose("keyweir-netd")
        self.gate = self._interpose("keyweir-gate")
        self.parse = self._interpose("keyweir-parse")
        self.wrap = self._interpose("keyweir-wrap")
        self.vmm = self._interpose("keyweir-vmm")
        for program in self._build.glob("keyweir-*"):
            if not (self._folder / program.name).exists():
                (self._folder / program.name).symlink_to(program)

    def _interpose(self, name, condition=""):
        script = self._folder / name
        program, file = self._folder / f"real-{name}", self._folder / f"{name}.plan"
        shutil.copy(self._build / name, program)
        library = library_beside(__file__)
        script.write_text(
            SCRIPT.format(condition=condition, library=library, plan=file, program=program)
        )
        script.chmod(0o755)
        with open(file, "w+b") as stream:
            stream.truncate(ctypes.sizeof(Plan))
            plan = Plan.from_buffer(mmap.mmap(stream.fileno(), 0))
        plan.program, plan.place_depth = program, PLACE_DEPTH
        return plan
