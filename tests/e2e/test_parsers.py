"""Files that an earlier sandbox may have written are parsed in a process that can do no harm."""
import subprocess

import pytest

from lab import rogue_parser
from lab.rogue_parser import RogueParser, reply

KEY = "ghp_" + "a1B2" * 9


@pytest.fixture
def rogue(keyweir):
    keyweir.write(keyweir.home / ".bashrc", f"export GITHUB_TOKEN={KEY}\n. ~/more\n")
    keyweir.write(keyweir.home / "more", f"export NPM_TOKEN={KEY}\n")
    keyweir.write(keyweir.home / ".npmrc", f"fund=false\n_authToken={KEY}\n")
    with RogueParser(keyweir) as parser:
        yield parser


def test_a_parser_that_is_taken_over_reaches_no_file_and_starts_nothing(keyweir, rogue):
    keyweir.write("tracked", "hidden")
    subprocess.run("git init -q && git add tracked", shell=True, cwd=keyweir.folder, check=True)
    result = keyweir.wrap(["sh", "-c", "cat ~/.bashrc ~/more ~/.npmrc"], hide=["tracked"])
    assert result.returncode == 0 and "git tracks the hidden" in result.stderr
    assert KEY not in result.stdout and "NPM_TOKEN" in result.stdout and "fund" in result.stdout
    assert rogue.what_worked(rogue_parser.GIT_INDEX) == set()
    assert rogue.what_worked(rogue_parser.SETTINGS) == set()
    assert rogue.what_worked(rogue_parser.START_UP_FILES) == {"list"}
    assert rogue.is_outside_untouched()


@pytest.mark.parametrize(
    "answer",
    [b"\xff" * 8, b"\x03\0\0\0odd", reply(sourced=b"relative")],
    ids=["too long", "no list", "a relative path"],
)
def test_nothing_runs_after_an_answer_that_makes_no_sense(keyweir, rogue, answer):
    rogue.answer_with(rogue_parser.START_UP_FILES, answer)
    result = keyweir.wrap(["touch", "ran"])
    assert result.returncode == 125 and "keyweir-parse gave no usable answer" in result.stderr
    assert not (keyweir.folder / "ran").exists()
