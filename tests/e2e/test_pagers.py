"""keyweir at the start of a pipeline shares the terminal with what comes after it."""
import psutil
import pytest

from lab import wait_for
from lab.shell import HOWS, converse, line_for, shell

LESS = "TERM=xterm LESS= LESSHISTFILE=- less -X -P PAGING"
# The modes that the next command gets. The shell's prompt has modes of its own.
MODES = "stty -g"
SHOWN_MODES = r"(?:[0-9a-f]+:){30,}[0-9a-f]+(?=\r)"
STARTS = {
    "together": "{line} | {less}",
    "pager-first": "(until stty | grep -q -- -icanon; do sleep 0.05; done; {line}) | {less}",
    "pager-last": "{line} | (read; {less})",
}


@pytest.mark.parametrize(
    "how, start",
    [("wrap", start) for start in STARTS]
    + [pytest.param(how, "pager-last", marks=pytest.mark.vm) for how in ("run", "exec")],
)
@pytest.mark.parametrize("first_to_end", ["pager", "command"])
def test_a_pager_gets_its_keys_and_the_shell_its_modes(keyweir, how, start, first_to_end):
    command = "seq 300; " + ("yes" if first_to_end == "pager" else "exec sleep 600")
    line = f"(echo $BASHPID >pid; exec {line_for(keyweir, how, command)})"
    pipeline = STARTS[start].format(line=line, less=LESS)
    with shell(keyweir) as terminal:
        converse(terminal, (f"{MODES}\n", SHOWN_MODES))
        modes = terminal.expect(SHOWN_MODES)[0]
        converse(terminal, (f"{pipeline}; {MODES}\n", r"(?s)\n20\r.*PAGING"), (" ", r"\n40\r"))
        if first_to_end == "command":
            keyweir_process = psutil.Process(int((keyweir.folder / "pid").read_text()))
            keyweir_process.terminate()
            wait_for(lambda: not keyweir_process.is_running())
        converse(terminal, ("q", SHOWN_MODES))
        assert terminal.expect(SHOWN_MODES)[0] == modes


@pytest.mark.parametrize("how", HOWS)
def test_a_piped_command_still_gets_single_keys_unechoed(keyweir, how):
    line = line_for(keyweir, how, "stty -icanon -echo; head -c 6 | tr a-z A-Z")
    with shell(keyweir) as terminal:
        converse(terminal, (f"{MODES}\n", SHOWN_MODES))
        modes = terminal.expect(SHOWN_MODES)[0]
        converse(terminal, (f"{line} | cat; {MODES}\n", "cat; "))
        wait_for(terminal.is_raw)
        converse(terminal, ("hidden", SHOWN_MODES))
        assert "HIDDEN" in terminal.screen and "hidden" not in terminal.screen
        assert terminal.expect(SHOWN_MODES)[0] == modes


@pytest.mark.parametrize("how", ["wrap", pytest.param("exec", marks=pytest.mark.vm)])
def test_a_piped_command_still_gets_lines_and_their_end(keyweir, how):
    line = line_for(keyweir, how, "echo $((1+1))ND; echo $(wc -c) bytes") + " | cat\n"
    with shell(keyweir) as terminal:
        converse(terminal, (line, "2ND"), ("one\ntwo\n\x04", r"(?s)8 bytes.*ready> "))
        converse(terminal, (line, "2ND"), ("\x04", r"(?s)0 bytes.*ready> "))
