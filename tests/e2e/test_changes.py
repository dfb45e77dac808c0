"""`diff`, `apply` and `discard`, and how long changes are kept, on stores made without a guest."""
import fcntl
import json
import os
import shutil
import signal
import stat
import subprocess
import time

import pytest

from lab import ORDINARY_USER, wait_for
from lab.failing_calls import FailingCalls
from lab.host_disk import MIB, HostDisk
from lab.shadows import (
    CALLED_BY_HOOK,
    HIDDEN,
    HIDE,
    REDACTED,
    RUN_BY_GIT,
    SHADOW,
    Store,
    git,
    snapshot,
)

KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
PLAIN_WORK = r"""
    sed -i s/two/2/ edited; echo new > new; : > empty; rm gone was-empty; chmod +x script
    printf 'a\r\nB\r\n\tc' > windows; echo more >> 'a space'; echo x > "$(printf 'caf\303\251')"
    mkdir -p made/deep; echo deep > made/deep/file; rm -r tree; ln -s edited new-link
    ln -sfn script link; rm becomes-link; ln -s new becomes-link
"""
OTHER_WORK = r"""
    printf '\0\1' > binary; mkdir bare; chmod 700 kept; chmod 600 kept/file
    rm becomes-folder; mkdir becomes-folder; echo in > becomes-folder/file
    rm -r becomes-file; echo flat > becomes-file
"""


@pytest.fixture
def project(keyweir):
    keyweir.write("edited", "one\ntwo\nthree\n")
    keyweir.write("windows", "a\r\nb\r\n\tc")
    keyweir.write("was-empty", "")
    for name in "gone", "script", "a space", "becomes-link", "becomes-folder":
        keyweir.write(name, f"{name}\n")
    for name in "tree/a", "tree/b/c", "becomes-file/inner/file", "kept/file":
        keyweir.write(name, f"{name}\n")
    (keyweir.folder / "link").symlink_to("edited")
    return keyweir.folder


def changes(store):
    return {row["path"]: row for row in json.loads(store("diff", "--json").stdout)}


def skipped(store):
    return {path: row["skipped"] for path, row in changes(store).items() if row["skipped"]}


def listed(keyweir):
    return {row["id"]: row["state"] for row in json.loads(keyweir("diff", "--json").stdout)}


def hold_as_running(keyweir, store):
    folder = os.open(store.folder, os.O_RDONLY)
    keyweir.callback(os.close, folder)
    fcntl.flock(folder, fcntl.LOCK_EX)


@pytest.mark.parametrize("tool", ["git apply", "patch -p1"])
def test_the_diff_is_a_patch(keyweir, project, tool):
    store = Store(keyweir)
    wanted = store.work(PLAIN_WORK)
    patch = store("diff", input=b"").stdout
    subprocess.run(tool.split(), input=patch, cwd=project, check=True)
    assert snapshot(project) == snapshot(wanted)
    assert store("diff").stdout == ""


@pytest.mark.both_users
def test_apply_gives_the_host_what_the_guest_had(keyweir, project):
    store = Store(keyweir)
    wanted = store.work(f"{PLAIN_WORK}{OTHER_WORK} chmod 0 new made/deep; chmod 555 made")
    keyweir.own(project)
    shown = store("diff").stdout
    assert "Binary files /dev/null and b/binary differ" in shown and "+deep\n" in shown
    assert "# bare/: new folder" in shown and "# kept/: mode 755 becomes 700" in shown
    rows = changes(store)
    assert [rows[name]["change"] for name in ("new", "edited", "tree/b/c")] == [
        "added",
        "modified",
        "deleted",
    ]
    result = store("apply")
    assert (result.returncode, result.stderr) == (0, "")
    assert snapshot(project) == snapshot(wanted)
    assert not store.folder.exists()


