"""Status 0 means that what a guest wrote has arrived, on a full, a broken or a slow disk too."""
import hashlib
import re
import subprocess
import sys

import pytest

from lab import REPOSITORY, wait_for
from lab.host_disk import MIB, HostDisk
from lab.nested import run_nested
from lab.terminal import Terminal

vm = pytest.mark.vm
KEPT = {"persist": True, "disk": "64M"}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """A volume with mapped_write in it."""
    folder = tmp_path_factory.mktemp("tools")
    source = REPOSITORY / "tests/lab/mapped_write.c"
    subprocess.run(["cc", "-o", folder / "mapped_write", source], check=True)
    return f"{folder}:/tools:ro"


def has_errors(disk_file):
    return subprocess.run(["e2fsck", "-fn", disk_file], capture_output=True).returncode != 0


@vm
@pytest.mark.timeout(300)
def test_writes_through_a_mapping_reach_a_volume(keyweir, tools):
    one = keyweir.write("one", "")
    volumes = [".:/app", "one:/one", tools]
    box = keyweir.detach("trap '' TERM; /tools/mapped_write /app/main 32768 stay", volumes=volumes)
    wait_for(lambda: "written" in box.output, timeout=60)
    assert box.popen(f"/tools/mapped_write /app/large {8 * MIB}").wait(timeout=60) == 0
    assert (keyweir.folder / "large").read_bytes() == b"x" * 8 * MIB
    box.sh("/tools/mapped_write /one 300000")
    assert one.read_bytes() == b"x" * 300000
    staying = box.popen("/tools/mapped_write /app/other 32768 stay")
    assert staying.stdout.readline() == b"written\n"
    box.stop()
    for name in "main", "other":
        assert (keyweir.folder / name).read_bytes() == b"x" * 32768


@vm
def test_a_timeout_loses_no_page_of_a_volume(keyweir, tools):
    command = "/tools/mapped_write /app/file 32768 stay"
    result = keyweir.run(command, volumes=[".:/app", tools], timeout="10s")
    assert (result.returncode, result.stdout) == (124, "written\n"), result.stderr
    assert (keyweir.folder / "file").read_bytes() == b"x" * 32768


@vm
def test_a_mapping_that_a_full_volume_cannot_take_fails_the_command_and_the_stop(keyweir, tools):
    HostDisk(keyweir, keyweir.folder / "small", size_mib=1).leave_room(16384)
    box = keyweir.detach(volumes=["./small:/small", tools])
    for name, says in ("partly", "/small has filled up"), ("not-at-all", "/small: No space"):
        result = box.exec(f"/tools/mapped_write /small/{name} 32768")
        assert result.returncode == 125 and says in result.stderr
    assert box.sh("echo alive") == "alive\n"
    stopped = keyweir("stop", box.id)
    assert stopped.returncode == 125 and "may be lost" in stopped.stderr


@vm
def test_a_volume_whose_device_fails_late_fails_the_run(keyweir):
    HostDisk(keyweir, keyweir.folder / "out", size_mib=200, on_device=True).break_device()
    result = keyweir.run("head -c 4M /dev/zero >/out/file && echo done", volumes=["./out:/out"])
    assert (result.returncode, result.stdout) == (125, "done\n")
    assert "cannot write to the volume at /out" in result.stderr


@vm
def test_a_full_host_fails_the_run_and_leaves_the_kept_disk_whole(keyweir):
    host = HostDisk(keyweir, keyweir.state / "disks")
    assert keyweir.run("echo before >/earlier", **KEPT).returncode == 0
    host.leave_room(5 * MIB)
    result = keyweir.run("head -c 20M /dev/zero >/big", **KEPT)
    assert result.returncode == 125 and "No space left on device" in result.stderr
    assert "No space left" in keyweir.log.find("stop", exit=125)[0]["reason"]
    host.make_room()
    result = keyweir.run("head -c 20M /dev/zero >/big; cat /earlier", **KEPT)
    assert (result.returncode, result.stdout) == (0, "before\n"), result.stderr
    assert not has_errors(host.path / "test/disk.ext4")


@vm
def test_a_full_host_stops_a_guest_whose_disk_is_not_kept(keyweir):
    host = HostDisk(keyweir, keyweir.state / "disks")
    box = keyweir.detach(disk="64M")
    host.leave_room(MIB)
    result = box.exec("head -c 20M /dev/zero >/big; sync; echo 3 >/proc/sys/vm/drop_caches")
    assert result.returncode == 125 and "No space left on device" in result.stderr
    assert "No space left" in box.log.wait("stop", exit=125)["reason"]


@vm
@pytest.mark.parametrize("persist", [True, False], ids=["kept", "scratch"])
def test_a_device_that_fails_under_the_guests_disk_fails_the_stop(keyweir, persist):
    host = HostDisk(keyweir, keyweir.state / "disks", size_mib=200, on_device=True)
    command = "read go </tmp/go; head -c 8M /dev/zero >/big"
    command = f"mkfifo /tmp/go; {command}; sync; echo done; sleep 1000"
    box = keyweir.detach(command, persist=persist, disk="64M")
    box.sh("while [ ! -p /tmp/go ]; do sleep 0.1; done")
    host.break_device()
    box.exec("echo >/tmp/go")
    wait_for(lambda: "done" in box.output or not box.is_running(), timeout=60)
    subprocess.run(["sync", "-f", host.path], capture_output=True)
    assert keyweir("stop", box.id).returncode != 0
    assert "guest's disk in the state folder" in box.log.wait("stop", exit=125)["reason"]


