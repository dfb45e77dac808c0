"""What real guests leave in their shadows reaches `diff`, `apply` and `fetch`."""
import json

import pytest

from lab.guest import python_root
from lab.program import Detached
from lab.shadows import git, snapshot

pytestmark = pytest.mark.vm
KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
GIT = "git -c user.name=Guest -c user.email=g@example.com"


@pytest.fixture
def project(keyweir):
    for name in "edited", "gone", "moved/a", "tree/a", "tree/b/c", "again/old", "flat/x", "link":
        keyweir.write(f"app/{name}", f"{name}\n")
    folder = keyweir.folder / "app"
    git(folder, "init", "-qb", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")
    keyweir.write("app/.env", f"API_KEY={KEY}\nPORT=1\n")
    return keyweir.own(folder)


def work_tree(folder):
    return {name: file for name, file in snapshot(folder).items() if not name.startswith(".git")}


@pytest.mark.both_users
def test_from_a_private_volume_to_the_host(keyweir, project):
    before = snapshot(project)
    image = str(keyweir.reachable(python_root()))
    box = keyweir.detach(image=image, volumes=["./app:/app:private"])
    box.sh(
        f"""set -e; cd /app; echo more >> edited; {GIT} commit -qam second
        rm -r gone tree again flat; mkdir again; echo new > again/new; echo flat > flat
        mv moved there; ln -sf edited link; echo shut > shut; chmod 0 shut; chmod 700 there
        echo PORT=2 >> .env; echo evil > .git/hooks/pre-commit"""
    )
    assert snapshot(project) == before
    shown = keyweir("diff", box.id).stdout
    assert "+more\n" in shown and "+PORT=2\n" in shown and KEY not in shown
    result = keyweir("apply", box.id)
    assert result.returncode == 0 and "skipped .git/hooks/pre-commit" in result.stderr
    assert {name: content for name, (_, content) in work_tree(project).items()} == {
        **dict.fromkeys(["again", "there"]),
        ".env": before[".env"][1],
        "again/new": b"new\n",
        "edited": b"edited\nmore\n",
        "flat": b"flat\n",
        "link": "edited",
        "shut": b"shut\n",
        "there/a": b"moved/a\n",
    }
    assert (project / "there").stat().st_mode & 0o777 == 0o700
    box.sh("set -e; cd /app; echo last >> edited; rm -r there again/new")
    box.stop()
    assert f"'keyweir apply {box.id}'" in box.output and f"'keyweir fetch {box.id}'" in box.output
    assert keyweir("apply", box.id).returncode == keyweir("fetch", box.id).returncode == 0
    assert work_tree(project).keys() == {".env", "again", "edited", "flat", "link", "shut"}
    assert (project / "edited").read_text() == "edited\nmore\nlast\n"
    assert git(project, "log", "--format=%s", f"keyweir/{box.id}/main") == "second\nfirst"
    assert not (project / ".git/hooks/pre-commit").exists()


def test_a_run_leaves_only_changes_and_loses_none(keyweir, project):
    told = []

    def run(command):
        result = keyweir.run(command, volumes=["./app:/app:private"], options=["--id", "job"])
        assert result.returncode == 0, result.stderr
        told.append(result.stderr)
        return [row["id"] for row in json.loads(keyweir("diff", "--json").stdout)]

    assert run("echo x > /app/new") == ["job"]
    assert run("cat /app/.env /app/edited") == ["job.1"]
    assert "+x\n" in keyweir("diff", "job.1").stdout
    assert "still wait" not in told[0] and "still wait; 'keyweir diff job.1'" in told[1]


def test_repositories_made_in_a_shared_volume_work_on_the_host(keyweir, project):
    url = "https://example.com/a.git"
    (project / "a.env").write_text("A_KEY=dev\n")
    git(project, "add", "a.env")
    git(project, "commit", "-m", "defaults")
    (project / "a.env").write_text("A_KEY=dev\nB_KEY=real\n")
    started = keyweir.run(
        ["sleep", "1000"],
        image=str(python_root()),
        volumes=["./app:/app"],
        hide=["app/typo"],
        options=["--detach"],
    )
    box = Detached(keyweir, started)
    keyweir.callback(box.kill)
    for notice in "in the volumes, redacted", "tracks the redacted app/a.env", "typo, which does":
        assert started.stderr.count(notice) == 1, started.stderr
    box.sh(
        f"""set -e; cd /app; grep -x A_KEY=dev a.env
        git clone -q . clone; git -C clone remote set-url origin {url}
        git -C clone config core.fsmonitor evil; git -C clone remote add local /app
        git worktree add -q -b topic linked
        git -C linked -c user.name=A -c user.email=a@example.com commit -qm work --allow-empty
        echo A=1 >clone/.env.local; touch .exrc
        git -c protocol.file.allow=always submodule -q add ./ sub"""
    )
    stopped = keyweir("stop", box.id)
    assert (stopped.returncode, stopped.stdout) == (0, "")
    for notice in "app/.exrc", "remote local,", "worktree linked/", ".env.local is never applied":
        assert notice in stopped.stderr, stopped.stderr
    assert "conflict" not in keyweir("diff", box.id).stdout
    (project / "linked").rename(project / "aside")
    git(project, "worktree", "prune")
    git(project, "worktree", "add", "linked", "topic")
    assert git(project / "linked", "log", "-1", "--format=%s") == "work"
    assert git(project / "clone", "remote", "get-url", "origin") == url
    assert "evil" not in (project / "clone/.git/config").read_text()
    assert git(project / "sub", "rev-parse", "--show-toplevel") == str(project / "sub")
