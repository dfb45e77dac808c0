"""Changes that disable one C function, which is found by its name.

In a change's code, $1, $2 and so on stand for the function's parameters. `file` is needed only
where several files define the name, and is the end of the path, such as "screen.c". An inline
function in a header cannot be changed.
"""
import dataclasses
import functools
import re

from lab import REPOSITORY

from .rebuild import source_files

# As clang-format lays a definition out, only its opening brace starts a line.
DEFINITION = re.compile(
    r"^(?=\w)[^(;{}\n]*?\b(?P<name>\w+)\((?P<parameters>[^;{}]*)\)\n\{", re.MULTILINE
)


class StaleRow(Exception):
    """A row of the table does not fit today's source."""


@dataclasses.dataclass(frozen=True)
class Edit:
    function: str
    statements: str
    file: str | None

    def find_file(self):
        files = _files_by_function().get(self.function, [])
        if self.file:
            files = [file for file in files if f"/{file}".endswith(f"/{self.file}")]
        if not files:
            raise StaleRow(f"no file defines {self.function}(); update its row in tests/defences")
        if len(files) > 1:
            raise StaleRow(f"{self.function}() is in {', '.join(files)}; give its row a file=")
        return files[0]

    def apply(self, text):
        definition = next(
            found for found in DEFINITION.finditer(text) if found["name"] == self.function
        )
        names = _parameter_names(definition["parameters"])

        def parameter(reference):
            if int(reference[1]) > len(names):
                raise StaleRow(f"{self.function}() has no parameter {reference[0]}")
            return names[int(reference[1]) - 1]

        statements = re.sub(r"\$(\d)", parameter, self.statements)
        return f"{text[:definition.end()]} {{ {statements}; }}{text[definition.end():]}"


@functools.cache
def _files_by_function():
    files = {}
    for file in source_files():
        for name in {found["name"] for found in DEFINITION.finditer(_read(file))}:
            files.setdefault(name, []).append(file)
    return files


def _read(file):
    return (REPOSITORY / file).read_text()


def _parameter_names(parameters):
    plain = re.sub(r"\(\*(\w+)\)\([^()]*\)", r"\1", parameters)  # pointers to functions
    plain = re.sub(r"\[[^]]*\]", "", plain)  # arrays
    return [re.findall(r"\w+|\.\.\.", parameter)[-1] for parameter in plain.split(",")]


def returns(function, value="", *, when="true", file=None):
    """The function returns `value` at once: always, or only if the condition `when` holds."""
    return Edit(function, f"if ({when}) return {value}", file)


def does_only(function, statements, *, file=None):
    """A void function runs these statements in place of its own."""
    return Edit(function, f"{statements}; return", file)


def does_first(function, statements, *, file=None):
    """The function runs these statements, such as a change to an argument, and then its own."""
    return Edit(function, statements, file)


def changed_sources(edits):
    """Maps each file that the edits change to its new text."""
    sources = {}
    for edit in edits:
        file = edit.find_file()
        sources[file] = edit.apply(sources.get(file) or _read(file))
    return sources
