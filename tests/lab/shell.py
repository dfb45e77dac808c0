"""keyweir as a job of an interactive shell."""
import shlex

import pytest

from .terminal import Terminal

HOWS = ["wrap", *(pytest.param(how, marks=pytest.mark.vm) for how in ("run", "exec"))]


def shell(keyweir):
    """bash with job control, in which "$@" is keyweir."""
    keyweir.env.update(PS1="ready> ", TERM="dumb", HISTFILE="/dev/null")
    keyweir.prefix = ["setsid", "--ctty", "bash", "--norc", "-is"]
    terminal = Terminal(keyweir, [])
    keyweir.prefix = []
    return terminal


def line_for(keyweir, how, command, **keys):
    if how == "exec":
        arguments = keyweir.detach(["sleep", "600"]).arguments(command)
    else:
        arguments = keyweir.arguments(how, command, **keys)
    return '"$@" ' + shlex.join(map(str, arguments))


def converse(terminal, *turns):
    for typed, expected in turns:
        terminal.screen = ""
        terminal.type(typed)
        terminal.expect(expected)
