"""A small task for a real coding agent: read a file, edit it, run its test, and commit.

The mock models in models.py ask for these steps one by one, through the agent's own tools.
"""
import dataclasses
import json
import subprocess

PROMPT = "Fix add.sh, run test.sh and commit."
DONE = "The test passes and the fix is committed."
FILE = "add.sh"
WRONG, RIGHT = "echo $(($1 - $2))", "echo $(($1 + $2))"
TEST = '[ "$(sh add.sh 40 2)" = 42 ] && echo "the sum is $(sh add.sh 40 2)"\n'
TEST_OUTPUT = "the sum is 42"
SUBJECT = "Fix the sum"
STEPS = ["read", "edit", "sh test.sh", f"git commit -am '{SUBJECT}'"]
PATCH = f"*** Begin Patch\n*** Update File: {FILE}\n@@\n-{WRONG}\n+{RIGHT}\n*** End Patch\n"


@dataclasses.dataclass
class Call:
    tool: str
    arguments: dict | str  # text for a tool that takes no JSON


def _claude_code(step):
    if step == "read":
        return Call("Read", {"file_path": FILE})
    if step == "edit":
        return Call("Edit", {"file_path": FILE, "old_string": WRONG, "new_string": RIGHT})
    return Call("Bash", {"command": step})


def _codex(step):
    """Codex offers one tool, which runs JavaScript that calls the others."""
    if step == "edit":
        return Call("exec", f"text(await tools.apply_patch({json.dumps(PATCH)}))")
    command = {"cmd": f"cat {FILE}" if step == "read" else step, "yield_time_ms": 30000}
    return Call("exec", f"text(await tools.exec_command({json.dumps(command)}))")


def _gemini(step):
    if step == "read":
        return Call("read_file", {"file_path": FILE})
    if step == "edit":
        change = {"instruction": SUBJECT, "old_string": WRONG, "new_string": RIGHT}
        return Call("replace", {"file_path": FILE, **change})
    return Call("run_shell_command", {"command": step})


def _opencode(step):
    if step == "read":
        return Call("read", {"filePath": FILE})
    if step == "edit":
        return Call("edit", {"filePath": FILE, "oldString": WRONG, "newString": RIGHT})
    return Call("bash", {"command": step, "description": step})


def _opencode_with_gpt(step):
    return Call("apply_patch", {"patchText": PATCH}) if step == "edit" else _opencode(step)


def call_for(step, tools):
    """The call of one of `tools` that takes `step`, or None if none can."""
    dialects = _claude_code, _codex, _gemini, _opencode, _opencode_with_gpt
    calls = (dialect(step) for dialect in dialects)
    return next((call for call in calls if call.tool in tools), None)


def _git(folder, *arguments):
    command = ["git", "-c", f"safe.directory={folder}", "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def make_repository(folder):
    (folder / FILE).write_text(WRONG + "\n")
    (folder / "test.sh").write_text(TEST)
    _git(folder, "init", "--initial-branch=main")
    _git(folder, "config", "user.name", "tester")
    _git(folder, "config", "user.email", "tester@example.com")
    _git(folder, "add", FILE, "test.sh")
    _git(folder, "commit", "-m", "Add two numbers")


def assert_done(folder, model):
    """The fix is in the last commit of `folder`, and `model` was shown the test's output."""
    assert any(TEST_OUTPUT in result for result in model.results.values()), model.results
    assert _git(folder, "log", "-1", "--format=%s") == SUBJECT + "\n", model.results
    assert _git(folder, "show", f"HEAD:{FILE}") == RIGHT + "\n"
