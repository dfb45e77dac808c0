"""Checks how the folders depend on each other, and what is linked into the programs.

Usage: check_layers.py BUILD_FOLDER, from the top of the repository.

A folder uses another if it includes one of its headers, or if its objects refer to a symbol that
the other's objects define. Each subfolder counts as a folder of its own. This also runs the checks
of check_structs.py.
"""
import collections
import dataclasses
import pathlib
import re
import subprocess
import sys
from collections.abc import Iterator

import check_structs
import linked_lines

# A layer may use itself and whatever is below it. It has the subfolders that are not listed.
DIRECTLY_BELOW: dict[str, list[str]] = {
    "gate": ["dns", "tls-mitm"],
    "dns": ["vault"],
    "tls-mitm": ["vault"],
    "selftest": ["cli"],
    "cli": ["api", "supervisor"],
    "api": ["audit", "console", "control"],
    "supervisor": ["audit/ship", "console", "control", "netd", "vm-launcher"],
    "console": ["vm-launcher"],
    "control": ["base"],
    "netd": ["audit", "netd/upstream"],
    "audit/ship": ["audit", "netd/upstream"],
    "netd/upstream": ["ipc"],
    "vm-launcher": ["parsers", "vault"],
    "parsers": ["policy"],
    "audit": ["vault"],
    "vault": ["ipc"],
    "ipc": ["policy"],
    "policy": ["base"],
    "base": [],
}
# Whatever steers a sandbox does so through the control protocol alone.
CLIENTS = {"api", "control"}
SUPERVISOR_INSIDES = {"supervisor", "netd", "netd/upstream"}
# What parses the sandbox's traffic stays out of the programs that hold credentials or the network.
GATE_ONLY = {"dns", "tls-mitm"}
NOT_LINKED_INTO: dict[str, set[str]] = {
    "keyweir": GATE_ONLY,
    "keyweir-netd": GATE_ONLY | {"supervisor"},
    "keyweir-daemon": GATE_ONLY | SUPERVISOR_INSIDES,
}
# netd has the host's network, so it stays small enough to be read in full.
NETD = "keyweir-netd"
NETD_LINES_LIMIT = 10_000
NOT_IN_NETD = {"libssl": "OpenSSL", "libcrypto": "OpenSSL", "libyaml": "libyaml"}

# netd defines these in place of libc's. To call them is not to use netd.
LIBC_FUNCTIONS = {"fopen", "fopen64"}

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


@dataclasses.dataclass(frozen=True)
class Use:
    user: pathlib.Path
    used: pathlib.Path
    description: str


def layer_of(file: pathlib.Path) -> str:
    listed = (str(folder) for folder in file.parents if str(folder) in DIRECTLY_BELOW)
    return next(listed, file.parts[0])


def usable_from(layer: str) -> set[str]:
    return {layer}.union(*map(usable_from, DIRECTLY_BELOW[layer]))


def source_files() -> list[pathlib.Path]:
    files = {file for layer in DIRECTLY_BELOW for file in pathlib.Path(layer).rglob("*")}
    return sorted(file for file in files if file.suffix in (".c", ".h", ".def"))


def includes(file: pathlib.Path) -> Iterator[Use]:
    top = pathlib.Path.cwd()
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if found := INCLUDE.match(line):
            folders = [file.parent, top] if found[1] == '"' else [top]
            paths = [(folder / found[2]).resolve() for folder in folders]
            header = next((path for path in paths if path.is_file()), None)
            if header and header.is_relative_to(top):
                used = header.relative_to(top)
                yield Use(file, used, f"{file}:{number} includes {used}")


def references(build: pathlib.Path) -> Iterator[Use]:
    sources = {
        str(path): source
        for path, source in linked_lines.sources_of_objects(build).items()
        if layer_of(source) in DIRECTLY_BELOW
    }
    listing = subprocess.check_output(["nm", "-A", "-P", "--extern-only", *sources], text=True)
    definers = collections.defaultdict(set)
    needs = set()
    for path, symbol, kind in re.findall(r"^(.+): (\S+) (\w)", listing, re.MULTILINE):
        if kind in "Uwv":
            needs.add((sources[path], symbol))
        elif symbol not in LIBC_FUNCTIONS:
            definers[symbol].add(sources[path])
    programs = [linked_lines.linked_sources(build, name) for name in linked_lines.programs(build)]
    for user, symbol in sorted(needs):
        for used in sorted(definers[symbol]):
            # Two programs may each have a symbol of one name.
            if len(definers[symbol]) == 1 or any({user, used} <= linked for linked in programs):
                yield Use(user, used, f"{user} links to {symbol} in {used}")


