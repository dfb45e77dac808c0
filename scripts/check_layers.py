"""Checks that includes and links point one way: gate and selftest at the top, base at the bottom.

Usage: check_layers.py BUILD_FOLDER, from the top of the repository.
"""
import pathlib
import re
import subprocess
import sys
from collections.abc import Iterator

DIRECTLY_BELOW: dict[str, list[str]] = {
    "gate": ["dns", "tls-mitm"],
    "dns": ["vault"],
    "tls-mitm": ["vault"],
    "selftest": ["cli"],
    "cli": ["api"],
    "api": ["supervisor"],
    "supervisor": ["console", "control", "netd", "vm-launcher"],
    "console": ["vm-launcher"],
    "control": ["base"],
    "netd": ["audit"],
    "vm-launcher": ["parsers", "vault"],
    "parsers": ["policy"],
    "audit": ["vault"],
    "vault": ["ipc"],
    "ipc": ["policy"],
    "policy": ["base"],
    "base": [],
}
# What parses the sandbox's traffic stays out of the program that holds the host's credentials.
GATE_ONLY = ["dns", "tls-mitm"]
# The broker still works on the supervisor's state, and the shipper uses the broker's resolver.
UPWARDS: dict[str, set[str]] = {"netd": {"supervisor"}, "audit": {"netd"}}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^/">]+)/')


def usable_from(layer: str) -> set[str]:
    return {layer}.union(*map(usable_from, DIRECTLY_BELOW[layer]))


def wrong_includes() -> Iterator[str]:
    for layer in DIRECTLY_BELOW:
        forbidden = {*DIRECTLY_BELOW, "tests", ".."} - usable_from(layer)
        forbidden -= UPWARDS.get(layer, set())
        for file in sorted(pathlib.Path(layer).rglob("*.[ch]")):
            for number, line in enumerate(file.read_text().splitlines(), 1):
                if (found := INCLUDE.match(line)) and found[1] in forbidden:
                    yield f"{file}:{number}: {layer}/ may not include from {found[1]}/"


def functions(file: pathlib.Path) -> set[str]:
    listing = subprocess.check_output(["nm", "--defined-only", "--extern-only", file], text=True)
    return set(re.findall(r"^\w+ T (\S+)$", listing, re.MULTILINE))


def wrong_links(build: pathlib.Path) -> Iterator[str]:
    in_netd = functions(build / "keyweir")
    for layer in GATE_ONLY:
        in_layer = functions(build / layer / f"lib{layer}.a")
        if not in_layer or not in_netd:
            yield f"{build} lacks the symbols of keyweir or {layer}/: build it, and do not strip it"
        if shared := sorted(in_netd & in_layer):
            yield f"{build / 'keyweir'} links {layer}/: {', '.join(shared)}"


if __name__ == "__main__":
    sys.exit("\n".join([*wrong_includes(), *wrong_links(pathlib.Path(sys.argv[1]))]) or 0)
