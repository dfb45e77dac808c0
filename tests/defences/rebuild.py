"""Builds changed sources into a throw-away installation, by the commands of an existing build,
whose other objects it borrows. Neither the checkout nor that build is written to."""
import dataclasses
import functools
import json
import os
import pathlib
import shlex
import shutil
import subprocess

from lab import BUILD, REPOSITORY

# The selftest is the judge, so no change reaches it.
SELFTEST = "keyweir-selftest"
NOT_UNDER_TEST = {"selftest", "tests"}

# A change leaves code unreachable and variables unused. Only warnings about types matter, since
# they show that a row was written for another signature.
TYPE_ERRORS = [
    "-Werror=implicit-function-declaration",
    "-Werror=incompatible-pointer-types",
    "-Werror=int-conversion",
    "-Werror=return-type",
]


class BuildError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Command:
    folder: pathlib.Path
    argv: tuple

    @property
    def output(self):
        return self.folder / self.argv[self.argv.index("-o") + 1]

    def run(self, output):
        argv = list(self.argv)
        argv[argv.index("-o") + 1] = output
        result = subprocess.run(argv, cwd=self.folder, stderr=subprocess.PIPE, text=True)
        if result.returncode != 0:
            raise BuildError(result.stderr)


@dataclasses.dataclass(frozen=True)
class ChangedObject:
    path: pathlib.Path
    original: pathlib.Path

    @property
    def library(self):
        """The archive that holds the original, if CMake compiled it for a library."""
        target = next(parent for parent in self.original.parents if parent.suffix == ".dir")
        return target.parents[1] / f"lib{target.stem}.a"


@functools.cache
def _compile_commands():
    """Maps each source file of the product to its commands: a file may be in several targets."""
    commands = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        path = pathlib.Path(entry["file"])
        command = Command(pathlib.Path(entry["directory"]), tuple(shlex.split(entry["command"])))
        if path.is_relative_to(REPOSITORY) and not path.is_relative_to(BUILD):
            file = path.relative_to(REPOSITORY)
            if command.output.relative_to(BUILD).parts[0] not in NOT_UNDER_TEST:
                commands.setdefault(str(file), []).append(command)
    return commands


def source_files():
    return list(_compile_commands())


def _programs():
    return [
        path.name for path in BUILD.glob("keyweir*") if path.is_file() and os.access(path, os.X_OK)
    ]


@functools.cache
def _link_command(program):
    if (BUILD / "build.ninja").exists():
        commands = subprocess.check_output(["ninja", "-t", "commands", "-s", program], cwd=BUILD)
        folder, line = BUILD, commands.decode().split("&&")[1]
    else:
        script = next(BUILD.glob(f"**/CMakeFiles/{program}.dir/link.txt"))
        folder, line = script.parents[2], script.read_text()
    # These options would write into the build.
    outputs = ("dependency-file", "-Map=")
    words = [word for word in shlex.split(line) if not any(name in word for name in outputs)]
    return Command(folder, tuple(words))


@functools.cache
def _defined_symbols(binary):
    listing = subprocess.check_output(["nm", "--defined-only", "--portability", binary], text=True)
    return {line.split()[0] for line in listing.splitlines()}


def _compile(command, source, output, *options):
    flags = [word for word in command.argv[:-1] if not word.startswith("-W")]
    Command(command.folder, (*flags, source, "-O0", *TYPE_ERRORS, *options)).run(output)


def _write(file, text, target):
    source = target / file.replace("/", "-")
    source.write_text(text)
    return source


def _link(program, objects, target):
    command = _link_command(program)
    inputs = [(command.folder / word).resolve() for word in command.argv]
    # A program takes from a library only the objects that it needs.
    used = [
        changed.path
        for changed in objects
        if changed.original in inputs
        or changed.library in inputs
        and _defined_symbols(changed.original) & _defined_symbols(BUILD / program)
    ]
    if not used or program == SELFTEST:
        shutil.copy(BUILD / program, target)
        return
    originals = [changed.original for changed in objects]
    linker, *rest = [word for word, path in zip(command.argv, inputs) if path not in originals]
    # Coming first, an object keeps the linker from taking its original out of the library.
    Command(command.folder, (linker, *used, *rest)).run(target / program)


def check_syntax(sources, target):
    """Raises BuildError unless each of `sources` compiles."""
    for file, text in sources.items():
        _compile(_compile_commands()[file][0], _write(file, text, target), "-", "-fsyntax-only")


def install(sources, target):
    """Puts every program into `target`. `sources` maps source files to their new text."""
    objects = []
    for file, text in sources.items():
        source = _write(file, text, target)
        for command in _compile_commands()[file]:
            objects.append(ChangedObject(target / f"{len(objects)}.o", command.output))
            _compile(command, source, objects[-1].path)
    for program in _programs():
        _link(program, objects, target)
