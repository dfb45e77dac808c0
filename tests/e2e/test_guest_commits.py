"""`fetch`, and repositories that a guest makes in shared volumes, on stores without a guest."""
import os
import shutil
import subprocess

import pytest

from lab import ORDINARY_USER
from lab.shadows import Store, git, snapshot

COMMITS = """
    echo 2 > file; git commit -qam second; git checkout -qb topic/x; git commit -qm t --allow-empty
    {between}
    git checkout -q --detach; git commit -qm loose --allow-empty; echo 3 > file; git stash -q
"""


@pytest.fixture
def project(keyweir):
    keyweir.write("file", "1\n")
    git(keyweir.folder, "init", "-qb", "main")
    git(keyweir.folder, "add", ".")
    git(keyweir.folder, "commit", "-qm", "first")
    git(keyweir.folder, "branch", "untouched")
    return keyweir.folder


def fetched(project):
    lines = git(project, "for-each-ref", "--format=%(refname:lstrip=4) %(subject)", "refs/remotes")
    return dict(line.split(" ", 1) for line in lines.splitlines())


@pytest.mark.parametrize(
    "between, ordinary_user, owner",
    [("", False, 0), ("git gc -q", True, ORDINARY_USER), ("", False, ORDINARY_USER)],
    ids=["loose", "packed", "sudo"],
)
def test_fetch_brings_branches_and_obeys_nothing(keyweir, project, between, owner):
    store = Store(keyweir)
    store.work(COMMITS.format(between=between))
    trap = f"touch {keyweir.scratch}/ran"
    store.write(".git/config", f"[core]\nfsmonitor={trap}\n[uploadpack]\npackObjectsHook={trap}\n")
    store.write(".git/hooks/reference-transaction", f"#!/bin/sh\n{trap}\n", mode=0o755)
    subprocess.run(["chown", "-R", f"{owner}:{owner}", project], check=True)
    assert "'keyweir fetch job'" in store.finish()
    assert store("apply").returncode == 0 and store.folder.exists()
    result = store("fetch")
    assert result.returncode == 0 and "git merge keyweir/job/" in result.stdout, result.stderr
    tips = fetched(project)
    assert tips.pop("stash").startswith("WIP")
    assert tips == {"main": "second", "topic/x": "t", "HEAD": "loose"}
    assert git(project, "log", "--format=%s", "main") == "first"
    git(project, "fsck", "--strict")
    assert not (keyweir.scratch / "ran").exists()
    assert {os.lstat(project / name).st_uid for name in snapshot(project)} == {owner}
    assert "fetch" not in store("diff").stderr


@pytest.mark.parametrize("way", ["alternates", "link"])
def test_fetch_reads_no_other_repository(keyweir, project, way):
    other = keyweir.scratch / "other"
    git(keyweir.scratch, "init", "-q", "other")
    git(other, "commit", "-qm", "private", "--allow-empty")
    commit = git(other, "rev-parse", "HEAD")
    store = Store(keyweir)
    store.write(".git/refs/heads/stolen", f"{commit}\n")
    if way == "alternates":
        store.write(".git/objects/info/alternates", f"{other}/.git/objects\n")
    for name in snapshot(other / ".git/objects") if way == "link" else ():
        if "/" in name:
            store.link(f".git/objects/{name}", other / ".git/objects" / name)
    before = snapshot(project)
    assert store("fetch").returncode == 125
    assert snapshot(project) == before


def test_fetch_refuses_a_tree_that_would_write_into_git(keyweir, project):
    store = Store(keyweir)
    store.work(
        r"""
        tree=$(printf '040000 tree %s\t.git\n' $(git rev-parse HEAD^{tree}) | git mktree)
        git branch bad $(git commit-tree -m bad $tree)
        """
    )
    result = store("fetch")
    assert result.returncode == 125 and "hasDotgit" in result.stderr
    assert fetched(project) == {}


def test_commits_in_a_new_repository_wait_for_one_on_the_host(keyweir):
    store = Store(keyweir)
    store.work("git init -qb main; echo 1 > file; git add .; git commit -qm first")
    assert store("apply").returncode == 0
    result = store("fetch")
    assert result.returncode == 125 and "'git init'" in result.stderr
    git(keyweir.folder, "init", "-q")
    assert store("fetch").returncode == 0 and fetched(keyweir.folder) == {"main": "first"}


