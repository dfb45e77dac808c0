"""Ctrl-C and Ctrl-\\ end a loop or script around keyweir as they do around any command."""
import os
import shlex
import signal
import subprocess

import pytest

from lab.shell import HOWS, converse, line_for, shell
from lab.terminal import Terminal

# Its words are computed, so that the echo of what is typed does not match them.
SLEEPER = "echo $((1+1))ND; exec sleep 600"
NEXT = "echo $((3*3))TH $?"


def script(interpreter, line):
    return f'{interpreter} -c {shlex.quote(f"{line}; {NEXT}")} - "$@"'


@pytest.mark.parametrize("how", HOWS)
def test_the_key_ends_the_callers_loop_or_script(keyweir, how):
    line = line_for(keyweir, how, SLEEPER)
    callers = [
        (script("bash", line), "\x03", 130),
        (script("bash", f"{line} </dev/null"), "\x03", 130),
        (f"for i in 1 2; do {line}; {NEXT}; done", "\x03", 130),
        (script("dash", line), "\x1c", 131),
    ]
    with shell(keyweir) as terminal:
        for caller, key, status in callers[: 2 if how == "run" else None]:  # each is a boot
            converse(terminal, (f"{caller}\n", "2ND"), (key, "ready> |9TH"))
            assert "9TH" not in terminal.screen, caller
            converse(terminal, ("echo status $?\n", f"status {status}"))
    if how != "exec":
        assert keyweir.log.wait("stop")["exit"] in (130, 131)


@pytest.mark.parametrize("how", ["wrap", pytest.param("exec", marks=pytest.mark.vm)])
def test_a_command_that_handles_the_key_ends_no_script(keyweir, how):
    handler = "trap 'exit 130' INT; echo $((1+1))ND; while :; do sleep 0.1; done"
    line = line_for(keyweir, how, handler)
    with shell(keyweir) as terminal:
        converse(terminal, (script("bash", line) + "\n", "2ND"), ("\x03", "9TH 130"))


def test_a_sandbox_cannot_interrupt_its_caller(keyweir):
    line = line_for(keyweir, "wrap", "kill -INT $$")
    with shell(keyweir) as terminal:
        converse(terminal, (script("dash", line) + "\n", "9TH 130"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT])
def test_a_signal_from_a_program_gives_an_exit_status(keyweir, number):
    process = keyweir.popen(*keyweir.arguments("wrap", SLEEPER), stdout=subprocess.PIPE)
    assert os.read(process.stdout.fileno(), 3) == b"2ND"
    process.send_signal(number)
    assert process.wait(20) == 128 + number


def with_typed_ahead(keyweir, arguments, keys):
    """Starts keyweir once the keys wait in its terminal. After Ctrl-V, a key sends no signal."""
    keyweir.prefix = ["setsid", "--ctty", "sh", "-c", 'read -r go; exec "$@"', "-"]
    terminal = Terminal(keyweir, arguments)
    keyweir.prefix = []
    terminal.type(f"go\n{keys}")
    return terminal


@pytest.mark.parametrize("how", HOWS)
def test_the_key_ends_a_run_whose_command_has_not_started(keyweir, how):
    box = keyweir.detach(["sleep", "600"]) if how == "exec" else None
    for key, number in ("\x03", signal.SIGINT), ("\x1c", signal.SIGQUIT):
        arguments = box.arguments(SLEEPER) if box else keyweir.arguments(how, SLEEPER)
        with with_typed_ahead(keyweir, arguments, f"\x16{key}") as terminal:
            assert terminal.wait() == -number and terminal.is_as_it_was(), terminal.screen
            assert "2ND" not in terminal.screen


@pytest.mark.vm
def test_a_kept_disk_outlives_an_interrupted_boot_and_other_keys_reach_the_command(keyweir):
    def run(command, keys):
        arguments = keyweir.arguments("run", command, persist=True)
        with with_typed_ahead(keyweir, arguments, keys) as terminal:
            return terminal.wait()

    assert run("touch /ran", "\x16\x03") == -signal.SIGINT
    assert run("read -r line; test ! -e /ran && exit $line", "7\n") == 7
