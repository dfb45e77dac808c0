"""Reasons have stable codes. Readers go by the code, and find it for a record that has none."""
import csv
import json
import re

import pytest

from lab import REPOSITORY, frozen, sandboxfile
from lab.sample_log import Run, write_records

KNOWN = [json.loads(line) for line in (frozen.FOLDER / "reasons.jsonl").read_text().splitlines()]
ADVERTISE = "info/refs?service=git-{}-pack"
POLICY = {
    "allow": [
        {"git": "github.com/acme/app", "push": ["agent/*"]},
        {"host": "docs.example", "methods": ["GET"], "paths": ["/v1/*"]},
        "open.example",
    ],
    "block": ["blocked.example", "open.example/admin/*"],
}
REFUSALS = {
    "https://unlisted.example/": "no_rule_for_name",
    "https://blocked.example/": "blocked",
    "https://docs.example/v2/x": "no_rule_for_request",
    "https://open.example/admin/x": "blocked_request",
    "https://docs.example/v1/../x": "path_dot_segment",
    f"https://github.com/acme/other.git/{ADVERTISE.format('upload')}": "no_rule_for_repository",
    f"https://github.com/acme/other.git/{ADVERTISE.format('receive')}": "no_rule_for_push",
}
WIDER = {"allow": ["*", {"git": "github.com/acme/other"}]}


def exported_codes(keyweir, log):
    table = keyweir("audit", "export", "--format", "csv", log).stdout.splitlines()
    events = keyweir("audit", "export", "--format", "ocsf", log).stdout.splitlines()
    codes = [row["reason_code"] for row in csv.DictReader(table)]
    assert codes == [json.loads(event).get("status_code", "") for event in events]
    return codes


def test_every_code_is_frozen_and_in_the_manual():
    table = (REPOSITORY / "policy/reasons.def").read_text()
    words = re.findall(r'^REASON\(REASON_\w+, "(\w+)"', table, re.M)
    listed = re.findall(r"^\| `(\w+)` \|", (REPOSITORY / "docs/reasons.md").read_text(), re.M)
    assert len(words) == len(set(words))
    assert set(words) == {known["reason_code"] for known in KNOWN} == set(listed) - {"reason_code"}


def test_every_error_code_is_in_the_manual():
    words = re.findall(r'\.word = "(\w+)"', (REPOSITORY / "base/error.c").read_text())
    manual = (REPOSITORY / "docs/daemon.md").read_text()
    assert sorted(words) == sorted(re.findall(r"^\| `(\w+)` \| \d{3}", manual, re.M))


def test_each_old_sentence_gets_its_code(keyweir):
    run = Run("old")
    records = [{**run.record("http"), **known} for known in KNOWN]
    expected = [record.pop("reason_code") for record in records]
    log = write_records(keyweir.scratch / "old.jsonl", records)
    assert exported_codes(keyweir, log) == expected


def test_a_newer_versions_code_is_exported_as_it_is(keyweir):
    record = Run("new").record("http", reason="no rule allows this name", reason_code="unheard_of")
    log = write_records(keyweir.scratch / "new.jsonl", [record])
    assert exported_codes(keyweir, log) == ["unheard_of"]


def without(records, *keys):
    return [{key: value for key, value in r.items() if key not in keys} for r in records]


def answers(keyweir, records, **other_policy):
    """What `suggest` and `audit replay` say about a log of these records."""
    log = write_records(keyweir.scratch / "edited.jsonl", without(records, "prev"))
    keyweir.write("Other", sandboxfile(**other_policy))
    results = keyweir("suggest", log), keyweir("audit", "replay", "-f", "Other", "--json", log)
    assert all(result.returncode == 0 for result in results), results
    return [result.stdout for result in results]


def reworded(records):
    return [{**r, "reason": "in other words"} if "reason" in r else r for r in records]


def test_readers_answer_alike_without_the_codes_and_without_the_sentences(lab, keyweir):
    for name in "github.com", "docs.example", "open.example":
        lab.origin(name)
    keyweir.wrap("".join(f"curl -s --path-as-is '{url}';" for url in REFUSALS), **POLICY)
    records = keyweir.log.find()
    assert all(("reason" in record) == ("reason_code" in record) for record in records)
    assert {r["reason_code"] for r in keyweir.log.find(verdict="deny")} == set(REFUSALS.values())

    # Without `rules`, as in version 0.1.0, the run's policy is pieced together from the reasons.
    for log in records, without(records, "rules"):
        expected = answers(keyweir, log, **WIDER)
        assert "unlisted.example" in expected[1] and "open.example/admin/*" in expected[0]
        assert answers(keyweir, without(log, "reason_code"), **WIDER) == expected
        assert answers(keyweir, reworded(log), **WIDER) == expected
        assert answers(keyweir, without(reworded(log), "reason_code"), **WIDER) != expected


@pytest.mark.parametrize(
    "fields",
    [
        {"reason": "no git rule allows a push to refs/heads/main"},
        {"reason": "reworded", "reason_code": "no_rule_for_ref", "git_ref": "refs/heads/main"},
    ],
    ids=["old", "new"],
)
def test_an_observed_push_is_replayed_with_its_ref(keyweir, fields):
    run = Run("push")
    push = {"host": "github.com", "port": 443, "proto": "tcp", "method": "POST", "inspected": True}
    path = "/acme/app.git/git-receive-pack"
    records = [run.record("http", verdict="observe", path=path, **push, **fields)]
    difference = json.loads(answers(keyweir, records, **POLICY)[1])
    assert (difference["now"], difference["reason_code"]) == ("deny", "no_rule_for_branch")


def test_explain_gives_the_code(keyweir):
    keyweir.write("Other", sandboxfile(**POLICY))
    for url, code in REFUSALS.items():
        answer = json.loads(keyweir("explain", "-f", "Other", "--json", url).stdout)
        assert answer["reason_code"] == code
