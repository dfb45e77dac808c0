"""`keyweir selftest`, as a user runs it. test_defences.py shows that it can fail."""
import json
import os
import shutil

import psutil
import pytest

from defences.table import MICROVM_CASES
from lab import BUILD, Keyweir, wait_for
from lab.processes import await_end


def files_below(*folders):
    return sorted(path for folder in folders for path in folder.rglob("*"))


@pytest.mark.release
@pytest.mark.both_users
@pytest.mark.timeout(300)
def test_every_case_passes_and_nothing_of_the_users_is_touched(lab, keyweir):
    keyweir.config = {"upstream": {"dns": ["192.0.2.53"]}, "ceiling": {"allow": []}}
    keyweir.env["XDG_CACHE_HOME"] = str(keyweir.home / ".cache")
    keyweir.env["TMPDIR"] = str(keyweir.scratch)
    witness = lab.witness()
    result = keyweir("selftest", "--json")
    report = json.loads(result.stdout)
    others = {row["name"]: row for row in report["cases"] if row["result"] != "passed"}
    # An ordinary user's command cannot open a raw socket.
    assert set(others) == MICROVM_CASES | ({"ping"} if keyweir.ordinary_user else set()), others
    assert report["passed"] + report["skipped"] == len(report["cases"]) >= 40
    assert (result.returncode, result.stderr, report["sandbox"]) == (0, "", "wrap")
    assert witness.packets == []
    assert files_below(keyweir.folder, keyweir.home, keyweir.state, keyweir.scratch) == []


def test_a_table_of_the_chosen_cases_and_groups(keyweir):
    cases = "name-by-tcp tls-two-names echo-split key-expired-origin file-state log-chained-anew"
    result = keyweir("selftest", "limits", *cases.split(), "dead-gate", "metadata")
    assert result.returncode == 0, result.stdout
    assert "\nlimits\n  ok       limit-upload " in result.stdout
    assert result.stdout.endswith("\nUnder 'keyweir wrap': 13 passed.\n")


def test_names_are_listed_once_and_an_unknown_one_is_refused(keyweir):
    rows = json.loads(keyweir("selftest", "--list", "--json").stdout)["cases"]
    names = [row["name"] for row in rows] + list({row["group"] for row in rows})
    assert len(set(names)) == len(names) and not any("result" in row for row in rows)
    assert keyweir("selftest", "--list", "ping").stdout.split()[:2] == ["packets", "ping"]
    result = keyweir("selftest", "pong")
    assert result.returncode == 2 and "'pong'; see 'keyweir selftest --list'" in result.stderr


def test_a_damaged_installation_is_broken_not_sound(tmp_path):
    for suffix in "", "-inspect", "-netd", "-parse", "-selftest", "-wrap":
        shutil.copy(BUILD / f"keyweir{suffix}", tmp_path)
    with Keyweir(build=tmp_path) as keyweir:
        result = keyweir("selftest", "limits")
    assert result.returncode == 125 and "keyweir-gate: No such file" in result.stdout
    assert "0 passed, 3 broken, 2 not tried" in result.stdout


def test_the_systems_ceiling_stays_outside_the_lab(keyweir):
    ceiling = keyweir.write("etc/keyweir/config.yaml", "ceiling: {allow: []}")
    script = f"""
        mount -t overlay -o lowerdir={ceiling.parents[1]}:/etc etc /etc
        {BUILD}/keyweir wrap --allow allowed.test -- true || {BUILD}/keyweir selftest name-unlisted
    """
    result = keyweir.namespace.run("unshare", "--mount", "sh", "-ec", script, env=keyweir.env)
    assert "ceiling" in result.stderr and "1 passed" in result.stdout


def test_forbidden_namespaces_are_explained(keyweir):
    script = f"echo 0 >/proc/sys/user/max_user_namespaces; exec {BUILD}/keyweir selftest"
    result = keyweir.namespace.run("unshare", "-Ur", "sh", "-ec", script, check=False)
    assert result.returncode == 125 and "user.max_user_namespaces" in result.stderr, result
    assert result.stdout == ""


def test_killing_it_leaves_nothing(keyweir):
    process = psutil.Process(keyweir.popen("selftest").pid)
    started = wait_for(
        lambda: len(found := process.children(recursive=True)) >= 4 and found, "a sandbox"
    )
    process.kill()
    await_end(started)
    assert not os.path.exists("/dev/shm/trial")


@pytest.mark.vm
def test_loans_are_tried_in_microvms(keyweir):
    assert keyweir("selftest", "loans").stdout.endswith("0 passed, 2 skipped.\n")
    result = keyweir("selftest", "--vm", "loans")
    assert result.stdout.endswith(": 2 passed.\n"), result.stdout


@pytest.mark.vm
@pytest.mark.both_users
def test_cases_in_microvms(keyweir):
    if keyweir.ordinary_user:
        keyweir.lend_kernel()
    before = files_below(keyweir.home, keyweir.state)
    cases = ["ping", "key-in-file", "file-sandboxfile", "file-hidden"]
    result = keyweir("selftest", "--vm", "--json", *cases)
    report = json.loads(result.stdout)
    assert (report["sandbox"], report["passed"], report["skipped"]) == ("run", 3, 1), report
    assert result.returncode == 0 and files_below(keyweir.home, keyweir.state) == before
