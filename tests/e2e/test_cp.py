"""`keyweir cp` treats odd destinations and files as `cp -r` does, and fails where that would."""
import hashlib
import os
import shutil
import signal
import stat
import subprocess

import pytest

from lab import ORDINARY_USER, Keyweir, wait_for
from lab.host_disk import MIB, HostDisk
from lab.rogue_parser import COPY, DATA, ENTRY, FILE_END, FOLDER_END, RogueParser
from lab.rogue_parser import copy_step as step

pytestmark = [pytest.mark.vm, pytest.mark.xdist_group("test_cp")]


@pytest.fixture(scope="module")
def keyweir():
    with Keyweir(ordinary_user=True) as program:
        program.write("file", "new\n")
        program.write("single", "old\n")
        for name in "shared", "fixed":
            program.own(program.write(f"{name}/file", "old\n").parent)
        yield program


@pytest.fixture(scope="module")
def box(keyweir):
    box = keyweir.detach(volumes=["single:/single", "./shared:/shared", "./fixed:/fixed:ro"])
    box.sh("echo theirs >/file")
    return box


def cp(keyweir, source, destination):
    result = keyweir("cp", source, destination)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_device_or_pipe_is_written_to_and_stays(keyweir, box):
    cp(keyweir, "file", f"{box.id}:/dev/null")
    box.sh("test -c /dev/null; mkfifo /pipe; cat /pipe >/from-pipe &")
    cp(keyweir, "file", f"{box.id}:/pipe")
    wait_for(lambda: box.sh("test -p /pipe && cat /from-pipe") == "new\n")
    full = keyweir("cp", "file", f"{box.id}:/dev/full")
    assert full.returncode and "No space left" in full.stderr

    os.mkfifo(pipe := keyweir.folder / "pipe")
    with open(os.open(keyweir.own(pipe), os.O_RDONLY | os.O_NONBLOCK)) as reader:
        cp(keyweir, f"{box.id}:/file", "pipe")
        assert reader.read() == "theirs\n" and pipe.is_fifo()
    with open(keyweir.write("redirected", ""), "r+") as output:
        assert keyweir("cp", f"{box.id}:/file", "/dev/stdout", stdout=output).returncode == 0
        assert output.read() == "theirs\n"


def test_a_file_that_cannot_be_replaced_is_overwritten(keyweir, box):
    cp(keyweir, "file", f"{box.id}:/single")
    assert (keyweir.folder / "single").read_text() == "new\n"
    box.sh("echo old >/target; ln -s target /link")
    cp(keyweir, "file", f"{box.id}:/link")
    assert box.sh("test -L /link && cat /target") == "new\n"

    twin = keyweir.folder / "twin"
    twin.hardlink_to(keyweir.write("linked", "longer than the new one\n"))
    cp(keyweir, f"{box.id}:/file", "linked")
    assert twin.read_text() == "theirs\n"
    (keyweir.folder / "tree").mkdir()
    (keyweir.own(keyweir.folder / "tree") / "file").hardlink_to(twin)
    box.sh("mkdir /tree; echo chosen by the guest >/tree/file")
    cp(keyweir, f"{box.id}:/tree", ".")
    assert twin.read_text() == "theirs\n", "nothing outside the destination changes"
    (keyweir.folder / "tree/file").unlink()
    (keyweir.folder / "tree/file").hardlink_to(twin)
    (keyweir.folder / "tree").chmod(0o555)
    refused = keyweir("cp", f"{box.id}:/tree", ".")
    assert "Permission denied" in refused.stderr and twin.read_text() == "theirs\n"

    inner = keyweir.write("roots/file", "old\n")
    cp(keyweir, f"{box.id}:/file", "roots/file")
    assert inner.read_text() == "theirs\n"


def test_a_place_that_cannot_be_written_is_named_as_such(keyweir, box):
    protected = keyweir.write("closed/protected", "old\n")
    protected.chmod(0o444)
    (keyweir.folder / "closed/private").mkdir(0o700)
    for source, destination, says in [
        ("file", f"{box.id}:/fixed/new", "Read-only file system"),
        ("file", f"{box.id}:/fixed/file", "Read-only file system"),
        (f"{box.id}:/file", "closed/new", "Permission denied"),
        (f"{box.id}:/file", "closed/protected", "Permission denied"),
        (f"{box.id}:/file", "closed/private/inner/new", "Permission denied"),
    ]:
        result = keyweir("cp", source, destination)
        assert result.returncode and says in result.stderr, (destination, result.stderr)
    assert protected.read_text() == "old\n"


def test_holes_stay_holes(keyweir, box):
    with open(keyweir.write("sparse", ""), "r+b") as file:
        for offset in 3 * MIB + 5, 40 * MIB:
            file.seek(offset)
            file.write(b"data")
        file.truncate(64 * MIB)
    content = (keyweir.folder / "sparse").read_bytes()
    cp(keyweir, "sparse", f"{box.id}:/sparse")
    assert int(box.sh("du -k /sparse").split()[0]) < 100
    cp(keyweir, f"{box.id}:/sparse", "back")
    back = keyweir.folder / "back"
    assert back.read_bytes() == content and back.stat().st_blocks < 200
    assert keyweir("cp", f"{box.id}:/sparse", "-", input=b"").stdout == content
    digest = hashlib.sha256(content).hexdigest()
    assert [record["sha256"] for record in box.log.find("file", path="/sparse")] == [digest] * 3