def unknown_folders(build: pathlib.Path) -> Iterator[str]:
    compiled = set(map(layer_of, linked_lines.sources_of_objects(build).values()))
    for layer in sorted(compiled - {*DIRECTLY_BELOW, "tests"}):
        yield f"{layer}/ has no place among the layers: add it to DIRECTLY_BELOW"


def wrong_directions(uses: list[Use]) -> Iterator[str]:
    for use in uses:
        user, used = layer_of(use.user), layer_of(use.used)
        if user in CLIENTS and used in SUPERVISOR_INSIDES:
            yield f"{use.description}, but a client may only use the control protocol"
        elif used not in usable_from(user):
            yield f"{use.description}, but {used}/ is not below {user}/"


def private_headers(uses: list[Use]) -> Iterator[str]:
    for use in uses:
        if use.used.name.endswith("_private.h") and use.user.parent != use.used.parent:
            yield f"{use.description}, which is for the files of its own folder alone"


def cycles(uses: list[Use]) -> Iterator[str]:
    """For each folder that is in a cycle, shows the shortest one."""
    edges: dict[pathlib.Path, dict[pathlib.Path, Use]] = collections.defaultdict(dict)
    for use in uses:
        if use.user.parent != use.used.parent:
            edges[use.user.parent].setdefault(use.used.parent, use)
    shown: set[pathlib.Path] = set()
    for start in sorted(edges):
        routes: dict[pathlib.Path, list[Use]] = {}
        queue: list[tuple[pathlib.Path, list[Use]]] = [(start, [])]
        for folder, route in queue:
            for target, use in edges[folder].items():
                if target not in routes:
                    routes[target] = [*route, use]
                    queue.append((target, routes[target]))
        if start in routes and start not in shown:
            folders = [use.user.parent for use in routes[start]]
            shown.update(folders)
            steps = "".join(f"\n    {use.description}" for use in routes[start])
            yield f"a cycle: {' -> '.join(f'{folder}/' for folder in [*folders, start])}{steps}"


def wrong_programs(build: pathlib.Path) -> Iterator[str]:
    for program, forbidden in NOT_LINKED_INTO.items():
        if program not in linked_lines.programs(build):
            yield f"{build} lacks {program} or its link map: build it first"
            continue
        for source in sorted(linked_lines.linked_sources(build, program)):
            if layer_of(source) in forbidden:
                yield f"{program} links {source}, and may link nothing of {layer_of(source)}/"


def heavy_netd(build: pathlib.Path) -> Iterator[str]:
    if NETD not in linked_lines.programs(build):
        return  # wrong_programs() reports it
    if (lines := linked_lines.linked_lines(build, NETD)) >= NETD_LINES_LIMIT:
        yield (
            f"{NETD} links {lines:,} lines, and must stay under {NETD_LINES_LIMIT:,}: "
            f"scripts/linked_lines.py {build} {NETD} lists them"
        )
    # ldd also shows what the libraries bring along, and the map shows members of static ones.
    loaded = subprocess.check_output(["ldd", build / NETD], text=True)
    link_map = (build / "maps" / f"{NETD}.map").read_text()
    for library, name in NOT_IN_NETD.items():
        if re.search(rf"^\s*{library}[-.]", loaded, re.MULTILINE) or f"/{library}.a(" in link_map:
            yield f"{NETD} links {library}, and may not use {name}"


def faults(build: pathlib.Path) -> Iterator[str]:
    files = source_files()
    uses = [*(use for file in files for use in includes(file)), *references(build)]
    yield from unknown_folders(build)
    yield from wrong_directions(uses)
    yield from private_headers(uses)
    yield from cycles(uses)
    yield from wrong_programs(build)
    yield from heavy_netd(build)
    yield from check_structs.duplicate_tags(files)
    yield from check_structs.positional_initialisers(build, files)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit("\n".join(faults(pathlib.Path(sys.argv[1]))) or 0)
