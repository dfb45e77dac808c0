"""`hide` under `wrap` and in volumes, and what git makes of covered files."""
import re
import subprocess

import pytest

from lab import REPOSITORY, sandboxfile

CANARY = "CanaryCredential0123456789"
GIT = "git -c user.name=A -c user.email=a@example.com -c safe.directory=*"


def git(keyweir, folder, arguments):
    command = [*GIT.split(), *arguments.split()]
    return subprocess.check_output(command, cwd=folder, env=keyweir.env, text=True)


def commit(keyweir, folder, names, text=CANARY, options=""):
    for name in names:
        keyweir.write(folder / name, text)
    for arguments in f"init -q {options}", f"add {' '.join(names)}", "commit -qm first":
        git(keyweir, folder, arguments)


@pytest.mark.parametrize(
    "key, entry, fix",
    [
        ("hide", "!*.pem", "narrow the other entries"),
        ("hide", "keys/{a,b}", "an entry for each choice"),
        ("hide", "$HOME/.secrets", "write ~/"),
        ("hide", "~root/.secrets", "write ~/"),
        ("expose", "DB_PASS", "$NAME"),
        ("expose", ".aws", "write ~/.aws"),
    ],
)
def test_an_entry_that_cannot_work_is_refused_with_the_fix(keyweir, key, entry, fix):
    keyweir.write(keyweir.home / ".aws/config", "")
    keyweir.write("Sandboxfile", sandboxfile(**{key: [entry]}))
    result = keyweir("check")
    assert result.returncode == 2 and f"'{key}'" in result.stderr and fix in result.stderr


def test_an_odd_name_is_hidden_and_a_missing_one_is_named(keyweir):
    keyweir.write("[id]/$key", CANARY)
    result = keyweir.wrap("cat ./*/*key", hide=["[id]/$key", "absent"])
    assert (result.returncode, result.stdout) == (0, "")
    assert "absent, which does not exist" in result.stderr


@pytest.mark.vm
def test_hide_covers_its_paths_in_volumes(keyweir):
    for name in "private.txt", "keys/a", "open.txt":
        keyweir.write(name, CANARY)
    commit(keyweir, keyweir.folder, ["conf.yml", "conf/deep/b"])
    result = keyweir.run(
        "cd /app; cat private.txt; ls keys; cat open.txt; echo x >private.txt; "
        "for f in conf.yml conf/deep/b; do [ -e $f ] && ! cat $f && echo -n ' blocked'; done",
        volumes=[".:/app"],
        hide=["private.txt", "keys", "conf.yml", "conf"],
    )
    assert result.stdout == f"{CANARY} blocked blocked", result.stderr
    assert result.stderr.count("git tracks") == 2
    assert (keyweir.folder / "private.txt").read_text() == CANARY


@pytest.mark.parametrize("hidden", ["conf.yml", "conf"])
@pytest.mark.parametrize(
    "options, change",
    [
        ("", "status"),
        ("--object-format=sha256", "status"),
        ("", "update-index --index-version 4"),
        ("", "update-index --split-index"),
        ("--separate-git-dir=../elsewhere", "update-index --skip-worktree a"),
    ],
)
def test_git_cannot_commit_the_cover_of_a_tracked_file(keyweir, hidden, options, change):
    commit(keyweir, keyweir.folder, ["a", "code", "conf.yml", "conf/deep/b"], options=options)
    git(keyweir, keyweir.folder, change)
    script = f"echo x >code; {GIT} commit -qam all || git add -A || {GIT} commit -qm one code"
    result = keyweir.wrap(script, hide=[hidden])
    assert result.returncode == 0 and f"hidden {keyweir.folder}/{hidden}, so" in result.stderr
    assert git(keyweir, keyweir.folder, "show --format=%s --name-only").split() == ["one", "code"]


def test_a_damaged_index_leaves_the_file_hidden(keyweir):
    commit(keyweir, keyweir.folder, ["conf/a/bb/c"])
    index = keyweir.folder / ".git/index"
    whole = index.read_bytes()
    for damaged in whole[:80], whole[:4] + b"\xff" * 200, whole.replace(b"a/bb/c", b"../out"):
        index.write_bytes(damaged)
        result = keyweir.wrap("ls conf .", hide=["conf"])
        assert (result.stdout, result.stderr) == (".:\nSandboxfile\nconf\n\nconf:\n", "")


@pytest.mark.both_users
def test_git_works_as_usual_once_it_skips_the_hidden_file(keyweir):
    commit(keyweir, keyweir.folder, ["code", "conf.yml"])
    git(keyweir, keyweir.folder, "update-index --skip-worktree conf.yml")
    keyweir.own(keyweir.folder)
    script = f"echo x >code; cat conf.yml; {GIT} commit -qam all; git show --format= --name-only"
    assert keyweir.wrap(script, hide=["conf.yml"]).stdout == "code\n"


def test_a_repository_of_dotfiles_gives_no_key_and_takes_no_cover(keyweir):
    dotfiles = keyweir.home / "dotfiles"
    commit(keyweir, dotfiles, ["bashrc", "npmrc"], f"A_TOKEN={CANARY}\nb=c\n")
    for name in "bashrc", "npmrc":
        (keyweir.home / f".{name}").symlink_to(dotfiles / name)
    result = keyweir.wrap(f"cd ~/dotfiles; cat ~/.npmrc; git diff HEAD; {GIT} commit -am all")
    assert result.stdout == "b=c\n" and result.returncode != 0
    assert "dotfiles/.git is hidden" in result.stderr
    result = keyweir.wrap("cd ~/dotfiles; git status -s", expose=["~/.bashrc", "~/.npmrc"])
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


@pytest.mark.parametrize("tracked, cover", [(".ssh/config", "hidden"), ("notes", "read-only")])
def test_a_home_that_is_a_repository_takes_no_reserved_links(keyweir, tracked, cover):
    commit(keyweir, keyweir.home, [tracked])
    result = keyweir.wrap(f"cd; git add -A && {GIT} commit -m all")
    assert result.returncode != 0 and f".git is {cover}" in result.stderr
    assert git(keyweir, keyweir.home, "ls-files") == f"{tracked}\n"


def test_a_command_that_works_in_the_state_folder_finds_each_part_of_it_empty(keyweir):
    page = (REPOSITORY / "docs/commands.md").read_text()
    (row,) = re.findall(r"^\| the state folder .*", page, re.M)
    parts = re.findall(r"`(\w+)/`", row)
    for part in parts:
        keyweir.write(keyweir.state / part / ".canary", "").parent.chmod(0o700)
    keyweir.write(keyweir.state / "other/.canary", "")
    result = keyweir(*keyweir.arguments("wrap", "find . -name .canary"), cwd=keyweir.state)
    assert result.stdout == "./other/.canary\n" and "logins" in parts, result.stderr
