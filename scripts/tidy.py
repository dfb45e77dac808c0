"""Runs clang-tidy on C files, and skips each file that has already passed in the same state.

A pass is remembered under a hash of everything that decides the result: the text of the file and
of each header that it includes, the compiler's flags, the configuration and the tool's version.
The checkout's path is left out of the hash, so a fresh checkout finds the same passes.

Run it from the top of the repository.
"""
import argparse
import contextlib
import dataclasses
import hashlib
import json
import os
import pathlib
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

CONFIG = pathlib.Path(".clang-tidy")
# How many program states the static analyzer explores in each function. Its own default is FULL.
USUAL_DEPTH, FULL_DEPTH = 20_000, 225_000
KEEP_UNUSED_SECONDS = 30 * 24 * 3600


@dataclasses.dataclass(frozen=True)
class Compilation:
    file: str
    flags: tuple[str, ...]


def flags_of(command: str) -> tuple[str, ...]:
    """CMake writes each command as `COMPILER FLAG... -o OBJECT -c SOURCE`."""
    words = shlex.split(command)
    return tuple(words[1 : words.index("-o")])


def compilations(build: pathlib.Path, files: list[str]) -> Iterator[Compilation]:
    """Each way in which the build compiles each file."""
    entries = json.loads((build / "compile_commands.json").read_text())
    flags: dict[str, set[tuple[str, ...]]] = {}
    for entry in entries:
        flags.setdefault(os.path.realpath(entry["file"]), set()).add(flags_of(entry["command"]))
    # The tests compile a few files by themselves. Those get the plainest flags in the build.
    plainest = min((flags_of(entry["command"]) for entry in entries), key=len)
    for file in files:
        for each in sorted(flags.get(os.path.realpath(file), {plainest})):
            yield Compilation(file, each)


class Checker:
    def __init__(self, cache: pathlib.Path, depth: int) -> None:
        self.cache = cache
        self.options = ["--quiet", f"--config-file={CONFIG}"]
        self.extra_flags = ["-fno-caret-diagnostics"]
        self.extra_flags += ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={depth}"]
        about = subprocess.check_output(["clang-tidy", "--version"], text=True).splitlines()
        self.setup = [CONFIG.read_text(), *(line for line in about if "Host CPU" not in line)]
        cache.mkdir(parents=True, exist_ok=True)

    def key(self, compilation: Compilation, command: list[str]) -> str | None:
        """None if the file cannot be preprocessed, which clang-tidy then reports."""
        # -frewrite-includes pastes the headers in, and keeps comments, macros and spacing.
        pasted = subprocess.run(
            ["clang", "-E", "-frewrite-includes", "-w", "-D__clang_analyzer__"]
            + [*compilation.flags, compilation.file],
            capture_output=True,
        )
        if pasted.returncode != 0:
            return None
        state = "\0".join(self.setup + command).encode() + b"\0" + pasted.stdout
        return hashlib.sha256(state.replace(os.getcwdb(), b"\0")).hexdigest()

    def check(self, compilation: Compilation) -> str:
        """Returns "cached", "passed" or "failed"."""
        # One file to a process: from the second file on, the va_list checks report false faults.
        command = ["clang-tidy", *self.options, compilation.file, "--"]
        command += [*compilation.flags, *self.extra_flags]
        key = self.key(compilation, command)
        if key and (self.cache / key).exists():
            (self.cache / key).touch()
            return "cached"
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if result.returncode != 0:
            report = result.stdout.decode(errors="replace")
            print(f"{report}FAILED {compilation.file}\n", end="", flush=True)
            return "failed"
        # If the file was edited meanwhile, it is not known which version passed.
        if key and key == self.key(compilation, command):
            (self.cache / key).touch()
        return "passed"

    def forget_unused(self) -> None:
        for entry in self.cache.iterdir():
            with contextlib.suppress(FileNotFoundError):  # another run removed it first
                if entry.stat().st_mtime < time.time() - KEEP_UNUSED_SECONDS:
                    entry.unlink()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=pathlib.Path, required=True, help="a CMake build folder")
    parser.add_argument("--cache", type=pathlib.Path, required=True, help="where passes are kept")
    parser.add_argument("--full-depth", action="store_true", help="analyze deeper, and slower")
    parser.add_argument("files", nargs="+")
    arguments = parser.parse_args()

    checker = Checker(arguments.cache, FULL_DEPTH if arguments.full_depth else USUAL_DEPTH)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(checker.check, compilations(arguments.build, arguments.files)))
    checker.forget_unused()
    print(", ".join(f"{results.count(kind)} {kind}" for kind in ("cached", "passed", "failed")))
    return int("failed" in results)


if __name__ == "__main__":
    sys.exit(main())
