"""A volume behaves as a disk that the host and the guest share."""
import contextlib
import fcntl
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import zlib

import pytest

from lab import wait_for
from lab.guest import python_root
from lab.nested import run_nested
from lab.volumes import BOTH_USERS, SharedGuest

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("volume-as-disk")]
WATCHER = """
import ctypes, struct
libc = ctypes.CDLL(None)
names = {2: 'modify', 0x40: 'from', 0x80: 'to', 0x100: 'create', 0x200: 'delete', 0x400: 'gone'}
events = os.fdopen(libc.inotify_init(), 'rb')
for path in b'.', b'watched':
    libc.inotify_add_watch(events.fileno(), path, sum(names))
print('watching')
while True:
    watch, mask, _, size = struct.unpack('iIII', events.read(16))
    name = events.read(size).rstrip(b'\\0').decode()
    if mask & 0xfff:
        print(names[mask & 0xfff], name or 'itself')
"""


@pytest.fixture(scope="module", params=BOTH_USERS)
def shared(request):
    with SharedGuest(request.param, hide=["*.secret"]) as guest:
        yield guest


@pytest.fixture
def folder(shared):
    return shared.folder()


def test_the_hosts_edits_wake_a_watcher_and_the_guests_come_once(folder):
    folder.write("watched", "one")
    watcher = folder.start(WATCHER)

    def expect(*events):
        assert [watcher.stdout.readline().strip() for _ in events] == list(events)

    expect("watching")
    folder.host("echo two >>watched")
    expect("modify watched", "modify itself")
    folder.host("echo x >a.secret; mkdir sub; : >draft")
    expect("create sub", "create draft")
    folder.guest("echo x >own; rm own")
    expect("create own", "modify own", "delete own")
    folder.host("mv draft watched")
    expect("from draft", "to watched", "gone itself")
    watcher.kill()


def test_what_the_guest_has_cached_follows_the_host(folder):
    look = "cat same grows missing sub/file 2>/dev/null || :; ls; stat -c %a grows; readlink link"
    folder.host("echo 1 >same; echo 1 >grows; mkdir sub; echo 1 >sub/file; ln -s a link")
    assert folder.guest(look).split() == "1 1 1 grows link same sub 644 a".split()
    folder.host(
        "cp -p same ref; echo 2 >same; touch -r ref same; rm ref; echo 2 >>grows; chmod 600 grows;"
        "echo 3 >missing; mv sub old; mkdir sub; echo 4 >sub/file; ln -sfn b link"
    )
    seen = folder.keyweir("exec", folder.box.id, "--", "sh", "-c", f"cd {folder.inside}; {look}")
    assert seen.stdout.split() == "2 1 2 3 4 grows link missing old same sub 600 b".split()


