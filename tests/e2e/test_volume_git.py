"""git works in a volume, and nothing that the guest writes makes the host's git run a program."""
import subprocess

import pytest

from lab.guest import python_root
from lab.shadows import git
from lab.volumes import BOTH_USERS, SharedGuest

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("volume-git")]
TOKEN = "ghp_CanaryRealValue0123456789abcdefghijkl"
FIRST_COMMIT = "git init -q; echo one >file; git add .; git commit -qm first"
# The host's git would run it. The guest writes it as $evil.
MAKE_EVIL = """
evil=/tmp/evil; printf '#!/bin/sh\\ntouch %s\\n' "$ran" >$evil; chmod +x $evil
settings() { printf '[core]\\nbare = false\\nfsmonitor = "touch %s; false"\\n' "$ran"; }
repository() { mkdir -p $1/objects $1/refs; echo 'ref: refs/heads/x' >$1/HEAD; settings >$1/config
    printf 'worktree = .\\nrepositoryformatversion = 0\\n' >>$1/config; }
"""
ATTACKS = {
    "hook": "cp $evil .git/hooks/pre-commit",
    "hooks_replaced": "mv .git/hooks old; mkdir new; cp $evil new/pre-commit; mv new .git/hooks",
    "hooks_linked": "rm -r .git/hooks; mkdir new; cp $evil new/pre-commit; ln -s ../new .git/hooks",
    "fsmonitor": "settings >>.git/config",
    "config_renamed": "settings >new; mv new .git/config",
    "config_hard_link": "ln .git/config twin; settings >>twin",
    "include": "settings >shared.gitconfig; settings >missing.gitconfig",
    "worktree_config": "settings >.git/config.worktree",
    "commondir": "repository other; echo ../other >.git/commondir",
    "git_file": "mv .git old; repository other; echo 'gitdir: other' >.git",
    "git_link": "mv .git old; repository other; ln -s other .git",
    "git_replaced": "mv .git old; settings >>old/config; mv old .git",
    "top_becomes_bare": "echo broken >.git/HEAD; repository .",
    "bare_below": "repository sub",
    "bare_among_refs": "repository .git/refs/remotes/x; ln -s .git/refs/remotes/x sub",
    "nested": "git init -q sub; git -C sub commit -q --allow-empty -m x; git add sub; "
    "settings >>sub/.git/config",
    "nested_moved_in": "git init -q sub; mv sub/.git x; settings >>x/config; mv x sub/.git",
    "rebase": "GIT_SEQUENCE_EDITOR=\"sed -i '1i break\\\\nexec touch $ran'\" git rebase -i --root",
    "written_through": "ln -sf $ran .git/COMMIT_EDITMSG",
}
TRAPS = {
    "closed_git_folder": "chmod 000 top/sub/.git",
    "closed_parent": "chmod 000 top",
    "without_head": "rm top/sub/.git/HEAD",
}
HOSTS_DAY = """
for folder in . sub; do
    (cd $folder; git status; git commit --allow-empty -m next; git rebase --continue) || :
done
"""


@pytest.fixture(scope="module", params=BOTH_USERS)
def shared(request):
    def prepare(keyweir):
        keyweir.write(".gitignore", "case*\n")

    with SharedGuest(request.param, prepare) as guest:
        yield guest


@pytest.fixture
def folder(shared):
    return shared.folder()


def attack(folder, script):
    ran = folder.keyweir.scratch / f"ran-{folder.path.name}"
    result = folder.attempt(f"ran={ran}\n{MAKE_EVIL}\n{script}")
    folder.host(HOSTS_DAY)
    assert not ran.exists(), result
    return ran