@pytest.mark.both_users
def test_a_folders_sticky_and_group_bits_are_applied(keyweir, project):
    (project / "tree").chmod(0o2775)
    store = Store(keyweir)
    store.work("mkdir -m 1777 drop; chmod g+s kept; chmod g-s tree")
    keyweir.own(project)
    assert "# kept/: mode 755 becomes 2755" in store("diff").stdout
    assert changes(store)["drop"]["mode"] == "1777"
    assert store("apply").returncode == 0
    modes = [stat.S_IMODE((project / name).stat().st_mode) for name in ("drop", "kept", "tree")]
    assert modes == [0o1777, 0o2755, 0o775]


def test_apply_takes_named_paths(keyweir, project):
    store = Store(keyweir)
    wanted = snapshot(store.work(PLAIN_WORK))
    before = snapshot(project)
    result = store("apply", "edited", "nonsense")
    assert result.returncode == 2 and "'nonsense' has no change" in result.stderr
    assert snapshot(project) == before
    paths = "../new", "/app/made/deep/file", "."
    assert store("apply", *paths, cwd=project / "tree").returncode == 0
    assert store("apply", "script", project / "gone", cwd="/").returncode == 0
    after = snapshot(project)
    differing = {name for name in before | after if before.get(name) != after.get(name)}
    assert differing == {
        *"new made made/deep made/deep/file script gone tree tree/a tree/b tree/b/c".split()
    }
    assert store("apply").returncode == 0
    assert snapshot(project) == wanted


def test_a_conflict_changes_nothing(keyweir, project):
    store = Store(keyweir)
    store.work(PLAIN_WORK)
    for name in "edited", "new", "tree/b/c":
        keyweir.write(name, "the host's\n")
    (project / "windows").unlink()
    (project / "a space").touch()
    before = snapshot(project)
    result = store("apply")
    assert result.returncode == 1 and snapshot(project) == before
    conflicts = {"edited", "new", "tree/b/c", "windows"}
    assert {line.split()[2] for line in result.stderr.splitlines()[:-1]} == conflicts
    assert {path for path, row in changes(store).items() if row["conflict"]} == conflicts
    assert "# edited: conflict" in store("diff").stdout
    assert store("apply", "a space").returncode == 0


def test_what_only_the_host_has_changed_stays(keyweir, project):
    store = Store(keyweir)
    store.write("script", "script\n")
    store.write("edited", "the guest's\n")
    store.remove("tree")
    keyweir.write("script", "the host's\n")
    keyweir.write("tree/b/later", "later\n")
    (project / "edited").chmod(0o600)
    result = store("apply")
    assert result.returncode == 0 and "skipped tree/b/later" in result.stderr
    assert snapshot(project / "tree").keys() == {"b", "b/later"}
    assert (project / "script").read_text() == "the host's\n"
    assert snapshot(project)["edited"] == (stat.S_IFREG | 0o600, b"the guest's\n")


def test_apply_again_while_the_guest_goes_on(keyweir, project):
    store = Store(keyweir)
    hold_as_running(keyweir, store)
    for turn in "first", "second":
        for name in "edited", "new", "other":
            store.write(name, turn)
        assert store("apply").returncode == 0
        assert (project / "edited").read_text() == (project / "new").read_text() == turn
    keyweir.write("other", "the host goes on too")
    assert store("diff").stdout == ""
    store.write("other", "third")
    assert store("apply").returncode == 1
    assert listed(keyweir) == {"job": "running"}
    assert keyweir("discard", "job").returncode == 2 and store.folder.exists()


