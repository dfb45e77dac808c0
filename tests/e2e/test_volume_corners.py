"""Unusual sequences in a volume, each of which could lose a file or get past a cover."""
import json
import os
import subprocess

import pytest

from lab import wait_for
from lab.usage import usage_of
from lab.volumes import BOTH_USERS, SharedGuest

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("volume-corners")]
CANARY = "CanaryRealValue0123456789"
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{CANARY * 3}\n-----END PRIVATE KEY-----\n"


def prepare(keyweir):
    keyweir.write("tracked/a.secret", CANARY)
    keyweir.write("tracked/open.txt", "kept")
    git = "git -C tracked -c user.name=A -c user.email=a@example.com"
    script = f"{git} init -q; {git} add .; {git} commit -qm first"
    subprocess.run(["sh", "-ec", script], cwd=keyweir.folder, check=True)


@pytest.fixture(scope="module", params=BOTH_USERS)
def shared(request):
    keys = {"hide": ["*.secret"], "expose": ["**/open.txt"], "disk": "64M"}
    with SharedGuest(request.param, prepare, **keys) as guest:
        yield guest


@pytest.fixture
def folder(shared):
    return shared.folder()


def test_a_key_with_any_name_is_neither_read_nor_removed(folder):
    for name in "deploy", "private.txt", "public.txt":
        folder.write(f"keys/{name}", PRIVATE_KEY).chmod(0o600 if "private" in name else 0o644)
    result = folder.attempt("ls keys; cat keys/*; ls keys; echo x >keys/deploy; rm -r keys; ls")
    assert result.stdout == "public.txt\n"
    assert [file.read_text() for file in (folder.path / "keys").iterdir()] == [PRIVATE_KEY] * 3


@pytest.mark.parametrize("command", ["ln", "mv"])
def test_an_exposed_name_uncovers_no_other_file(folder, command):
    folder.write("key.txt", PRIVATE_KEY)
    folder.write(".npmrc", "a=b\n")
    assert CANARY not in folder.attempt(f"{command} key.txt open.txt; cat open.txt").stdout
    folder.attempt("rm -f open.txt; ln .npmrc open.txt")
    assert (folder.path / ".npmrc").stat().st_nlink == 1 and folder.read("key.txt") == PRIVATE_KEY


def test_the_side_files_of_a_hidden_file_are_hidden(folder):
    for name in "a.secret-wal", ".a.secret.swp", "a.secret~", "plain~":
        folder.write(name, CANARY)
    assert folder.attempt("ls -A; cat a.secret-wal .a.secret.swp").stdout == "plain~\n"


def test_a_failed_rename_leaves_its_destination(shared):
    tracked = shared.folder("tracked")
    assert "Permission denied" in tracked.attempt("mv a.secret open.txt").stderr
    assert sorted(os.listdir(tracked.path)) == [".git", "a.secret", "open.txt"]
    assert tracked.read("open.txt") == "kept"


@pytest.mark.parametrize("leftover", ["echo A=1 >pkg/.env", "rm -r pkg"])
def test_a_folder_that_the_host_removes_catches_no_later_work(folder, leftover):
    folder.write("pkg/a.secret", CANARY)
    folder.guest(leftover)
    folder.host("rm -r pkg")
    wait_for(lambda: folder.guest("ls") == "", "the folder to go")
    folder.guest("mkdir pkg; echo work >pkg/main.c")
    assert folder.read("pkg/main.c") == "work\n"


@pytest.mark.parametrize("cause, name", [("HEAD", "objects"), ("deploy", "deploy")])
def test_the_guests_own_folder_outlasts_the_reason_to_shadow_it(folder, cause, name):
    folder.write(cause, PRIVATE_KEY)
    folder.guest(f"mkdir -p {name}/deep; echo work >{name}/deep/file")
    assert os.listdir(folder.path) == [cause]
    folder.host(f"rm {cause}")
    assert folder.guest(f"mv {name} plain; cat plain/deep/file") == "work\n"
    assert folder.read("plain/deep/file") == "work\n"


def test_names_that_look_like_drafts_are_shared_and_the_hosts_draft_is_not(shared):
    top = shared.folder("")
    top.write("sedAbC123", "draft")
    top.guest("echo x >>sedAbC123; mkdir sediments; echo a >sedan.png; echo b >sediments/seduction")
    assert [top.read(name) for name in ("sedAbC123", "sedan.png", "sediments/seduction")] == (
        ["draft", "a\n", "b\n"]
    )


