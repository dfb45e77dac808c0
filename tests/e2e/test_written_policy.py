"""A Sandboxfile that a sandbox could have written takes effect only once the user has seen it."""
import subprocess
import time

import pytest

from lab import sandboxfile
from lab.guest import guest_root
from lab.shadows import Store
from lab.terminal import Terminal
from lab.volumes import SharedGuest

GIT = "git -c user.name=A -c user.email=a@example.com"
NARROW = sandboxfile(allow=["a.example"])
WIDE = sandboxfile(allow=["a.example", "b.example"])
BEFORE = {
    "allow": ["a.example", "c.example"],
    "secrets": [{"name": "A", "hosts": ["a.example"], "from": "file:../scratch/key"}],
    "volumes": [".:/app", "data:/app/data:ro", "copy:/copy:private", "tmpfs:/app/built"],
    "hide": ["notes", "*.pem"],
    "expose": ["./samples"],
    "ports": ["8080:80"],
    "env": {"CI": "1"},
    "timeout": "1h",
}


def wrap(keyweir, script="true", file="Sandboxfile"):
    return keyweir("wrap", "-f", file, "--", "sh", "-ec", script)


def refusal(result):
    """What the user was shown in place of a start, or None."""
    assert result.returncode == 0 or "keyweir trust" in result.stderr, result.stderr
    return result.stderr if result.returncode else None


def commit(keyweir, text):
    keyweir.write("Sandboxfile", text)
    script = f"git init -qb main; git add Sandboxfile; {GIT} commit -qm first"
    subprocess.run(["sh", "-ec", script], cwd=keyweir.folder, env=keyweir.env, check=True)


def test_git_replaces_a_tracked_file_under_wrap_and_the_user_sees_the_difference(keyweir):
    commit(keyweir, NARROW)
    wide = keyweir.write(keyweir.scratch / "wide", WIDE)
    script = f"""
        git checkout -qb wider; cp {wide} Sandboxfile; {GIT} stash -q; {GIT} stash pop -q
        {GIT} commit -qam wider; git checkout -q main; git merge -q wider
        test -z "$(git status --porcelain)"
    """
    assert not refusal(wrap(keyweir, script))
    assert (keyweir.folder / "Sandboxfile").read_text() == WIDE
    for result in wrap(keyweir, "touch ran"), keyweir("wrap", "--", "touch", "ran"):
        assert "test: reach b.example" in refusal(result) and "a.example" not in result.stderr
    assert not (keyweir.folder / "ran").exists()
    assert "test: reach b.example" in keyweir("trust").stdout
    assert not refusal(wrap(keyweir))


def test_only_a_change_that_allows_more_asks(keyweir):
    for name in "data/a", "copy/a", "../scratch/key", "../scratch/other":
        keyweir.write(name, "real-value-0123")
    commit(keyweir, sandboxfile(**BEFORE))
    root, data, copy, tmpfs = BEFORE["volumes"]
    other = {**BEFORE["secrets"][0], "from": "file:../scratch/other"}
    no_more = [
        {"cpus": 2, "command": "make", "image": "alpine", "timeout": "1m"},
        {"allow": ["a.example"], "ports": [], "expose": ["./samples/a"]},
        {"hide": ["*.pem", "note*", "more"]},
        {"volumes": [".:/app:private", data, "copy:/copy:ro", tmpfs, "tmpfs:/t"]},
    ]
    more = [
        ({"mode": "observe"}, "every public host"),
        ({"secrets": [other]}, "take the secret A from"),
        ({"secrets": []}, "scratch/key, which held the secret A"),
        ({"volumes": [root, copy, tmpfs]}, f"read and change {keyweir.folder}/data"),
        ({"volumes": [root, data, "copy:/copy", tmpfs]}, f"read and change {keyweir.folder}/copy"),
        ({"volumes": [root, data, copy]}, "in place of a tmpfs"),
        ({"volumes": [*BEFORE["volumes"], "~:/h:ro"]}, f"read {keyweir.home}"),
        ({"hide": ["*.pem"]}, "notes, which was under 'hide'"),
        ({"hide": ["notes"]}, "what matches /**/*.pem"),
        ({"expose": ["*.key"]}, "lift the cover from what matches"),
        ({"expose": ["./samples/../.env"]}, "lift the cover from"),
        ({"expose": ["$B"]}, "the real value of $B"),
        ({"ports": ["8081:80"]}, "127.0.0.1:8081"),
        ({"env": {"CI": "1", "BASH_ENV": "x"}}, "set BASH_ENV=x"),
        ({"image": "registry.example/a"}, "image from registry.example"),
        ({"setup": ["make install"]}, "run in its setup: make install"),
        ({"timeout": None}, "beyond its 'timeout'"),
    ]
    assert not refusal(wrap(keyweir))
    for edit, words in more:
        keyweir.write("Sandboxfile", sandboxfile(**{**BEFORE, **edit}))
        assert words in (refusal(wrap(keyweir)) or ""), edit
    for edit in no_more:
        keyweir.write("Sandboxfile", sandboxfile(**BEFORE))
        assert keyweir("trust").returncode == 0 and not refusal(wrap(keyweir))
        keyweir.write("Sandboxfile", sandboxfile(**{**BEFORE, **edit}))
        assert not refusal(wrap(keyweir)), edit
    keyweir.write("Sandboxfile", sandboxfile(**BEFORE))
    assert refusal(wrap(keyweir)), "the narrower file is now the one to compare with"