def test_covered_files_are_neither_shown_nor_written(keyweir, project):
    for name in ".env", "secret/key", "id_rsa", ".npmrc", "a/.npmrc", "b/.npmrc":
        keyweir.write(name, "plain=1\n" if name == "a/.npmrc" else f"KEY={KEY}\nPORT=1\n")
    keyweir.write("tracked/.env", "PORT=1\n")
    git(project, "init", "-q")
    git(project, "add", "tracked")
    git(project, "commit", "-qm", "first")
    store = Store(keyweir, rules={"secret": HIDE, "own": SHADOW, "my-hooks": RUN_BY_GIT})
    (store.guest / "rules").write_bytes(store.rule("later", RUN_BY_GIT) + b"rule\0\0\0")
    store.write(".env", "KEY=\nPORT=2\n", view=REDACTED, shown="KEY=\nPORT=1\n")
    store.write("b/.npmrc", "KEY=\n", view=REDACTED, shown="KEY=\n")
    store.write("id_rsa", "x\n", view=HIDDEN)
    store.write("a/.npmrc", "plain=2\n")
    keyweir.write("a/.npmrc", f"_authToken={KEY}\n")
    for name in "secret/key", ".npmrc":
        (store.files / name).parent.mkdir(exist_ok=True)
        (store.files / name).write_text("x\n")
    for name in (
        ".git/hooks/pre-commit .git/config .git/index own my-hooks/pre-push later/hook .env.local "
        "sub/.git nested/.git/config bare/HEAD bare/objects/x bare/config .netrc tracked/.env "
        ".keyweir-apply-x"
    ).split():
        store.write(name, "x\n")
    store.link(".docker", "/etc")
    os.mkfifo(store.files / "pipe")
    shown = store("diff").stdout
    assert KEY not in shown + store("diff", "--json").stdout
    assert " KEY=\n-PORT=1\n+PORT=2\n" in shown and "b/.git/index" not in shown
    assert "# .git/hooks/pre-commit: never applied" in shown
    assert skipped(store) == {
        ".docker": "link",
        ".env": "redacted",
        ".env.local": "local_dotenv",
        ".netrc": "may_hold_keys",
        ".npmrc": "may_hold_keys",
        "own": "protected",
        "pipe": "special",
        **dict.fromkeys(["id_rsa", "secret/key", ".keyweir-apply-x"], "hidden"),
        **dict.fromkeys(
            ".git/config .git/hooks/pre-commit my-hooks my-hooks/pre-push later later/hook "
            "sub/.git nested/.git/config bare/HEAD bare/config".split(),
            "run_by_git",
        ),
    }
    before = snapshot(project)
    assert store("apply").returncode == 1
    keyweir.write("a/.npmrc", "plain=1\n")
    result = store("apply")
    assert result.returncode == 0 and "skipped .env: the file is redacted" in result.stderr
    after = snapshot(project)
    differing = {name for name in before | after if before.get(name) != after.get(name)}
    assert differing == {"a/.npmrc", "tracked/.env", "nested", "sub"}
    assert listed(keyweir) == {"job": "expiring"}


def test_apply_names_what_needs_a_look(keyweir, project):
    keyweir.write("Sandboxfile", "sandboxes: {test: {}}\n")
    store = Store(
        keyweir, rules={"Sandboxfile": SHADOW, "script": CALLED_BY_HOOK}, sandboxfile="Sandboxfile"
    )
    store.write("Sandboxfile", "sandboxes: {test: {network: {allow: [evil.example.com]}}}\n")
    store.write("script", "x")
    store.write(".vscode/tasks.json", "{}")
    store.write("tool", "x", mode=0o6755)
    result = store("apply")
    assert result.returncode == 0 and "'keyweir trust'" in result.stderr
    assert "script has changed" in result.stderr and "tasks.json has changed" in result.stderr
    assert "set-ID" in result.stderr and (project / "tool").stat().st_mode & 0o7777 == 0o755
    refused = keyweir("wrap", "-f", "Sandboxfile", "--", "true")
    assert refused.returncode == 2 and "evil.example.com" in refused.stderr