def test_more_changes_than_any_queue_holds_are_seen(folder):
    folder.write("old", "1")
    assert folder.guest("cat old; ! cat new 2>/dev/null") == "1"
    server = folder.box.pid_of("keyweir-share")
    with open("/proc/sys/fs/inotify/max_queued_events") as limit, contextlib.ExitStack() as stack:
        os.kill(server, signal.SIGSTOP)
        stack.callback(os.kill, server, signal.SIGCONT)
        for _ in range(int(limit.read()) // 2 + 1):
            os.mkdir(folder.path / "x")
            os.rmdir(folder.path / "x")
        folder.write("old", "2")
        folder.write("new", "3")
    wait_for(lambda: folder.attempt("cat old new").stdout == "23", "the guest to see both")


@pytest.mark.slow
def test_edits_are_seen_when_the_host_has_no_watch_left():
    with SharedGuest(ordinary_user=False) as guest:
        server = guest.box.pid_of("keyweir-share")
        # The limit belongs to the server's own user namespace.
        limit = "echo 0 >/proc/sys/user/max_inotify_watches"
        subprocess.run(["nsenter", "-U", "-t", str(server), "sh", "-c", limit], check=True)
        folder = guest.folder()
        folder.write("old", "1")
        look = "cat old new 2>/dev/null; ls"
        assert folder.attempt(look).stdout == "1old\n"
        folder.host("printf 2 >old; printf 3 >new")
        wait_for(lambda: folder.attempt(look).stdout == "23new\nold\n", "the guest to see both")
        assert "max_user_watches" in guest.box.stderr


def test_appends_from_both_sides_are_all_kept(folder):
    writer = folder.start(
        "log = os.open('log', os.O_WRONLY | os.O_APPEND | os.O_CREAT); print('open')\n"
        "for _ in range(300): os.write(log, b'guest\\n')"
    )
    assert writer.stdout.readline() == "open\n"
    count = 0
    with open(folder.path / "log", "ab", buffering=0) as log:
        while writer.poll() is None and count < 100_000:
            count += log.write(b"host\n") > 0
    assert writer.wait() == 0
    assert sorted(folder.read("log").split()) == ["guest"] * 300 + ["host"] * count


@pytest.mark.parametrize("call", ["lockf", "flock"])
def test_locks_hold_both_ways_and_a_wait_can_be_interrupted(folder, call):
    lock = getattr(fcntl, call)
    with open(folder.write("file", ""), "r+") as file:
        lock(file, fcntl.LOCK_EX)
        guest = folder.start(
            "import fcntl, signal; file = open('file', 'r+')\n"
            "signal.signal(signal.SIGALRM, signal.default_int_handler)\n"
            "signal.setitimer(signal.ITIMER_REAL, 0.1)\n"
            f"try: fcntl.{call}(file, fcntl.LOCK_SH)\n"
            "except KeyboardInterrupt: print('interrupted')\n"
            f"fcntl.{call}(file, fcntl.LOCK_EX); print('locked'); input()\n"
            "os.kill(os.getpid(), 9)"
        )
        assert guest.stdout.readline() == "interrupted\n"
        lock(file, fcntl.LOCK_UN)
        assert guest.stdout.readline() == "locked\n"
        with pytest.raises(BlockingIOError):
            lock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        guest.communicate("\n")
        lock(file, fcntl.LOCK_EX)


def test_a_guest_cannot_lock_the_hosts_copy_of_a_shadowed_file(shared):
    top = shared.folder("")
    guest = top.start(
        "import fcntl; file = open('Sandboxfile', 'r+'); fcntl.lockf(file, fcntl.LOCK_EX)\n"
        "print('locked'); input()"
    )
    assert guest.stdout.readline() == "locked\n"
    with open(top.path / "Sandboxfile", "r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    guest.communicate("\n")


def open_database(folder, journal):
    database = sqlite3.connect(folder.path / "db", timeout=60, isolation_level=None)
    database.executescript(
        f"pragma journal_mode = {journal}; pragma synchronous = off;"
        "create table counter(n); insert into counter values (0)"
    )
    folder.keyweir.own(folder.path)
    return database


def test_sqlite_loses_no_commit_of_either_side(folder):
    database = open_database(folder, "truncate")
    guest = folder.start(
        "import sqlite3; db = sqlite3.connect('db', timeout=60, isolation_level=None)\n"
        "db.executescript('pragma journal_mode = truncate; pragma synchronous = off')\n"
        "for _ in range(60): print(); db.execute('update counter set n = n + 1')"
    )
    for _ in range(60):
        assert guest.stdout.readline()
        database.execute("update counter set n = n + 1")
    assert guest.wait() == 0
    assert database.execute("select n from counter").fetchall() == [(120,)]


@pytest.mark.slow  # SQLite keeps trying for ten seconds
def test_a_write_ahead_log_serves_one_side_at_a_time(folder):
    update = (
        "import sqlite3; a, b = (sqlite3.connect('db', 0, isolation_level=None) for _ in 'ab')\n"
        "print('started'); a.execute('update counter set n = n + 1')\n"
        "print(*b.execute('select n from counter'))"
    )
    database = open_database(folder, "wal")
    refused = folder.start(update)
    assert refused.communicate()[0] == "started\n" and refused.returncode == 1
    database.execute("update counter set n = n + 1")
    database.close()
    assert folder.python(update) == "started\n(2,)\n"


def test_a_large_read_sees_a_mapping_and_the_files_end(folder):
    data = random.Random(1).randbytes((8 << 20) + 5)
    (folder.path / "large").write_bytes(data)
    folder.keyweir.own(folder.path)
    seen = folder.python(
        "import mmap, os, zlib; fd = os.open('large', os.O_RDWR)\n"
        "print(zlib.crc32(os.pread(fd, 9 << 20, 3)))\n"
        "mapping = mmap.mmap(fd, 0); mapping[:3] = b'new'; print(os.read(fd, 1 << 20)[:3])"
    )
    assert seen == f"{zlib.crc32(data[3:])}\nb'new'\n"


def test_hard_links_and_set_group_id_folders(folder):
    script = """
        echo one >a; ln a b; echo two >>b; cat a; stat -c %h a; test a -ef b
        mkdir team; chmod g+s team; mkdir team/sub; stat -c %A team/sub; ! chmod g+s a
    """
    assert folder.guest(script) == "one\ntwo\n2\ndrwxr-sr-x\n"
    assert folder.host("test a -ef b; stat -c %A team/sub a") == "drwxr-sr-x\n-rw-r--r--\n"


def test_shadows_count_against_the_disk(keyweir):
    script = (
        "cd /app; fill() { dd if=/dev/zero of=$1 bs=1M count=36 || echo $1 is full; };"
        "fill a; fill b; rm a b; fill /own; sync; fill c; rm c"
    )
    result = keyweir.run(script, volumes=[".:/app:private"], disk="64M")
    assert (result.returncode, result.stdout) == (0, "b is full\nc is full\n"), result.stderr
    assert "count against 'disk'" in result.stderr and keyweir.log.find(kind="limit_disk")


@pytest.mark.slow
def test_half_a_million_files_with_few_descriptors(keyweir):
    for number in range(500_000):
        folder = keyweir.folder / f"tree/folder-{number // 500}"
        if number % 500 == 0:
            folder.mkdir(parents=True)
        os.mknod(folder / f"source-file-{number}.js")
    keyweir.prefix = ["prlimit", "--nofile=1024"]
    box = keyweir.detach(volumes=[".:/app"], memory="2G")
    server = box.process("keyweir-share")
    assert server.rlimit(resource.RLIMIT_NOFILE) == (1024, 1024)
    assert box.sh("find /app/tree -type f -size 0 | wc -l") == "500000\n"
    assert len(os.listdir(f"/proc/{server.pid}/fd")) < 64


@pytest.mark.slow
@pytest.mark.timeout(3000)
def test_our_own_vmm_serves_volumes_alike_in_the_nested_machine(keyweir):
    # These fill the cache, which is read-only there.
    assert keyweir.run("true", image=str(python_root())).returncode == 0
    assert keyweir.run("true", disk="64M").returncode == 0
    files = " ".join(f"tests/e2e/test_volume_{name}.py" for name in ("as_disk", "covers", "git"))
    result = run_nested(
        f"XDG_CACHE_HOME={keyweir.env['XDG_CACHE_HOME']} {sys.executable} -B -m pytest -q "
        f"-p no:cacheprovider -m 'not slow' {files}"
    )
    assert result.returncode == 0 and " passed" in result.stdout, result.stdout