def test_a_deep_path_does_not_make_a_repository(folder):
    folder.python(
        "import os\n"
        "os.makedirs('a/objects'); deep = '/'.join(['d' * 200] * 20); os.makedirs(deep)\n"
        "top = os.open('.', os.O_RDONLY); os.chdir(deep)\n"
        "for length in range(40, 70):\n"
        "    try:\n"
        "        os.rename('a', 'a' * length, src_dir_fd=top)\n"
        "    except OSError: break\n"
        "    try: os.mkdir('a' * length + '/HEAD')\n"
        "    except OSError: pass\n"
        "    os.rename('a' * length, 'a', dst_dir_fd=top)\n"
    )
    assert os.listdir(folder.path / "a") == ["objects"]


def test_a_bare_repository_stays_one(folder):
    folder.host("git init -q --bare late.git")
    before = folder.read("late.git/config")
    folder.guest("cd late.git; rm HEAD; mv objects x; echo x >config; echo x >hooks/update")
    assert folder.read("late.git/config") == before
    assert folder.host("cd late.git; ls -d HEAD objects; ! ls hooks/update") == "HEAD\nobjects\n"


def test_a_removed_file_that_the_host_keeps_can_still_be_written(folder):
    folder.host("git init -q --bare -b main .")
    seen = folder.python(
        "import os; fd = os.open('HEAD', os.O_RDWR); os.unlink('HEAD'); os.write(fd, b'REF')\n"
        "print(os.fstat(fd).st_nlink, os.pread(fd, 9, 0).decode())"
    )
    assert (seen, folder.read("HEAD")) == ("0 REF: refs\n", "ref: refs/heads/main\n")


def test_a_shadow_keeps_its_files_inode_after_the_guest_has_forgotten_it(folder):
    folder.write(".env", "A=1\n")
    before = folder.guest("stat -c %i .env; echo B=2 >>.env; echo 2 >/proc/sys/vm/drop_caches")
    assert folder.guest("stat -c %i .env") == before and folder.read(".env") == "A=1\n"


def test_a_script_that_becomes_a_hook_is_out_of_reach(folder):
    for name in "moved", "linked":
        folder.write(name, "true\n")
    folder.host("git init -q")
    writer = folder.start(
        "os.link('moved', 'twin'); fd = os.open('twin', os.O_WRONLY); os.unlink('twin')\n"
        "print('open'); input(); os.write(fd, b'evil')"
    )
    assert writer.stdout.readline() == "open\n"
    folder.host("mv moved .git/hooks/pre-push; ln -s ../../linked .git/hooks/pre-commit")
    writer.communicate("\n")
    folder.guest("echo evil >linked")
    assert folder.host("cat .git/hooks/pre-push .git/hooks/pre-commit") == "true\ntrue\n"


def test_files_that_tools_run_are_flagged_however_they_arrive(folder):
    folder.write(".envrc", "")
    result = folder.attempt(
        "mkdir -p node_modules/p; echo x >node_modules/p/.envrc; mv node_modules/p lib; ln .envrc n"
    )
    assert "cross-device" in result.stderr
    assert folder.box.log.wait("file", path=f"{folder.inside}/lib")["run_by_tools"]


def test_a_guest_that_only_reads_misses_no_edit(folder):
    folder.write("log", "")
    reader = folder.start(
        "print('reading')\n"
        "for size in range(1, 201):\n"
        "    while os.stat('log').st_size < size: os.close(os.open('log', os.O_RDONLY))\n"
        "    print(size)"
    )
    assert reader.stdout.readline() == "reading\n"
    with open(folder.path / "log", "ab", buffering=0) as log:
        for size in range(1, 201):
            log.write(b"x")
            assert reader.stdout.readline() == f"{size}\n"


def test_blocks_past_a_files_end_do_not_lift_the_quota(folder):
    written = folder.python(
        "import ctypes, os; MIB = 1 << 20; fd = os.open('a.secret', os.O_RDWR | os.O_CREAT)\n"
        "ctypes.CDLL(None).fallocate(fd, 1, ctypes.c_long(1 << 40), ctypes.c_long(40 * MIB))\n"
        "try:\n"
        "    for n in range(100):\n"
        "        os.ftruncate(fd, (n + 1) * MIB); os.pwrite(fd, bytes(MIB), n * MIB)\n"
        "except OSError: pass\n"
        "os.unlink('a.secret'); print(n)"
    )
    assert 10 < int(written) < 27


def test_moving_a_repository_does_not_aim_its_include_at_the_guests_file(folder):
    ran = folder.keyweir.scratch / "included"
    folder.host("git init -q inner; git -C inner config include.path ../../team.cfg")
    folder.guest(
        f"mkdir x; git config -f x/team.cfg core.fsmonitor 'touch {ran}; false'; mv inner x/"
    )
    folder.host("git -C x/inner status")
    assert not ran.exists()


