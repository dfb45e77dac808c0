"""git in a guest: the user's name, and linked worktrees."""
import subprocess

import pytest

from lab import sandboxfile
from lab.guest import python_root

NAME = 'Ann "A\\B" #1 Ødegård'
SETTINGS = """
[user]
    name = "Ann \\"A\\\\B\\" #1 Ødegård"
    email = home@example.com
[includeIf "gitdir:**/scratch/main/"]
    path = work-settings
"""


def sh(keyweir, script):
    return subprocess.check_output(
        ["sh", "-ec", script], cwd=keyweir.folder, env=keyweir.env, text=True
    )


@pytest.fixture
def main(keyweir):
    """The repository of which keyweir's folder is a linked worktree."""
    keyweir.write(keyweir.home / ".gitconfig", SETTINGS)
    keyweir.write(keyweir.home / "work-settings", "[user]\nemail = work@example.com\n")
    folder = keyweir.scratch / "main"
    sh(keyweir, f"git init -q {folder}; git -C {folder} commit -qm first --allow-empty")
    sh(keyweir, f"git -C {folder} worktree add -qb side {keyweir.folder}")
    return folder


def check(keyweir, volume=".:/app"):
    keyweir.write("Sandboxfile", sandboxfile(volumes=[volume]))
    result = keyweir("check")
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.vm
def test_a_guest_commits_in_a_linked_worktree_under_the_users_name(keyweir, main):
    planted = keyweir.write(".venv/bin/git", f"#!/bin/sh\ntouch {keyweir.scratch}/ran\n")
    planted.chmod(0o755)
    sh(keyweir, "git init -q ../home/hobby; git init -q ../home/own")
    sh(keyweir, "git -C ../home/own config user.email own@example.com")
    sh(keyweir, "git worktree add -q ../scratch/other")
    keyweir.env["PATH"] = f"{planted.parent}:.venv/bin:{keyweir.env['PATH']}"
    script = """
        set -e; cd /app; git worktree prune; echo new >file; git add file; git commit -qm second
        for folder in /hobby /own; do git -C $folder config user.email; done
        git config --global user.name Global; git config user.name; git config core.checkStat
    """
    result = keyweir.run(
        script,
        image=str(python_root()),
        user="agent",
        workdir="/app",
        volumes=["~/hobby:/hobby", ".:/app", "~/own:/own"],
    )
    expected = ["home@example.com", "own@example.com", "Global", "minimal"]
    assert result.stdout.split() == expected, result.stderr
    assert not (keyweir.scratch / "ran").exists()
    log = sh(keyweir, f"/usr/bin/git -C {main} log -1 --format='%s|%an|%ae' side")
    assert log == f"second|{NAME}|work@example.com\n"
    assert sh(keyweir, "/usr/bin/git -C ../scratch/other branch --show-current") == "other\n"


@pytest.mark.vm
def test_a_kept_disk_keeps_its_own_settings_and_a_tenant_gets_no_name(keyweir, main):
    keys = {"image": str(python_root()), "persist": True, "volumes": [".:/app"]}
    result = keyweir.run(
        "git config --system alias.mine status; git config user.email",
        **keys,
    )
    assert result.stdout.split()[0] == "work@example.com", result.stderr
    grants = {"images": [keys["image"]], "persist": True}
    keyweir.config = {"tenants": {"t": {**grants, "ceiling": {"volumes": [str(keyweir.folder)]}}}}
    result = keyweir.run("git config --system --includes -l", options=["--tenant", "t"], **keys)
    assert "alias.mine=status" in result.stdout and "user." not in result.stdout, result.stderr
    assert result.stdout.count("include.path") == 1 and "safe.directory=/app\n" in result.stdout
    assert f"{main}/.git, is not granted to this tenant" in result.stderr


def test_the_implied_volume_has_the_worktrees_mode_and_needs_approval(keyweir, main):
    folder = f"{main}/.git as {main}/.git  (a linked"
    assert f"may read {folder}" in check(keyweir, ".:/app:ro")
    assert f"may change a private copy of {folder}" in check(keyweir, ".:/app:private")
    assert f"may change {folder}" in check(keyweir)
    result = keyweir("wrap", "--", "true")
    assert result.returncode == 2 and f"read and change {main}/.git" in result.stderr
    keyweir.write(".git", "gitdir: ../scratch/main/.git/worktrees/work\r\n")
    assert f"{main}/.git as /src/scratch/main/.git " in check(keyweir, ".:/src/app")
    keyweir.config = {"ceiling": {"volumes": [str(keyweir.folder)]}}
    assert f"may change {main}" not in check(keyweir) and "git will not work" in check(keyweir)


def test_a_repository_that_does_not_name_the_worktree_is_not_shared(keyweir, main):
    keyweir.write("copy/.git", (keyweir.folder / ".git").read_text())
    assert str(main) not in check(keyweir, "copy:/app")
    keyweir.write(keyweir.home / "worktrees/w/gitdir", f"{keyweir.folder}/copy/.git\n")
    keyweir.write(keyweir.home / "worktrees/w/commondir", f"{main}/.git\n")
    keyweir.write("copy/.git", f"gitdir: {keyweir.home}/worktrees/w\n")
    assert check(keyweir, "copy:/app").count("may change") == 1


@pytest.mark.vm
def test_a_private_worktree_keeps_its_commits_from_the_host(keyweir, main):
    script = "cd /app; git commit -qm second --allow-empty; git log --format=%s"
    result = keyweir.run(script, image=str(python_root()), volumes=[".:/app:private"])
    assert result.stdout == "second\nfirst\n", result.stderr
    assert sh(keyweir, "git log --format=%s") == "first\n"
