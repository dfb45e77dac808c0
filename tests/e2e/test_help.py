"""Every command's help has an example that parses, and a wrong word names the nearest command."""
import itertools
import re
import shlex

import pytest


def helps(keyweir, *words):
    text = keyweir(*words, "--help").stdout
    yield words, text
    for command in re.findall(r"^  (\w+) ", text.partition("Commands:")[2], re.M):
        yield from helps(keyweir, *words, command)


def test_every_command_has_examples_that_parse(keyweir):
    """Each is run with a missing host configuration, and with no sandbox to act on."""
    found = dict(helps(keyweir))
    assert {("run",), ("logs",), ("audit", "show")} <= found.keys()
    keyweir.env["KEYWEIR_CONFIG"] = "/absent"
    for words, text in found.items():
        examples = re.findall(r"^  \$ (.*)", text.partition("\nExample:\n")[2], re.M)
        assert examples, words
        for example in examples:
            program, *arguments = itertools.takewhile(
                lambda word: word not in ("|", "<", ">"),
                shlex.split(example[example.index("keyweir "):]),
            )
            assert tuple(arguments[: len(words)]) == words, example
            errors = keyweir(*arguments).stderr
            assert not re.search(r"Usage:|unknown (option|command)|the option ", errors), example


@pytest.mark.parametrize(
    "typed, said",
    [
        ("ps", "did you mean 'keyweir ls'?"),
        ("shell", "did you mean 'keyweir exec ID'?"),
        ("pull node", "did you mean 'keyweir image pull NAME'?"),
        ("relaod", "did you mean 'reload'?"),
        ("help ps", "did you mean 'keyweir ls'?"),
        ("frobnicate", "see 'keyweir --help'"),
        ("-f File run", "options go after the command"),
        ("audit shwo", "did you mean 'show'?"),
        ("audit show --tenant a", "tenants/NAME/logs"),
        ("audit show --frobnicate", "see 'keyweir audit show --help'"),
        ("audit key --frobnicate", "see 'keyweir audit key --help'"),
        ("image ls --frobnicate", "see 'keyweir image --help'"),
    ],
)
def test_a_wrong_word_names_the_nearest_command(keyweir, typed, said):
    result = keyweir(*typed.split())
    assert result.returncode == 2 and said in result.stderr, result.stderr


def test_help_and_version_are_commands_too(keyweir):
    assert keyweir("version").stdout == keyweir("--version").stdout != ""
    assert keyweir("help", "run").stdout.startswith("Usage: keyweir run ")
    assert keyweir("help", "audit", "show").stdout.startswith("Usage: keyweir audit show ")