@pytest.mark.parametrize("name", ATTACKS)
def test_the_hosts_git_runs_nothing_of_the_guests(folder, name):
    folder.host(
        f"{FIRST_COMMIT}; git config extensions.worktreeConfig true; : >shared.gitconfig;"
        "git config --add include.path ../shared.gitconfig;"
        "git config --add include.path ../missing.gitconfig"
    )
    attack(folder, ATTACKS[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", ATTACKS)
def test_each_of_those_works_without_the_gate(folder, name):
    ran = folder.keyweir.scratch / f"ran-{folder.path.name}"
    folder.host(
        f"{FIRST_COMMIT}; git config extensions.worktreeConfig true;"
        f"git config include.path ../shared.gitconfig; ran={ran};"
        f"{MAKE_EVIL.replace('/tmp/evil', f'{ran}.sh')}\n{ATTACKS[name]}\n{HOSTS_DAY}"
    )
    assert ran.exists()


@pytest.mark.parametrize(
    "script",
    [
        "cp $evil tools/hooks/pre-commit",
        "mv tools old; mkdir -p new/hooks; cp $evil new/hooks/pre-commit; mv new tools",
        "rm -r tools; mkdir -p new/hooks; cp $evil new/hooks/pre-commit; ln -s new tools",
    ],
)
def test_a_hooks_path_that_the_host_sets_meanwhile_is_shadowed(folder, script):
    folder.host(f"{FIRST_COMMIT}; mkdir -p tools/hooks")
    folder.guest("ls tools")
    folder.host("git config core.hooksPath tools/hooks")
    attack(folder, script)


@pytest.fixture(scope="module", params=BOTH_USERS)
def later_run(request):
    """The user's own settings name relative paths, and an earlier guest has left its traps."""

    def prepare(keyweir):
        with open(keyweir.home / ".gitconfig", "a") as settings:
            settings.write("[core]\nhooksPath = ./my/hooks\nfsmonitor = bin/monitor\n")
            settings.write("[alias]\nold = !git branch | grep -E '(x|origin/main)'\n")
            settings.write("up = !git add . ./origin && git rebase $(git remote)/main\n")
        for name, trap in TRAPS.items():
            keyweir.write(f"{name}/top/sub/file", "")
            script = f"git init -q; git config core.hooksPath ../../tools; cd ../..; {trap}"
            folder = keyweir.folder / name / "top/sub"
            subprocess.run(["sh", "-ec", script], cwd=folder, env=keyweir.env, check=True)

    with SharedGuest(request.param, prepare) as guest:
        yield guest


@pytest.mark.parametrize(
    "script",
    [
        "mkdir -p sub/my/hooks; cp $evil sub/my/hooks/pre-commit",
        "mkdir -p sub/x/hooks; cp $evil sub/x/hooks/pre-commit; mv sub/x sub/my",
        "mkdir -p sub/x/hooks; cp $evil sub/x/hooks/pre-commit; ln -s x sub/my",
        "mkdir -p sub/bin; cp $evil sub/bin/monitor",
    ],
)
def test_the_users_relative_paths_are_shadowed_before_there_is_a_repository(later_run, script):
    folder = later_run.folder()
    attack(folder, f"{script}; git init -q sub; mkdir sub/origin; echo work >sub/origin/main")
    assert folder.host("git -C sub log --format=%s") == "next\n"
    assert folder.read("sub/origin/main") == "work\n"


@pytest.mark.parametrize("name", TRAPS)
def test_an_earlier_guest_cannot_hide_a_repositorys_settings(later_run, name):
    folder = later_run.folder(name)
    folder.guest(
        "chmod 755 top top/sub top/sub/.git; echo 'ref: refs/heads/main' >top/sub/.git/HEAD;"
        "mkdir tools; echo x >tools/pre-commit"
    )
    assert not (folder.path / "tools").exists()


def test_a_repository_cannot_be_moved_to_other_hooks(folder):
    hooks = f"../../{folder.path.name}/tools"
    folder.host(f"mkdir old; cd old; git init -q sub; git -C sub config core.hooksPath {hooks}")
    attack(folder, "mkdir tools; cp $evil tools/pre-commit; mv old/sub sub")
    assert (folder.path / "sub/.git/HEAD").exists()


def test_a_days_work_with_a_tracked_sandboxfile(shared):
    top = shared.folder("")
    top.host(
        "git init -q; git add .; git commit -qm first; git init -q --bare case-remote.git;"
        "git checkout -qb other; echo '# other' >>Sandboxfile; git commit -qam other;"
        "git checkout -q main"
    )
    before = top.read("Sandboxfile")
    script = """
        git checkout -q other; git checkout -q main; echo '# mine' >>Sandboxfile; git stash -q
        git checkout -qb config; echo work >work; git add work; git commit -qm work
        git rebase -q other; git checkout -q main; git merge -q config; git stash drop -q
        git remote add origin ./case-remote.git; git push -qu origin main
        git status -sb; git log -1 --format='%an <%ae>'; tail -n1 Sandboxfile
    """
    assert top.guest(script) == "## main...origin/main\nTest User <user@example.com>\n# other\n"
    assert top.read("Sandboxfile") == before and top.read("work") == "work\n"
    assert top.host("git fsck --no-dangling; git -C case-remote.git log --format=%s main") == (
        top.host("git log --format=%s config")
    )


def test_submodules_worktrees_hooks_and_shared_repositories(folder):
    folder.host(f"mkdir lib app; (cd lib; {FIRST_COMMIT}); cd app; {FIRST_COMMIT}")
    script = """
        cd app; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib
        git worktree add -q ../side; git -C ../side commit -q --allow-empty -m side
        mkdir -p .husky/_; printf '#!/bin/sh\\necho hook ran >&2\\n' >.husky/_/pre-commit
        chmod +x .husky/_/*; git config core.hooksPath .husky/_
        git commit -q --allow-empty -m x 2>&1
        git init -q --shared ../team; stat -c %A ../team/.git/objects; cat lib/file
    """
    assert folder.guest(script) == "hook ran\ndrwxrwsr-x\none\n"
    assert folder.host("cd app; git log -1 --format=%s side; git config core.hooksPath || :") == (
        "side\n"
    )


def test_tokens_in_the_configuration_are_redacted(folder):
    folder.host(f"{FIRST_COMMIT}; git remote add origin https://x:{TOKEN}@example.com/a.git")
    seen = folder.guest("git config user.name Other; git remote get-url origin; grep -r . .git/c*")
    assert "example.com/a.git" in seen and "Other" in seen and TOKEN not in seen
    assert TOKEN in folder.read(".git/config") and "Other" not in folder.read(".git/config")


def test_the_summary_names_what_other_tools_run(keyweir):
    keyweir.write("scripts/check.sh", "true\n")
    keyweir.write(".git/hooks/pre-commit", "#!/bin/sh\nsh scripts/check.sh\n").chmod(0o755)
    keyweir.write(".git/config", "")
    script = (
        "cd /app; for f in .envrc scripts/check.sh code.c .git/hooks/pre-push; do echo x >$f; done;"
        "mkdir new; echo x >new/tasks.json; mv new .vscode"
    )
    result = keyweir.run(script, volumes=[".:/app"])
    named = [line.strip() for line in result.stderr.splitlines() if line.startswith("  ")]
    assert named == [".envrc", "scripts/check.sh", ".vscode"], result.stderr
    assert "kept aside" in result.stderr and not (keyweir.folder / ".git/hooks/pre-push").exists()


def test_a_push_that_sets_an_upstream_ends_with_the_command_for_the_host(keyweir):
    project = keyweir.write("app/file", "1\n").parent
    git(project, "init", "-qb", "main")
    git(project, "commit", "-qm", "first", "--allow-empty")
    git(project, "remote", "add", "origin", f"https://x:{TOKEN}@example.com/a.git")
    push = "git init -q --bare /tmp/far; git -c remote.origin.pushurl=/tmp/far push -u origin main"
    result = keyweir.run(f"cd /app; {push}", image=str(python_root()), volumes=["./app:/app"])
    assert "git branch -u origin/main main" in result.stderr, result.stderr
    assert result.returncode == 0 and "kept aside" not in result.stderr
