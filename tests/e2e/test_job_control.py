"""Ctrl-Z, `fg` and `bg` from a real shell, and commands that stop themselves."""
import json
import signal

import psutil
import pytest

from lab import wait_for
from lab.processes import find
from lab.shell import HOWS, converse, line_for, shell

# Its words are computed, so that the echo of what is typed does not match them.
DIALOGUE = (
    "echo $((1+1))ND; read a; echo $a$a; kill -STOP $$; echo $((2+2))TH; read b; echo $b$b; exit 7"
)
# keyweir still cleans up after its last message.
AWAIT_JOBS = ('while jobs >jobs; [ -s jobs ]; do sleep 0.05; done; echo $((6*6))TH\n', "36TH")


@pytest.mark.parametrize("how", HOWS)
def test_a_command_is_suspended_and_goes_on(keyweir, how):
    line = line_for(keyweir, how, DIALOGUE)
    with shell(keyweir) as terminal:
        converse(
            terminal,
            (f"{line}\n", "2ND"),
            ("\x1a", r"(?s)Stopped.*ready> "),
            ("echo $((3*5))\n", r"15\r\nready> "),
            ("fg\nab\n", r"(?s)abab.*Stopped.*ready> "),
            ("bg\n", "4TH"),
            ("echo $((3*7))\n", r"21\r\nready> "),
            ("fg\ncd\n", r"(?s)cdcd.*ready> "),
            ("echo status $?\n", "status 7"),
        )


@pytest.mark.parametrize("how", HOWS)
def test_a_command_without_a_terminal_is_suspended_too(keyweir, how):
    # No command starts after the marker: if Ctrl-Z stops dash's child within vfork(), dash itself
    # never stops, with or without keyweir.
    marker = "trap 'echo $((5*5))TH; exit 3' CONT; sleep 600 & echo $((1+1))ND; wait"
    line = line_for(keyweir, how, marker)
    with shell(keyweir) as terminal:
        converse(
            terminal,
            (f": | {line}\n", "2ND"),
            ("\x1a", r"(?s)Stopped.*ready> "),
            ("fg\n", r"(?s)25TH.*ready> "),
            ("echo status $?\n", "status 3"),
        )


def test_a_suspended_sandbox_is_listed_stopped_and_timed_out(keyweir):
    line = line_for(keyweir, "wrap", "kill -STOP $$; sleep 600", options=["--id", "job"])
    with shell(keyweir) as terminal:
        converse(terminal, (f"{line}\n", r"(?s)Stopped.*ready> "))
        (listed,) = json.loads(keyweir("ls", "--json").stdout)
        assert (listed["id"], listed["state"]) == ("job", "suspended")
        heading, row = (line.split() for line in keyweir("ls").stdout.splitlines())
        assert (heading[0], heading[-1], row[-1]) == ("ID", "STATE", "suspended")
        assert keyweir("stop", "job").returncode == 0
        assert keyweir.log.wait("stop")["exit"] == 128 + signal.SIGTERM
        line = line_for(keyweir, "wrap", "kill -STOP $$; sleep 600", timeout="2s")
        converse(terminal, (f"{line}\n", "stopped by its 'timeout'"), AWAIT_JOBS)


@pytest.mark.vm
def test_a_command_that_keeps_stopping_itself_escapes_neither_stop_nor_timeout(keyweir):
    stops = "for n in $(seq 40); do kill -STOP $$; sleep 0.03; kill -CONT $$; sleep 0.03; done"
    command = f"({stops}; : >/out/queued) & while :; do wait; sleep 1; done"
    (out := keyweir.folder / "out").mkdir()
    keys = {"options": ["--id", "job"], "volumes": ["./out:/out"]}
    with shell(keyweir) as terminal:
        converse(terminal, (line_for(keyweir, "run", command, **keys) + "\n", r"(?s)Stopped.*> "))
        wait_for((out / "queued").exists, timeout=60)
        assert keyweir.popen("stop", "job").wait(timeout=30) == 0
        line = line_for(keyweir, "run", command, timeout="8s", volumes=keys["volumes"])
        converse(terminal, (f"{line}\n", "stopped by its 'timeout'"), AWAIT_JOBS)


@pytest.mark.parametrize("number, status", [(signal.SIGCONT, 7), (signal.SIGTERM, 143)])
def test_with_no_shell_keyweir_stays_awake_for_a_stopped_command(keyweir, number, status):
    arguments = keyweir.arguments("wrap", "kill -STOP $$; exit 7")
    process = keyweir.popen(*arguments, start_new_session=True)
    wait_for(lambda: find(process.pid, lambda found: found.status() == psutil.STATUS_STOPPED))
    assert json.loads(keyweir("ls", "--json").stdout)[0]["state"] == "running"
    process.send_signal(number)
    assert process.wait(20) == status