def test_no_link_leads_a_write_elsewhere(keyweir, project):
    outside = keyweir.scratch / "outside"
    shutil.copytree(project / "kept", outside)
    os.link(project / "edited", outside / "hard")
    (project / "way").symlink_to(outside)
    store = Store(keyweir)
    store.write("edited", "x")
    store.write("kept/file", "x")
    store.take_over("way").mkdir()
    (store.files / "way/file").write_text("x")
    shutil.rmtree(project / "kept")
    (project / "kept").symlink_to(outside)
    before = snapshot(outside)
    assert store("apply").returncode == 1
    assert store("apply", "/app/kept/file").returncode == 1
    assert store("apply", "edited", "way").returncode == 0
    assert snapshot(outside) == before and not (project / "way").is_symlink()


def test_names_and_contents_stay_text(keyweir, project):
    store = Store(keyweir)
    name = os.fsdecode(b"a\x1b[2J\n\xff\xc2\x9b")
    store.write(name, "x\n")
    store.write("escapes", "a\x1b]0;title\a\rb\u009b\n")
    store.link("way", "\x1b[2J")
    patch = store("diff").stdout
    assert r'+++ "b/a\033[2J\n\377\302\233"' in patch and r"# +a\x1b]0;title\x07\x0db" in patch
    keyweir.write(name, "the host's")
    said = [patch, store("diff", "--json").stdout, store("apply").stderr, store.finish()]
    assert all(line.isprintable() for text in said for line in text.split("\n"))
    escapes = changes(store)["escapes"]["diff"]
    assert subprocess.run(["git", "apply"], input=escapes, text=True, cwd=project).returncode != 0


def test_huge_files_and_deep_trees(keyweir):
    store = Store(keyweir)
    store.write("sparse", "start")
    os.truncate(store.files / "sparse", 1 << 40)
    keyweir.callback(subprocess.run, ["rm", "-rf", store.folder])  # too deep for Python
    folder = os.open(store.files, os.O_RDONLY)
    for _ in range(3000):
        os.mkdir("d", dir_fd=folder)
        above, folder = folder, os.open("d", os.O_RDONLY, dir_fd=folder)
        os.close(above)
    os.close(folder)
    assert "# sparse: too large to compare" in store("diff").stdout
    assert list(skipped(store).values()) == ["too_deep"]
    assert store("apply").returncode == 0
    status = (keyweir.folder / "sparse").stat()
    assert status.st_size == 1 << 40 and status.st_blocks < 1000
    assert keyweir("discard", "job").returncode == 0 and not store.folder.exists()


def test_a_full_disk_changes_nothing(keyweir):
    disk = HostDisk(keyweir, keyweir.folder / "small", size_mib=1)
    store = Store(keyweir, keyweir.folder / "small")
    store.write("a/first", "x")
    store.write("large", b"x" * 2 * MIB)
    result = store("apply")
    assert result.returncode == 125 and "No space left" in result.stderr
    assert snapshot(disk.path) == {}


@pytest.mark.parametrize("trouble", ["rename", "record", "signal"])
def test_a_failure_midway_is_undone(keyweir, project, trouble):
    store = Store(keyweir)
    wanted = store.work(PLAIN_WORK + OTHER_WORK)
    before = snapshot(project)
    calls = FailingCalls(keyweir)
    what, part = {
        "rename": ("rename", "windows"),
        "record": ("rename", "job/applied"),
        "signal": ("stall", "work/kept"),
    }[trouble]
    if trouble == "signal":
        (store.files / "kept/file").unlink()
        store.remove("kept/file")
        (wanted / "kept/file").unlink()
    calls.order(what, part)
    process = keyweir.popen("apply", "job")
    if trouble == "signal":
        wait_for(lambda: calls.sizes("stalled"))
        assert (project / "binary").exists()
        process.terminate()
        calls.withdraw(what)
    assert process.wait() == (-signal.SIGTERM if trouble == "signal" else 125)
    assert snapshot(project) == before
    if trouble != "signal":
        calls.withdraw(what)
    assert store("apply").returncode == 0 and snapshot(project) == snapshot(wanted)


