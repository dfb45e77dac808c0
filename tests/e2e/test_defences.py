"""`keyweir selftest` can fail: without each of keyweir's defences, the cases for it do."""
import json

import pytest

from defences.edits import changed_sources, replace, returns
from defences.rebuild import install
from defences.table import DEFENCES, MICROVM_CASES
from lab import REPOSITORY, Keyweir

# No small change leaves a sandbox running on the host's network.
NEVER_SEEN_TO_FAIL = {"address-localhost"}
DEAD_LABS = {
    "denies all": (
        ["name-unlisted", "tls-other-name"],
        "did not get through",
        returns("policy/decide.c", "policy_decide_name", "(struct decision){0}"),
    ),
    "swaps no key": (
        ["key-other-path", "key-forged-origin"],
        "was not swapped",
        returns("tls-mitm/filters/swap.c", "swap"),
    ),
}


def needs_microvm(cases):
    return not MICROVM_CASES.isdisjoint(cases)


def selftest_of(sources, folder, cases):
    install(sources, folder)
    with Keyweir(build=folder) as keyweir:
        return keyweir("selftest", "--json", *["--vm"] * needs_microvm(cases), *cases)


def marked(name):
    marks = [pytest.mark.vm, pytest.mark.slow] if needs_microvm(DEFENCES[name][0]) else []
    return pytest.param(name, marks=marks)


@pytest.mark.release
@pytest.mark.parametrize("name", [marked(name) for name in DEFENCES])
def test_cases_fail_without(name, tmp_path):
    cases, reason, edits = DEFENCES[name]
    result = selftest_of(changed_sources(edits), tmp_path, cases)
    rows = json.loads(result.stdout)["cases"]
    assert sorted(row["name"] for row in rows) == sorted(cases)
    for row in rows:
        assert row["result"] == "failed" and reason in row["reason"], row
    assert result.returncode == 1


@pytest.mark.release
def test_rebuilding_alone_fails_no_case(tmp_path):
    files = ["policy/decide.c", "base/spawn.c", "gate/main.c", "supervisor/modes/wrap/init/main.c"]
    sources = {file: (REPOSITORY / file).read_text() for file in files}
    result = selftest_of(sources, tmp_path, ["names", "host"])
    assert result.returncode == 0, result.stdout


@pytest.mark.release
@pytest.mark.parametrize("name", DEAD_LABS)
def test_a_keyweir_that_does_nothing_passes_nothing(name, tmp_path):
    cases, reason, edit = DEAD_LABS[name]
    result = selftest_of(changed_sources([edit]), tmp_path, cases)
    rows = json.loads(result.stdout)["cases"]
    assert [row["result"] for row in rows] == ["broken"] * len(cases) and result.returncode == 125
    assert all(reason in row["reason"] for row in rows), rows


def test_every_anchor_matches_and_a_stale_one_is_an_error():
    for _, _, edits in DEFENCES.values():
        for file, text in changed_sources(edits).items():
            assert text != (REPOSITORY / file).read_text()
    with pytest.raises(AssertionError, match="0 matches"):
        changed_sources([replace("gate/main.c", "no such text", "")])


def test_every_case_is_in_the_table_and_the_manual_counts_both(keyweir):
    rows = json.loads(keyweir("selftest", "--list", "--json").stdout)["cases"]
    failing = {case for cases, _, _ in DEFENCES.values() for case in cases}
    assert {row["name"] for row in rows} - failing == NEVER_SEEN_TO_FAIL
    page = " ".join((REPOSITORY / "docs/selftest.md").read_text().split())
    changes = {edits for _, _, edits in DEFENCES.values()}
    assert f"{len(rows)} cases" in page and f"{len(changes)} ways" in page