def test_read_only_and_sticky_folders_keep_their_modes(keyweir, box):
    modes = {"read-only": 0o555, "sticky": 0o1777, "private": 0o500}
    for name, mode in modes.items():
        keyweir.write(f"modes/{name}/file", name).parent.chmod(mode)
    keyweir.own(keyweir.folder / "modes")
    cp(keyweir, "modes", f"{box.id}:/")
    assert box.sh("cd /modes; stat -c %a read-only sticky private") == "555\n1777\n500\n"
    cp(keyweir, f"{box.id}:/modes", "modes-back")
    for name, mode in modes.items():
        folder = keyweir.folder / "modes-back" / name
        assert stat.S_IMODE(folder.stat().st_mode) == mode and (folder / "file").read_text() == name


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_copy_leaves_the_old_file_and_nothing_else(keyweir, box, number):
    shared = keyweir.folder / "shared"
    inward = keyweir.popen("cp", "-", f"{box.id}:/shared/file")
    inward.stdin.write(bytes(2 * MIB))
    inward.send_signal(number)
    assert inward.wait() == -number
    wait_for(lambda: os.listdir(shared) == ["file"], "the end of the guest's draft")

    box.sh("truncate -s 500G /huge")
    outward = keyweir.popen("cp", f"{box.id}:/huge", "shared/file")
    descriptors = f"/proc/{outward.pid}/fd"

    def is_writing():
        links = subprocess.run(["ls", "-l", descriptors], capture_output=True, text=True).stdout
        return f"{shared}/" in links

    wait_for(is_writing, "the host's draft")
    outward.send_signal(number)
    assert outward.wait() == -number
    assert os.listdir(shared) == ["file"] and (shared / "file").read_text() == "old\n"


def test_a_full_or_failing_disk_fails_the_copy_and_keeps_the_old_file():
    with Keyweir() as keyweir:
        disk = HostDisk(keyweir, keyweir.folder / "out", size_mib=200, on_device=True)
        box = keyweir.detach()
        box.sh("mkdir /tree; head -c 2M /dev/zero >/tree/file")
        old = disk.path / "old"
        old.write_text("old\n")
        os.chown(old, ORDINARY_USER, ORDINARY_USER)
        cp(keyweir, f"{box.id}:/etc/hosts", "out/old")
        assert old.stat().st_uid == ORDINARY_USER, "under sudo it stays its owner's"
        before = old.read_text()

        disk.leave_room(MIB)
        result = keyweir("cp", f"{box.id}:/tree/file", "out/old")
        assert result.returncode and "No space left" in result.stderr
        assert old.read_text() == before
        disk.make_room()
        disk.break_device()
        for source in "/tree/file", "/tree":
            result = keyweir("cp", f"{box.id}:{source}", "out")
            assert result.returncode and "cannot write" in result.stderr, source


def test_r_is_accepted_and_a_failure_names_the_whole_path(keyweir, box):
    box.sh("mkdir -p /named/a /named/b; touch /named/a/x /named/b/y")
    assert keyweir("cp", "-r", f"{box.id}:/named", "copied").returncode == 0
    (keyweir.folder / "copied/b/y").chmod(0o444)
    for source, destination, path in [
        (f"{box.id}:/file", "/dev/full", "/dev/full"),
        ("file", f"{box.id}:/dev/full", "/dev/full"),
        (f"{box.id}:/named/b", "copied", "copied/b/y"),
    ]:
        assert f"cannot write {path}: " in keyweir("cp", source, destination).stderr


def test_an_unpacker_that_is_taken_over_reaches_nothing_outside_the_destination(keyweir, box):
    def file(name):
        return [step(ENTRY, stat.S_IFREG | 0o644, name), step(DATA, data="mine"), step(FILE_END)]

    def folder(name):
        return step(ENTRY, stat.S_IFDIR | 0o755, name)

    with RogueParser(keyweir) as rogue:
        cp(keyweir, f"{box.id}:/file", "honest")
        assert (keyweir.folder / "honest").read_text() == "theirs\n"
        assert rogue.what_worked(COPY) == set()

        def link(name, target):
            return step(ENTRY, stat.S_IFLNK, name, str(target))

        precious = rogue.outside / "precious"
        for steps, says in [
            (file(str(precious)), "a copy has plain names"),
            (file("../precious"), "a copy has plain names"),
            ([folder(".."), *file("precious")], "a copy has plain names"),
            ([link("way", rogue.outside), folder("way"), *file("precious")], "is in the way"),
            ([link("file", precious), *file("file"), b"short"], "is not a copy"),
            ([step(ENTRY, stat.S_IFCHR | 0o666, "device")], "neither a file nor a folder"),
            ([step(DATA, data="of no file")], "is not a copy"),
        ]:
            rogue.answer_with(COPY, folder(""), *steps, step(FOLDER_END))
            result = keyweir("cp", f"{box.id}:/file", rogue.outside / "destination")
            assert result.returncode and says in result.stderr, (steps, result.stderr)
            shutil.rmtree(rogue.outside / "destination")
            assert rogue.is_outside_untouched()
