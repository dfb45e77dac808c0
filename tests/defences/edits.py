"""Small changes to a source file. One that does not match exactly once is an error."""
import dataclasses
import re

from lab import REPOSITORY


@dataclasses.dataclass(frozen=True)
class Edit:
    file: str
    pattern: str
    replacement: str

    def apply(self, text):
        changed, count = re.subn(self.pattern, self.replacement, text, flags=re.MULTILINE)
        assert count == 1, (
            f"{self.file} has {count} matches of {self.pattern}, not one; "
            "bring tests/defences/table.py up to date"
        )
        return changed


def replace(file, old, new):
    """White space in `old` matches any, so that a new layout of the code changes nothing."""
    return Edit(file, r"\s+".join(map(re.escape, old.split())), new)


def first(file, function, statement):
    """Puts a statement at the start of a function."""
    return Edit(file, rf"^\w[^\n(]*\b{function}\([^;{{]*\)\n{{", rf"\g<0> {statement};")


def returns(file, function, value=""):
    return first(file, function, f"return {value}")


def changed_sources(edits):
    """The new text of each file."""
    sources = {}
    for edit in edits:
        text = sources.get(edit.file) or (REPOSITORY / edit.file).read_text()
        sources[edit.file] = edit.apply(text)
    return sources
