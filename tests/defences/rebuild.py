"""Builds changed sources into a throw-away installation, by the commands of an existing build,
whose other objects it borrows. Neither the checkout nor that build is written to."""
import functools
import json
import pathlib
import shlex
import shutil
import subprocess

from lab import BUILD, REPOSITORY

PROGRAMS = ["keyweir", "keyweir-gate", "keyweir-wrap"]
AS_BUILT = ["keyweir-selftest", "keyweir-image", "keyweir-init", "keyweir-share", "keyweir-vmm"]


@functools.cache
def _compile_command(file):
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    # The guest's init has its own copy of some files.
    entry = next(
        entry
        for entry in entries
        if pathlib.Path(entry["file"]) == REPOSITORY / file
        and "keyweir-init.dir" not in entry["command"]
    )
    return pathlib.Path(entry["directory"]), shlex.split(entry["command"])


@functools.cache
def _link_command(program):
    if (BUILD / "build.ninja").exists():
        commands = subprocess.check_output(["ninja", "-t", "commands", program], cwd=BUILD)
        folder, line = BUILD, commands.decode().splitlines()[-1].split("&&")[1]
    else:
        script = next(BUILD.glob(f"*/CMakeFiles/{program}.dir/link.txt"))
        folder, line = script.parents[2], script.read_text()
    return folder, [word for word in shlex.split(line) if "dependency-file" not in word]


def _run(argv, folder, output):
    argv = list(argv)
    argv[argv.index("-o") + 1] = output
    subprocess.run(argv, cwd=folder, check=True)


def _compile(file, text, target):
    """Returns the object, and the object and library of the build's that it stands in for."""
    folder, argv = _compile_command(file)
    source = target / file.replace("/", "-")
    source.write_text(text)
    _run([*argv[:-1], source, "-O0", "-w"], folder, source.with_suffix(".o"))
    original = folder / argv[argv.index("-o") + 1]
    made_for = next(parent for parent in original.parents if parent.suffix == ".dir")
    return source.with_suffix(".o"), original, made_for.parents[1] / f"lib{made_for.stem}.a"


def _link(program, objects, target):
    folder, argv = _link_command(program)
    inputs = [(folder / word).resolve() for word in argv]
    used = [new for new, *originals in objects if set(originals) & set(inputs)]
    replaced = [original for _, original, _ in objects]
    if not used:
        shutil.copy(BUILD / program, target)
        return
    # Coming first, an object keeps the linker from taking its original out of the library.
    rest = [word for word, path in zip(argv, inputs) if path not in replaced]
    _run([rest[0], *used, *rest[1:]], folder, target / program)


def install(sources, target):
    """`sources` maps files of the repository to their new text. The selftest itself is as built."""
    objects = [_compile(file, text, target) for file, text in sources.items()]
    for program in PROGRAMS:
        _link(program, objects, target)
    for program in AS_BUILT:
        shutil.copy(BUILD / program, target)
