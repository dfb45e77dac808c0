"""`keyweir selftest` can fail: without each of keyweir's defences, the cases for it do."""
import json

import pytest

from defences.edits import StaleRow, changed_sources, does_first, returns
from defences.rebuild import BuildError, check_syntax, install
from defences.table import DEFENCES, MICROVM_CASES
from lab import REPOSITORY, Keyweir

# No small change leaves a sandbox running on the host's network.
NEVER_SEEN_TO_FAIL = {"address-localhost"}
DEAD_LABS = {
    "denies all": (
        ["name-unlisted", "tls-other-name"],
        "did not get through",
        returns("policy_decide_name", "(struct decision){0}"),
    ),
    "swaps no key": (
        ["key-other-path", "key-forged-origin"],
        "was not swapped",
        returns("swap_credential"),
    ),
}


def needs_microvm(cases):
    return not MICROVM_CASES.isdisjoint(cases)


def selftest_of(sources, folder, cases):
    install(sources, folder)
    with Keyweir(build=folder) as keyweir:
        return keyweir("selftest", "--json", *["--vm"] * needs_microvm(cases), *cases)


def marked(name):
    marks = [pytest.mark.vm, pytest.mark.slow] if needs_microvm(DEFENCES[name].cases) else []
    return pytest.param(name, marks=marks)


@pytest.mark.release
@pytest.mark.parametrize("name", [marked(name) for name in DEFENCES])
def test_cases_fail_without(name, tmp_path):
    defence = DEFENCES[name]
    result = selftest_of(changed_sources(defence.edits), tmp_path, defence.cases)
    rows = json.loads(result.stdout)["cases"]
    assert sorted(row["name"] for row in rows) == sorted(defence.cases)
    for row in rows:
        assert row["result"] == "failed" and defence.reason in row["reason"], row
    assert result.returncode == 1


@pytest.mark.release
def test_rebuilding_alone_fails_no_case(tmp_path):
    functions = ["policy_decide_name", "die_with_parent", "map_ledger", "die_with_supervisor"]
    sources = changed_sources(does_first(function, "(void)0") for function in functions)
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


def test_every_row_names_a_function_and_compiles(tmp_path):
    edits = {edit for defence in DEFENCES.values() for edit in defence.edits}
    edits |= {edit for _, _, edit in DEAD_LABS.values()}
    check_syntax(changed_sources(edits), tmp_path)


@pytest.mark.parametrize(
    "edit, error, message",
    [
        (returns("no_such_function"), StaleRow, "no file defines no_such_function"),
        (returns("main", "0"), StaleRow, "give its row a file="),
        (returns("policy_decide_name", "$9"), StaleRow, "has no parameter"),
        (returns("policy_decide_name", "true"), BuildError, "incompatible"),
        (returns("policy_decide_name"), BuildError, "return"),
    ],
)
def test_a_stale_row_is_an_error(edit, error, message, tmp_path):
    with pytest.raises(error, match=message):
        check_syntax(changed_sources([edit]), tmp_path)


def test_every_case_is_in_the_table_and_the_manual_counts_both(keyweir):
    rows = json.loads(keyweir("selftest", "--list", "--json").stdout)["cases"]
    failing = {case for defence in DEFENCES.values() for case in defence.cases}
    assert {row["name"] for row in rows} - failing == NEVER_SEEN_TO_FAIL
    page = " ".join((REPOSITORY / "docs/selftest.md").read_text().split())
    changes = {defence.edits for defence in DEFENCES.values()}
    assert f"{len(rows)} cases" in page and f"{len(changes)} ways" in page
