"""Prints how many lines of keyweir's own C source are linked into each program.

Usage: linked_lines.py BUILD_FOLDER [PROGRAM], from the top of the repository.

A .c file counts in full if the linker took its object, as the program's link map shows. Without
PROGRAM, this prints the table in docs/architecture.md. With it, this lists that program's files.
"""
import collections
import functools
import json
import pathlib
import re
import shlex
import subprocess
import sys

# An archive's member, and then the symbol for which the linker took it.
ARCHIVE_MEMBER = re.compile(r"^\S*?lib([^/\s]+)\.a\((\S+\.o)\)\s+(?:\S+ )?\((\S+)\)$", re.M)
OWN_OBJECT = re.compile(r"^LOAD \S*?(CMakeFiles/\S+\.o)$", re.M)


@functools.cache
def sources_of_objects(build: pathlib.Path) -> dict[pathlib.Path, pathlib.Path]:
    """Generated sources, and those from outside the repository, are left out."""
    repository = pathlib.Path.cwd()
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        source = pathlib.Path(entry["file"])
        if source.is_relative_to(repository) and not source.is_relative_to(build.resolve()):
            output = pathlib.Path(entry["directory"], words[words.index("-o") + 1])
            sources[output] = source.relative_to(repository)
    return sources


def defines(object_file: pathlib.Path, symbol: str) -> bool:
    listing = subprocess.check_output(["nm", "--defined-only", object_file], text=True)
    return symbol in listing.split()


def programs(build: pathlib.Path) -> list[str]:
    return sorted(path.stem for path in build.glob("maps/*.map") if (build / path.stem).exists())


def linked_sources(build: pathlib.Path, program: str) -> set[pathlib.Path]:
    link_map = (build / "maps" / f"{program}.map").read_text()
    sources = sources_of_objects(build)
    by_member = collections.defaultdict(list)
    for path in sources:
        target = next(folder.stem for folder in path.parents if folder.suffix == ".dir")
        by_member[target, path.name].append(path)

    own = tuple(OWN_OBJECT.findall(link_map))
    objects = [path for path in sources if str(path).endswith(own)]
    for library, member, symbol in ARCHIVE_MEMBER.findall(link_map):
        # An archive keeps no folders, so two of its members may have one name.
        namesakes = by_member[library, member]
        objects += [path for path in namesakes if len(namesakes) == 1 or defines(path, symbol)]
    return {sources[path] for path in objects}


def count_lines(source: pathlib.Path) -> int:
    return source.read_bytes().count(b"\n")


def linked_lines(build: pathlib.Path, program: str) -> int:
    return sum(map(count_lines, linked_sources(build, program)))


def main(build: pathlib.Path, program: str | None = None) -> None:
    if program:
        for source in sorted(linked_sources(build, program)):
            print(f"{count_lines(source):6} {source}")
        print(f"{linked_lines(build, program):6} in all")
        return
    print("| Program | Lines |\n|---|--:|")
    for name in programs(build):
        print(f"| `{name}` | {linked_lines(build, name):,} |")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(pathlib.Path(sys.argv[1]), *sys.argv[2:])
