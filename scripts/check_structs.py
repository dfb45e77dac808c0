"""The rules about structs that check_layers.py applies: unique tags, and named initialisers."""
import collections
import os
import pathlib
import re
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import linked_lines

NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
# Structs, unions and enums share one set of tags.
DEFINITION = re.compile(r"\b(?:struct|union|enum)\s+(?:__attribute__\(\(.*?\)\)\s+)?(\w+)\s*\{")

# Finds the lists in braces, other than {0}, that give a value to a struct of several fields without
# naming the field. A list that a system header's macro spells out is left to that header.
QUERY = [
    "set output diag",
    "set bind-root false",
    "let isZero allOf(hasInit(0, ignoringImpCasts(integerLiteral(equals(0)))),"
    " unless(hasInit(1, anything())))",
    "let unnamed expr(unless(designatedInitExpr()))",
    f"let hasUnnamed anyOf({', '.join(f'hasInit({index}, unnamed)' for index in range(32))})",
    "let isPositional initListExpr(hasUnnamed, unless(isZero))",
    'let ofSeveralFields recordDecl(isStruct(), has(fieldDecl().bind("field")),'
    ' has(fieldDecl(unless(equalsBoundNode("field")))))',
    "match initListExpr(unless(isExpansionInSystemHeader()),"
    " hasType(hasCanonicalType(recordType(hasDeclaration(ofSeveralFields)))),"
    ' hasSyntacticForm(isPositional)).bind("list")',
]
FILES_PER_QUERY = 20  # clang-query keeps all its files in memory
MATCH = re.compile(r'^(\S+?):(\d+):\d+: note: "list" binds here\n((?:.+\n)*)', re.MULTILINE)
MACRO = re.compile(r"^(\S+?):(\d+):\d+: note: expanded from macro", re.MULTILINE)


def duplicate_tags(files: list[pathlib.Path]) -> Iterator[str]:
    places = collections.defaultdict(list)
    for file in files:
        for tag in DEFINITION.findall(NOT_CODE.sub("", file.read_text())):
            places[tag].append(str(file))
    for tag, names in sorted(places.items()):
        if len(names) > 1:
            yield f"the tag '{tag}' is defined more than once: {', '.join(names)}"


def query(build: pathlib.Path, files: list[pathlib.Path]) -> str:
    command = ["clang-query", "-p", str(build), "--extra-arg=-w"]
    command += ["--extra-arg=-fmacro-backtrace-limit=0", *(f"-c={line}" for line in QUERY)]
    result = subprocess.run([*command, *files], capture_output=True, text=True)
    if result.returncode != 0 or "error: " in result.stderr:
        raise SystemExit(f"clang-query failed:\n{result.stdout[-2000:]}{result.stderr}")
    return result.stdout


def positional_initialisers(build: pathlib.Path, files: list[pathlib.Path]) -> Iterator[str]:
    compiled = sorted({*files} & {*linked_lines.sources_of_objects(build).values()})
    starts = range(0, len(compiled), FILES_PER_QUERY)
    batches = [compiled[start : start + FILES_PER_QUERY] for start in starts]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        output = "".join(pool.map(lambda batch: query(build, batch), batches))
    places = set()
    for file, line, notes in MATCH.findall(output):
        # The last macro is the one in which the braces are written.
        file, line = [(file, line), *MACRO.findall(notes)][-1]
        places.add((pathlib.Path(os.path.relpath(file)), int(line)))
    for file, line in sorted(places):
        if file in files:
            yield f"{file}:{line}: name the fields in this initialiser, as in {{.name = value}}"