@pytest.mark.parametrize(
    "script",
    [
        "rm Sandboxfile; echo 'sandboxes: {test: {}}' >Sandboxfile.yml",
        "echo 'sandboxes: {other: {}}' >Sandboxfile",
    ],
)
def test_another_name_drops_no_hide(keyweir, script):
    commit(keyweir, sandboxfile(hide=["notes"]))
    assert not refusal(wrap(keyweir, script))
    assert refusal(keyweir("wrap", "--", "true"))


def test_a_reload_waits_for_trust(lab, keyweir):
    origin = lab.origin()
    commit(keyweir, sandboxfile())
    box = keyweir.start()
    box.sh("cat >Sandboxfile", input=sandboxfile(allow=[origin.name]), check=True)
    assert f"reach {origin.name}" in refusal(keyweir("reload", box.id))
    assert box.sh(f"curl {origin.url}").returncode == 6 and not origin.connections
    assert keyweir("trust").returncode == 0 and not refusal(keyweir("reload", box.id))
    assert box.request(origin.url).status == 200


def test_a_read_only_file_asks_only_if_it_was_replaced_while_the_command_ran(keyweir):
    box = keyweir.start()
    keyweir.write("Sandboxfile", NARROW)
    assert not refusal(keyweir("reload", box.id))
    keyweir.write("draft", WIDE).replace(keyweir.folder / "Sandboxfile")
    assert refusal(keyweir("reload", box.id)), "the new file had no cover for a moment"
    box.stop()
    assert refusal(wrap(keyweir))
    with Terminal(keyweir, ["wrap", "--", "true"]) as terminal:
        terminal.expect(r"reach b.example[\s\S]*\[y/N\]")
        terminal.type("y\n")
        assert terminal.wait() == 0
    keyweir.write("draft", sandboxfile(allow=["*"])).replace(keyweir.folder / "Sandboxfile")
    assert not refusal(wrap(keyweir))


def test_a_file_that_a_wrapped_command_made_asks_and_a_later_one_does_not(keyweir):
    keyweir.write("Sandboxfile", NARROW)
    keyweir.write("older.yaml", WIDE)
    assert not refusal(wrap(keyweir, "cp older.yaml made.yaml; ln -s older.yaml link.yaml"))
    assert refusal(wrap(keyweir, file="made.yaml")) and refusal(wrap(keyweir, file="link.yaml"))
    keyweir.write("later.yaml", WIDE)
    assert not refusal(wrap(keyweir, file="later.yaml"))
    assert not refusal(wrap(keyweir, file="older.yaml"))


def test_a_supervisor_that_was_killed_is_not_forgotten(keyweir):
    commit(keyweir, sandboxfile())
    command = ["sh", "-c", f"echo '{WIDE}' >Sandboxfile; echo done; exec cat"]
    process = keyweir.popen("wrap", "--", *command)
    assert process.stdout.readline() == b"done\n"
    process.kill()
    process.wait()
    assert refusal(wrap(keyweir))
    keyweir.write("later.yaml", WIDE)
    assert not refusal(wrap(keyweir, file="later.yaml"))


def test_an_applied_file_is_compared_with_the_one_that_it_replaced(keyweir):
    keyweir.write("Sandboxfile", NARROW)
    keyweir.write("wider.yaml", NARROW)
    keyweir.write("narrower.yaml", WIDE)
    store = Store(keyweir)
    for name, text in ("wider.yaml", WIDE), ("narrower.yaml", NARROW), ("notes.txt", WIDE):
        store.write(name, text)
    assert keyweir("apply", store.id).returncode == 0
    said = refusal(wrap(keyweir, file="wider.yaml"))
    assert "b.example" in said and "a.example" not in said
    assert refusal(wrap(keyweir, file="notes.txt"))
    keyweir.write("Sandboxfile", WIDE)
    assert not refusal(wrap(keyweir)), "that file was not applied"
    assert not refusal(wrap(keyweir, file="narrower.yaml"))