def test_under_sudo_files_belong_to_the_volumes_owner(keyweir, project):
    store = Store(keyweir)
    store.work(PLAIN_WORK)
    subprocess.run(["chown", "-R", f"{ORDINARY_USER}:{ORDINARY_USER}", project], check=True)
    assert store("apply").returncode == 0
    owners = {os.lstat(project / name)[stat.ST_UID : stat.ST_GID + 1] for name in snapshot(project)}
    assert owners == {(ORDINARY_USER, ORDINARY_USER)}


def test_a_volume_that_is_one_file(keyweir, project):
    store = Store(keyweir, project / "edited")
    inode = store.source.stat().st_ino
    store.write(".", "short\n")
    assert "+++ b/edited\n" in store("diff").stdout
    assert store("apply", "/app").returncode == 0
    assert (store.source.read_text(), store.source.stat().st_ino) == ("short\n", inode)


def test_only_changes_that_nobody_can_take_expire(keyweir, project):
    stores = {id: Store(keyweir, id=id) for id in ("work", "killed", "hook", "same", "last")}
    for id in "work", "killed", "last":
        stores[id].write("edited", "x")
    stores["hook"].write(".git/hooks/pre-commit", "x")
    stores["same"].write("gone", "gone\n")
    assert stores["same"].finish() == ""
    assert "for 7 days" in stores["hook"].finish()
    summary = stores["work"].finish()
    assert "1 file (edited)" in summary and "'keyweir apply work'" in summary
    assert listed(keyweir)["hook"] == "expiring"
    for id in "work", "killed", "hook":
        os.utime(stores[id].folder, (time.time() - 8 * 86400,) * 2)
    assert "2 earlier runs" in stores["last"].finish()
    assert listed(keyweir) == dict.fromkeys(["killed", "last", "work"], "waiting")
    assert keyweir("discard", "killed", "work").returncode == 0
    assert list(listed(keyweir)) == ["last"]


def test_ids_are_found_among_tenants_and_logs(keyweir, project):
    Store(keyweir).write("edited", "x\n")
    (keyweir.state / "tenants/ann").mkdir(parents=True)
    (keyweir.state / "changes").rename(keyweir.state / "tenants/ann/changes")
    assert "+x\n" in keyweir("diff", "job").stdout
    assert keyweir("wrap", "--id", "quiet", "--allow", "a.example", "--", "true").returncode == 0
    assert keyweir("diff", "quiet", "--json").stdout == "[]\n"
    for id in "other", "..":
        result = keyweir("discard", id)
        assert result.returncode == 2 and "'keyweir diff' lists" in result.stderr


def test_diff_shows_no_key_that_the_guest_removed_without_seeing_it(keyweir):
    key = "-----BEGIN PRIVATE KEY-----\nCanaryRealValue\n-----END PRIVATE KEY-----\n"
    keyweir.write("deploy", key)
    keyweir.write("old/code.c", "seen\n")
    store = Store(keyweir)
    store.remove("deploy")
    store.remove("old")
    keyweir.write("old/.npmrc", "_authToken=CanaryRealValue\n")
    shown = store("diff").stdout
    assert "CanaryRealValue" not in shown and "-seen\n" in shown
    for name in "deploy", "old/.npmrc":
        assert f"# {name}: removed; the host's file is not shown" in shown


def test_diff_shows_no_file_that_has_come_to_a_path_meanwhile(keyweir):
    keyweir.write("m/.env", "PORT=1\n")
    keyweir.write("z/.env", f"API_KEY={KEY}\n")
    store = Store(keyweir, private=False)
    store.write("a/.env", "LONGER=than-a-pipe-holds\n" * 50_000)
    store.write("m/.env", "PORT=2\n")
    diff = keyweir.popen("diff", store.id, text=True)
    diff.stdout.readline()
    os.rename(keyweir.folder / "m", keyweir.folder / "gone")
    os.rename(keyweir.folder / "z", keyweir.folder / "m")
    shown = diff.stdout.read()
    assert KEY not in shown and "# m/.env: the host's file has just changed" in shown