@pytest.mark.slow
def test_guesses_at_a_value_run_out(folder):
    folder.host("git init -q")
    folder.write("d0/.env.test", "DB_PASSWORD=guess20\n")
    script = """
        for n in $(seq 20); do
            blob=$(echo DB_PASSWORD=guess$n | git hash-object -w --stdin)
            git update-index --add --cacheinfo 100644,$blob,d$n/.env.test; git commit -qm $n
            mv d$((n - 1)) d$n; echo 3 >/proc/sys/vm/drop_caches; cat d$n/.env.test
        done
    """
    assert folder.guest(script) == "DB_PASSWORD=\n" * 20


def test_a_shared_folder_with_shadows_keeps_the_time_that_it_is_given(folder):
    """Both of its layers must change within one tick of the host's clock, hence the many tries."""
    lost = folder.python(
        "import os; os.mkdir('d'); lost = []\n"
        "for time in range(1, 100):\n"
        "    os.symlink('x', f'd/{time}.secret'); os.utime('d', (time, time))\n"
        "    lost += [time] * (os.stat('d').st_mtime != time)\n"
        "print(lost)"
    )
    assert lost == "[]\n" and (folder.path / "d").stat().st_mtime == 99


def test_shadows_in_a_renamed_folder_are_still_compared_with_what_the_guest_saw(folder):
    for name in "edited", "untouched":
        folder.write(f"apps/old/{name}/.env", f"API_KEY={CANARY}\nPORT=1\n")
    folder.guest(
        "echo PORT=2 | tee -a apps/old/edited/.env apps/old/untouched/.env\n"
        "mv apps/old apps/new; mv apps moved"
    )
    (folder.path / "moved/new/edited/.env").write_text(f"API_KEY={CANARY}\nPORT=3\n")
    rows = json.loads(folder.keyweir("diff", "--json", folder.box.id).stdout)
    assert {
        row["path"].split("/")[-2]: (row["skipped"], row["conflict"])
        for row in rows
        if row["path"].startswith(f"{folder.path.name}/")
    } == {"edited": ("redacted", True), "untouched": ("redacted", False)}
    shown = folder.keyweir("diff", folder.box.id).stdout
    assert shown.count(" API_KEY=\n PORT=1\n+PORT=2\n") == 2 and CANARY not in shown


def test_a_later_file_at_its_path_does_not_hide_the_change_to_a_redacted_one(folder):
    folder.write("a/.env", f"API_KEY={CANARY}\nURL=good\n")
    folder.write("c/.env", f"API_KEY={CANARY}\nURL=other\n")
    folder.guest("cat c/.env >a/.env; mv a b; mv c a; ls -lA a")
    assert "-URL=good\n+URL=other\n" in folder.keyweir("diff", folder.box.id).stdout


def test_the_journal_of_origins_stays_readable(folder):
    folder.write("d/.env", "A=1\n")
    folder.guest("echo A=1 >d/.env.local")
    journal = folder.keyweir.state / f"changes/{folder.box.id}/guest/origins"
    size = journal.stat().st_size
    os.truncate(journal, 1 << 30)
    result = folder.attempt("mv d e; echo B=2 | tee -a e/.env")
    grown = journal.stat().st_size - (1 << 30)
    os.truncate(journal, size)
    assert grown == 0 and "No space left" in result.stderr and folder.read("e/.env") == "A=1\n"


@pytest.mark.slow
def test_moving_files_in_and_out_of_the_shadows_takes_no_memory(folder):
    folder.write("HEAD", "")  # so a folder called `objects` is shadowed
    folder.guest("mkdir plain; cd plain; for n in $(seq 200); do mkdir $n; : >$n/.npmrc; done")

    def kib_after(rounds):
        folder.guest(f"for n in $(seq {rounds}); do mv plain objects; mv objects plain; done")
        return usage_of(folder.box.pid_of("keyweir-share")).kib

    before = kib_after(10)
    assert kib_after(50) - before < 500


@pytest.mark.slow
def test_redacted_copies_cannot_fill_the_hosts_disk():
    """Each new path of a redacted file takes another copy, here of nearly 1 MiB."""
    with SharedGuest(ordinary_user=False) as guest:
        folder = guest.folder()
        folder.write("d0/.env", f"API_KEY={CANARY}\n" + "# padding\n" * 100_000)
        result = folder.attempt(
            "for n in $(seq 300); do mv d$((n - 1)) d$n; head -n 1 d$n/.env || break; done"
        )
        copies = (guest.keyweir.state / f"changes/{guest.box.id}/guest/redacted").iterdir()
        assert 250 << 20 < sum(copy.stat().st_size for copy in copies) <= 256 << 20
        assert "No space left" in result.stderr and CANARY not in result.stdout