def test_a_start_before_the_sandboxs_text_arrives_does_not_clear_it(keyweir):
    keyweir.write("Sandboxfile", NARROW)
    store = Store(keyweir)
    store.write("Sandboxfile", "# edited\n" + NARROW)
    assert keyweir("apply", store.id).returncode == 0
    keyweir.write("Sandboxfile", NARROW)  # as after `fetch`, which leaves the file to a merge
    assert not refusal(wrap(keyweir))
    keyweir.write("Sandboxfile", WIDE)
    assert refusal(wrap(keyweir))


@pytest.mark.vm
def test_a_guests_own_file_asks_nothing_and_another_in_its_volume_does(keyweir):
    keys = {"image": str(guest_root()), "volumes": [".:/app"]}
    outside = keyweir.write(keyweir.scratch / "outside.yaml", WIDE)
    box = keyweir.detach(**keys)
    box.sh(f"echo '{WIDE}' >/app/made.yaml")
    keyweir.write("draft", sandboxfile(allow=["*"], **keys)).replace(keyweir.folder / "Sandboxfile")
    result = keyweir("reload", box.id)
    assert (result.returncode, result.stderr) == (0, "")
    box.stop()
    assert "reach b.example" in refusal(wrap(keyweir, file="made.yaml"))
    assert not refusal(wrap(keyweir, file=outside))


@pytest.fixture(scope="module")
def committed():
    """A guest has left a wider Sandboxfile on a branch and in the stash, and is still running."""
    with SharedGuest(False) as guest:
        top = guest.folder("")
        top.write("Sandboxfile", "# top\n" + top.read("Sandboxfile"))
        top.host("git init -q; git add .; git commit -qm first")
        widen = "echo '    expose: [./guests]' >>Sandboxfile"
        top.guest(
            f"git checkout -qb wider; {widen}; git commit -qam wider; git checkout -q main;"
            f"{widen}; git stash -q"
        )
        yield top


@pytest.mark.vm
@pytest.mark.xdist_group("committed-policy")
@pytest.mark.parametrize(
    "script",
    [
        "git checkout -q wider",
        "git merge -q wider",
        "git reset -q --hard wider",
        "git checkout wider -- .",
        "git stash apply -q",
        "sed -i 's/# top/# mine/' Sandboxfile; git commit -qam mine; git merge -q --no-edit wider",
        "git merge -q wider; echo '# mine' >>Sandboxfile",
        "git merge -q wider; rm .git/index",
    ],
)
def test_a_guests_commit_asks_once_the_host_checks_it_out(committed, script):
    first = committed.host("git rev-parse HEAD").strip()
    committed.host(script)
    said = refusal(committed.keyweir("reload", committed.box.id))
    committed.host(f"git checkout -qf -B main {first}")
    assert "lift the cover from" in said and "guests" in said


@pytest.mark.vm
def test_edits_beside_a_guests_commits_ask_nothing_but_one_on_top_of_a_merge_does(keyweir):
    def text(*allow):
        return sandboxfile(allow=list(allow), image=str(guest_root()), volumes=[".:/app"])

    def host(script):
        subprocess.run(["sh", "-ec", script], cwd=keyweir.folder, env=keyweir.env, check=True)

    def replace(content):
        time.sleep(0.02)  # file times are coarse
        keyweir.write("draft", content).replace(keyweir.folder / "Sandboxfile")

    commit(keyweir, text())
    box = keyweir.detach(image=str(guest_root()), volumes=[".:/app"])
    keyweir.write("Sandboxfile", text("a.example"))
    host(f"{GIT} commit -qam mine")
    assert not refusal(keyweir("reload", box.id))
    host("git checkout -qb wider")  # while the guest runs, this may as well be its own git
    replace(text("a.example", "b.example"))
    assert not refusal(keyweir("reload", box.id))
    replace(text("a.example"))
    assert not refusal(keyweir("reload", box.id))
    keyweir.write("Sandboxfile", text("a.example", "guest.example"))
    host(f"{GIT} commit -qam wider; git checkout -q main")
    box.stop()
    host("git merge -q wider")
    replace(text("a.example", "guest.example", "c.example"))
    assert "reach guest.example" in refusal(keyweir("run", "-f", "Sandboxfile", "--", "true"))
