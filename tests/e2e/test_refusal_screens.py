"""A refusal's notice garbles no program's screen, and no line of its output."""
import os

import pytest

from lab import wait_for
from lab.emulator import Emulator

LOOK_UP = "curl -s x.example"
NOTICE = [
    "keyweir: refused lookup of x.example: no rule allows this name",
    "         to allow it: keyweir allow box x.example",
]
KEY = "head -c1 >/dev/null"
# Each draws, is refused, waits for a key, draws again, waits for a key, and leaves its mode.
PROGRAMS = {
    "raw": (
        rf"stty raw; printf 'one\r\n'; {LOOK_UP}; {KEY}; printf '\033[Atwo\r\n\n'; {KEY}; "
        "stty -raw",
        ["two"],
    ),
    "alternate": (
        rf"printf '\033[?1049hone\n'; {LOOK_UP}; {KEY}; printf '\033[Htwo\n'; {KEY}; "
        r"printf '\033[?25l\033[?1049l\033[?2004l\033[?25h\033[H\033[J\n'",  # as Codex ends
        [],
    ),
    "hidden_cursor": (
        rf"printf '\033[?25lone\n'; {LOOK_UP}; {KEY}; printf 'two\n'; {KEY}; printf '\033[?25h'",
        ["one", "two"],
    ),
    "line": (f"printf one; {LOOK_UP}; {KEY}; printf two; {KEY}; printf '\\nnext'", ["onetwo"]),
}


def check_held(keyweir, terminal, left_on_screen):
    terminal.expect_title("refused lookup of x.example")
    assert terminal.lines == ["one"] and "keyweir allow box x.example" in terminal.title
    assert "keyweir allow box x.example" in keyweir("allow", "box").stdout
    terminal.type("\n")
    terminal.expect("two")
    assert "keyweir" not in "".join(terminal.lines)
    terminal.type("\n")
    terminal.expect("to allow it")
    assert terminal.lines[: len(left_on_screen) + 2] == left_on_screen + NOTICE
    terminal.expect_title("the user's title")


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_notice_waits_for_the_program_and_is_the_title_meanwhile(keyweir, program):
    script, left_on_screen = PROGRAMS[program]
    arguments = keyweir.arguments("wrap", f"stty -echo; {script}; cat", options=["--id", "box"])
    with Emulator(keyweir, arguments) as terminal:
        check_held(keyweir, terminal, left_on_screen)


@pytest.mark.vm
@pytest.mark.parametrize("how", ["exec", pytest.param("run", marks=pytest.mark.slow)])
def test_a_guests_raw_terminal_holds_a_notice_too(keyweir, how):
    script = rf"stty raw -echo; printf 'one\r\n'; {LOOK_UP}; {KEY}; printf 'two\r\n'; {KEY}; "
    script += "stty -raw; cat"
    if how == "run":
        arguments = keyweir.arguments("run", script, options=["--id", "box"])
    else:
        arguments = keyweir.detach(["cat"], options=["--id", "box"]).arguments(script)
    with Emulator(keyweir, arguments) as terminal:
        check_held(keyweir, terminal, ["one", "two"])


def test_a_notice_waits_for_a_progress_display_and_an_unfinished_sequence(keyweir):
    script = (
        rf"stty -echo; printf 'zero\n\033[Aone \n\033[3'; {LOOK_UP}; {KEY}; printf '1m'; {KEY}; "
        r"printf '\033[Atwo \nend\n'; cat"
    )
    with Emulator(keyweir, keyweir.arguments("wrap", script, options=["--id", "box"])) as terminal:
        wait_for(lambda: "x.example" in keyweir("allow", "box").stdout, "the refusal")
        assert terminal.title == "the user's title"
        terminal.type("\n")
        terminal.expect_title("x.example")
        terminal.type("\n")
        terminal.expect("to allow it")
        assert terminal.lines == ["two", "end", *NOTICE]


def test_a_title_that_the_program_sets_meanwhile_is_the_one_restored(keyweir):
    script = rf"stty raw -echo; {LOOK_UP}; {KEY}; printf '\033]0;its own\007set\r\n'; {KEY}"
    with Emulator(keyweir, keyweir.arguments("wrap", script)) as terminal:
        terminal.expect_title("x.example")
        terminal.type("\n")
        terminal.expect("set")
        terminal.expect_title("x.example")
        terminal.type("\n")
        terminal.expect("denied in this run")
        assert terminal.title == "its own" and "keyweir allow" not in "".join(terminal.lines)


def test_a_shell_shows_it_at_once_or_before_its_next_command(keyweir):
    keyweir.env["PS1"] = "ready> "
    os.mkfifo(keyweir.folder / "go")
    arguments = keyweir.arguments("wrap", ["bash", "--norc"], options=["--id", "box"])
    with Emulator(keyweir, arguments) as terminal:
        terminal.expect("ready>")
        terminal.type(f"(cat go; curl -s y.example) & {LOOK_UP}; read\n")
        terminal.expect("keyweir allow box x.example")
        terminal.type("\n")
        wait_for(lambda: terminal.lines[-1] == "ready>", "the prompt")
        terminal.type("echo half")
        terminal.expect("ready> echo half")
        (keyweir.folder / "go").write_text("")
        terminal.expect_title("y.example")
        terminal.type(" way\n")
        terminal.expect("y.example\nhalf way")
        assert terminal.lines[terminal.lines.index("half way") - 3] == "ready> echo half way"


@pytest.mark.slow
def test_vim_keeps_its_screen(keyweir):
    keyweir.write("text", "first\nsecond\n")
    arguments = keyweir.arguments("wrap", "vim -u NONE -N -n text; cat", options=["--id", "box"])
    with Emulator(keyweir, arguments) as terminal:
        terminal.expect("second")
        before = terminal.lines[:-1]
        terminal.type(f":call job_start('{LOOK_UP}')\n")
        terminal.expect_title("x.example")
        assert terminal.lines[:-1] == before
        terminal.type(":q\n")
        terminal.expect("to allow it")
        assert terminal.lines == NOTICE
        terminal.expect_title("the user's title")
