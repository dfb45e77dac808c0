"""The parts of scripts/test that could hide a failure: clang-tidy's cache, and the last lines."""
import json
import shutil
import subprocess
import sys

from lab import REPOSITORY

SOURCE = '#include "value.h"\nint share(int total) { return total / VALUE; }%s\n'


def tidy(checkout, value, comment="", flags=""):
    """Checks a project of one file, which divides by `value`. Returns the status and counts."""
    checkout.mkdir(exist_ok=True)
    shutil.copy(REPOSITORY / ".clang-tidy", checkout)
    (checkout / "value.h").write_text(f"#define VALUE {value}\n")
    source = checkout / "share.c"
    source.write_text(SOURCE % comment)
    command = f"cc -I{checkout} {flags} -o share.o -c {source}"
    entries = [{"file": str(source), "command": command}]
    (checkout / "compile_commands.json").write_text(json.dumps(entries))
    script = REPOSITORY / "scripts/tidy.py"
    result = subprocess.run(
        [sys.executable, script, "--build=.", "--cache=../cache", "share.c"],
        cwd=checkout,
        capture_output=True,
        text=True,
    )
    return result.returncode, result.stdout.splitlines()[-1]


def test_clang_tidy_skips_only_what_has_passed_in_the_same_state(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    passed, failed = (0, "0 cached, 1 passed, 0 failed"), (1, "0 cached, 0 passed, 1 failed")
    assert tidy(first, 2) == passed
    assert tidy(second, 2) == (0, "1 cached, 0 passed, 0 failed")
    assert tidy(first, 0, comment=" // NOLINT") == passed
    assert tidy(first, 0) == failed
    assert tidy(first, 0) == failed
    assert tidy(first, "N", flags="-DN=2") == passed
    assert tidy(first, "N", flags="-DN=0") == failed


def test_a_failed_run_ends_with_the_names_of_what_failed(tmp_path):
    (tmp_path / "test_two.py").write_text("def test_good(): pass\ndef test_bad(): assert 1 == 2\n")
    (tmp_path / "untidy.py").write_text("import os\nimport re\n")
    script = f"""source {REPOSITORY}/scripts/common.sh; source {REPOSITORY}/scripts/steps.sh
        check "Tests" {sys.executable} -m pytest -q -ra
        check "Fine" true
        need "Lint" {sys.executable} -m flake8 untidy.py
        check "Never reached" false"""
    result = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert [line.split("] ")[-1] for line in result.stderr.splitlines()[-4:]] == [
        "FAILED: Tests",
        "    test_two.py::test_bad - assert 1 == 2",
        "FAILED: Lint",
        "    untidy.py",
    ]
