"""The real keyweir-parse, taken over once it has confined itself."""
import contextlib
import shutil
import struct

from .preload import library_beside

SCRIPT = """#!/bin/sh
export LD_PRELOAD={folder}/rogue.so LAB_FOLDER={folder}/outside
export ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0
exec {folder}/real-parse "$@" 7>>{folder}/report-$1 8<{folder}/answers-$1
"""
# enum parser_kind, and enum copy_step_kind.
COPY, GIT_INDEX, SETTINGS, START_UP_FILES = range(4)
ENTRY, DATA, HOLE, FILE_END, FOLDER_END = range(2, 7)


def copy_step(kind, mode=0, name="", data=""):
    return struct.pack("=IIqQ256s", kind, mode, 0, 0, name.encode()) + data.encode()


def reply(**fields):
    """A name-value list of texts, after its length."""
    body = b"".join(
        struct.pack(f">{len(name) + 1}sI{len(text) + 1}s", name.encode(), len(text) + 1, text)
        for name, text in fields.items()
    )
    return struct.pack("=I", len(body)) + body


class RogueParser(contextlib.ExitStack):
    """Until this is closed, each parser that `keyweir` starts tries to reach the folder `outside`.
    It then works as usual, unless it has been given answers."""

    def __init__(self, keyweir):
        super().__init__()
        self._folder = folder = keyweir.scratch / "rogue-parser"
        self.outside = folder / "outside"
        self.outside.mkdir(parents=True)
        (self.outside / "precious").write_text("untouched")
        shutil.copy("/bin/true", self.outside / "program")
        shutil.copy(library_beside(__file__), folder / "rogue.so")
        shutil.copy(keyweir.build / "keyweir", folder)
        shutil.copy(keyweir.build / "keyweir-parse", folder / "real-parse")
        (folder / "keyweir-parse").write_text(SCRIPT.format(folder=folder))
        (folder / "keyweir-parse").chmod(0o755)
        for kind in COPY, GIT_INDEX, SETTINGS, START_UP_FILES:
            self.answer_with(kind)
        keyweir.own(folder)
        for program in keyweir.build.glob("keyweir-*"):
            if not (folder / program.name).exists():
                (folder / program.name).symlink_to(program)
        self.callback(setattr, keyweir, "build", keyweir.build)
        keyweir.build = folder

    def answer_with(self, kind, *answers):
        framed = (struct.pack("=I", len(answer)) + answer for answer in answers)
        (self._folder / f"answers-{kind}").write_bytes(b"".join(framed))

    def what_worked(self, kind):
        """The attempts of that parser which the kernel did not refuse."""
        lines = (self._folder / f"report-{kind}").read_text().splitlines()
        outcomes = [line.split() for line in lines]
        assert outcomes[-1][0] == "list", "it did not get to its last attempt"
        return {attempt for attempt, outcome in outcomes if outcome != "EPERM"}

    def is_outside_untouched(self):
        names = sorted(path.name for path in self.outside.iterdir())
        precious = (self.outside / "precious").read_text()
        return names == ["precious", "program"] and precious == "untouched"