@vm
@pytest.mark.as_ordinary_user
def test_a_damaged_disk_repairs_itself(keyweir):
    assert keyweir.run("echo kept >/file; mkdir /gone; echo x >/gone/x", **KEPT).returncode == 0
    disk_file = keyweir.state / "disks/test/disk.ext4"
    # What a full host leaves when the guest's writes fail: lost inodes, and the mark of errors.
    for damage in "clri /upper/gone", "freei /upper/file", "ssv state 3":
        subprocess.run(["debugfs", "-wR", damage, disk_file], check=True, capture_output=True)
    assert has_errors(disk_file)
    result = keyweir.run("cat /file; mkdir -p /gone", **KEPT)
    assert (result.returncode, result.stdout) == (0, "kept\n") and "repairing" in result.stderr
    assert not has_errors(disk_file)


@vm
@pytest.mark.slow
@pytest.mark.parametrize("ending", ["stop", "timeout"])
def test_a_slow_disk_is_waited_for(keyweir, ending):
    limit = {"timeout": "20s"} if ending == "timeout" else {}
    # Written in memory first, so that the disk gets it all at once. Even so the writer may have to
    # wait, and be ended early: what counts is each file that it had finished.
    command = """
        yes | head -c 4M >/dev/shm/part
        for n in $(seq 10); do cat /dev/shm/part >/part$n; echo "wrote /part$n"; done
        sync; sleep 1000
    """
    box = keyweir.detach(command, persist=True, disk_rate="512K/s", **limit)
    if ending == "stop":
        wait_for(lambda: "wrote /part10" in box.output, timeout=200)
        box.stop()
    wait_for(lambda: not box.is_running(), timeout=300)
    assert box.log.find("stop", exit=143 if ending == "stop" else 124), box.output
    parts = re.findall(r"wrote (\S+)", box.output)
    sums = keyweir.run(["sha1sum", *parts], persist=True).stdout.split()[::2]
    assert parts and sums == [hashlib.sha1(b"y\n" * 2 * MIB).hexdigest()] * len(parts)


@vm
def test_another_failure_does_not_hide_that_writes_may_be_lost(keyweir):
    box = keyweir.detach("echo unsynced >/file; echo ready; sleep 1000", **KEPT)
    wait_for(lambda: "ready" in box.output, timeout=60)
    box.process("keyweir-netd").kill()
    wait_for(lambda: not box.is_running())
    assert re.search("keyweir-netd was lost.*its latest writes may be lost", box.output)


@vm
@pytest.mark.slow
def test_a_host_that_stalls_is_waited_for(keyweir):
    host = HostDisk(keyweir, keyweir.state / "disks", size_mib=200, on_device=True)
    command = "trap 'echo last >/last; exit' TERM; echo ready; sleep 1000 & wait"
    box = keyweir.detach(command, **KEPT)
    wait_for(lambda: "ready" in box.output, timeout=60)
    show_link = ["nsenter", f"--net=/proc/{box.process('keyweir-gate').pid}/ns/net"]
    show_link += ["ip", "link", "show", "up"]
    assert "sandbox" in subprocess.check_output(show_link, text=True)
    with host.stalled():
        stop = keyweir.popen("stop", box.id)
        with pytest.raises(subprocess.TimeoutExpired):
            stop.wait(timeout=65)
        assert "sandbox" not in subprocess.check_output(show_link, text=True)
    assert stop.wait() == 0 and "waiting for the guest" in box.output
    assert keyweir.run("cat /last", **KEPT).stdout == "last\n"


@vm
@pytest.mark.slow
def test_a_guest_that_hangs_is_ended_and_the_stop_fails(keyweir):
    box = keyweir.detach(**KEPT)
    box.process("qemu").suspend()
    stopped = keyweir("stop", box.id)
    assert stopped.returncode == 125 and "may be lost" in stopped.stderr


@vm
@pytest.mark.slow
def test_our_own_vmm_loses_nothing_either(keyweir):
    # These fill the cache, which is read-only in the nested machine.
    assert keyweir.run("true").returncode == 0 and keyweir.run("true", **KEPT).returncode == 0
    result = run_nested(
        f"XDG_CACHE_HOME={keyweir.env['XDG_CACHE_HOME']} {sys.executable} -B -m pytest -q "
        "-p no:cacheprovider tests/e2e/test_lost_writes.py -k 'full_host_fails or reach_a_volume'"
    )
    assert result.returncode == 0 and "2 passed" in result.stdout, result.stdout


@vm
def test_many_commands_leave_children_that_go_on_printing(keyweir):
    box = keyweir.detach()
    box.sh("mkfifo /go; mkdir /done; sleep 1000 <>/go >/dev/null 2>&1 &")
    child = "(read line </go; echo out && echo err >&2 && : >/done/%s) &"
    for n in range(100):
        box.sh(child % n)
    box.sh("yes '' | head -n 100 >/go")
    wait_for(lambda: box.sh("ls /done | wc -l") == "100\n", "all children", timeout=30)

    with Terminal(keyweir, box.arguments(f"trap '' HUP; {child % 'terminal'}")) as terminal:
        assert terminal.wait() == 0
    box.sh("echo >/go")
    wait_for(lambda: box.exec("test -e /done/terminal").returncode == 0, "a terminal's child")