def shadow_settings(store, *names):
    """Moves the files from the host to the shadows, where a guest's would be."""
    for name in names:
        (store.files / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(store.source / name, store.files / name)


def test_a_clone_in_a_shared_volume_keeps_only_harmless_settings(keyweir, project):
    git(project, "clone", "-q", ".", "clone")
    kept = {
        "remote.origin.url": "https://example.com/a/b.git",
        "remote.up.url": "git@example.com:a/b.git",
    }
    dropped = {
        "core.fsmonitor": "evil",
        "core.worktree": "/etc",
        "alias.st": "!evil",
        "remote.origin.uploadpack": "evil",
        "remote.a.url": "ext::evil",
        "remote.b.url": "ssh://-oProxyCommand=evil/x",
        "remote.c.url": "https://user:password@example.com/x",
        "remote.d.url": "https://example.com/ghp_aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6/x",
        "remote.e.url": "https://example.com/x\n[core]\nfsmonitor=evil",
        "remote.up.fetch": "+refs/heads/*:refs/heads/*",
        "branch.other.remote": "a",
    }
    for name, value in (kept | dropped).items():
        git(project, "config", "-f", "clone/.git/config", name, value)
    store = Store(keyweir, private=False)
    shadow_settings(store, "clone/.git/config")
    store.finish()
    lines = git(project / "clone", "config", "--list", "--local").splitlines()
    assert dict(line.split("=") for line in lines) == {
        **kept,
        "core.repositoryformatversion": "0",
        "core.filemode": "true",
        "core.bare": "false",
        "core.logallrefupdates": "true",
        "remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*",
        "branch.main.remote": "origin",
        "branch.main.merge": "refs/heads/main",
    }


def test_a_git_file_is_written_only_for_a_new_submodule(keyweir, project):
    git(project, "-c", "protocol.file.allow=always", "submodule", "-q", "add", "./", "lib/sub")
    store = Store(keyweir, private=False)
    shadow_settings(store, "lib/sub/.git", ".git/modules/lib/sub/config")
    others = {"own": "../.git", "absolute": project / ".git/modules/lib/sub", "out": "../../.git"}
    for name, target in others.items():
        (project / name).mkdir()
        store.write(f"{name}/.git", f"gitdir: {target}\n")
    store.finish()
    assert git(project / "lib/sub", "rev-parse", "--show-toplevel") == str(project / "lib/sub")
    assert git(project / "lib/sub", "status", "--short") == ""
    assert not [name for name in others if (project / name / ".git").exists()]


def run_advice(project, printed, start):
    line = next(line for line in printed.splitlines() if start in line)
    subprocess.run(line[line.index(start) :], shell=True, cwd=project, check=True)


def test_the_summarys_order_of_fetch_merge_and_apply_works(keyweir, project):
    store = Store(keyweir)
    store.work("echo 2 > file; git commit -qam second; echo new > new")
    summary = store.finish()
    assert summary.index("'keyweir fetch job'") < summary.index("'keyweir apply job'")
    run_advice(project, store("fetch").stdout, "git merge ")
    assert store("apply").returncode == 0
    assert git(project, "status", "-s") == "?? new" and (project / "file").read_text() == "2\n"


def test_fetch_after_apply_advises_a_command_that_keeps_the_files(keyweir, project):
    store = Store(keyweir)
    store.work("echo 2 > file; echo a > added; git add .; git commit -qm second; echo 3 > file")
    assert store("apply").returncode == 0
    run_advice(project, store("fetch").stdout, "git merge-base")
    assert git(project, "log", "--format=%s") == "second\nfirst"
    assert git(project, "status", "-s") == "M file" and (project / "file").read_text() == "3\n"


def test_a_new_upstream_alone_is_no_change_to_keep(keyweir, project):
    git(project, "remote", "add", "origin", "https://example.com/a.git")
    for branch in "main", "fix":
        git(project, "update-ref", f"refs/remotes/origin/{branch}", "HEAD")
    git(project, "branch", "-u", "origin/main", "main")
    tracking = "git branch -qu origin/fix untouched"
    mixed = Store(keyweir, id="mixed", private=False)
    mixed.work(f"{tracking}; git config core.pager less")
    assert "kept aside" in mixed.finish()
    store = Store(keyweir, private=False)
    store.work(tracking)
    [line] = store.finish().splitlines()
    assert not store.folder.exists()
    run_advice(project, line, "git branch")
    assert git(project, "rev-parse", "--abbrev-ref", "untouched@{u}") == "origin/fix"
