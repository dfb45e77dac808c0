"""Images, exports and copies of disks are whole or absent, if the host's disk fills or fails."""
import os
import signal
import subprocess

import pytest

from lab import seeded_blocks, wait_for
from lab.host_disk import MIB, HostDisk
from lab.images import Registry, entry, layer, write_layout

CONTENT = b"".join(seeded_blocks(3 * MIB))


def succeeds(result):
    assert result.returncode == 0, result.stderr


def names(folder):
    return sorted(name for name in os.listdir(folder) if not name.endswith(".lock"))


@pytest.fixture
def archive(keyweir):
    """An export of a disk, made without a guest."""
    (keyweir.scratch / "root.tar").write_bytes(layer(entry("file")))
    succeeds(keyweir("image", "import", keyweir.scratch / "root.tar", "root"))
    path = keyweir.scratch / "disk.tar"
    path.write_bytes(
        layer(
            entry("disk.json", '{"version": 1}'),
            entry("image.erofs", (keyweir.state / "images/root:latest").read_bytes()),
            entry("disk.ext4", CONTENT),
        )
    )
    return path


def spoil(disk, fault):
    """Returns what keyweir must then say."""
    if fault == "broken":
        disk.break_device()
        return ""
    disk.leave_room(MIB)
    return "no space left"


@pytest.mark.parametrize("fault", ["full", "broken"])
def test_a_failed_export_leaves_the_earlier_one(keyweir, archive, fault):
    succeeds(keyweir("disk", "import", archive, "one"))
    disk = HostDisk(keyweir, keyweir.folder / "out", size_mib=200, on_device=True)
    (disk.path / "one.tar.gz").write_text("earlier")
    says = spoil(disk, fault)
    before = names(disk.path)
    for name in "one.tar.gz", "one.tar":
        result = keyweir("disk", "export", "one", f"out/{name}")
        assert result.returncode == 125 and says in result.stderr.lower() and name in result.stderr
    assert names(disk.path) == before and (disk.path / "one.tar.gz").read_text() == "earlier"


@pytest.mark.parametrize("fault", ["full", "broken"])
def test_a_failed_fork_import_or_pull_leaves_nothing(keyweir, archive, fault):
    registry = Registry(keyweir)
    write_layout(keyweir.scratch / "layout", [layer(entry("large", CONTENT))])
    image = registry.push(keyweir.scratch / "layout", "large:1")
    (keyweir.scratch / "large.tar").write_bytes(layer(entry("large", CONTENT)))
    disk = HostDisk(keyweir, keyweir.state, size_mib=200, on_device=True)
    succeeds(keyweir("disk", "import", archive, "one"))
    says = spoil(disk, fault)
    for arguments in [
        ["disk", "fork", "one", "two"],
        ["disk", "import", archive, "two"],
        ["image", "import", keyweir.scratch / "large.tar", "large"],
        ["image", "pull", image],
    ]:
        result = keyweir(*arguments)
        assert result.returncode and says in result.stderr.lower(), arguments
    assert "two" not in keyweir("disk", "ls").stdout
    assert "large" not in keyweir("image", "ls").stdout
    assert (disk.path / "disks/one/disk.ext4").read_bytes() == CONTENT


@pytest.mark.parametrize("ending", ["tar", "tar.gz", "tar.xz", "tar.zst"])
def test_an_export_comes_back_whole_or_is_refused(keyweir, archive, ending):
    succeeds(keyweir("disk", "import", archive, "one"))
    succeeds(keyweir("disk", "export", "one", f"one.{ending}"))
    succeeds(keyweir("disk", "import", f"one.{ending}", "two"))
    assert (keyweir.state / "disks/two/disk.ext4").read_bytes() == CONTENT

    path = keyweir.folder / f"one.{ending}"
    whole = path.read_bytes()
    assert whole.startswith(b"disk.json") == (ending == "tar")
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1
    for damaged in [whole[: len(whole) // 2]] + ([] if ending == "tar" else [flipped]):
        path.write_bytes(damaged)
        assert keyweir("disk", "import", path, "three").returncode == 2
    assert names(keyweir.state / "disks") == ["one", "two"]


def test_an_export_replaces_no_pipe_and_leaves_no_draft_when_interrupted(keyweir, archive):
    succeeds(keyweir("disk", "import", archive, "one"))
    os.mkfifo(pipe := keyweir.folder / "pipe")
    result = keyweir("disk", "export", "one", "pipe")
    assert result.returncode == 2 and "name a file" in result.stderr and pipe.is_fifo()

    # A compressor that waits keeps the export under way.
    started = keyweir.scratch / "started"
    keyweir.write(keyweir.scratch / "bin/xz", f"#!/bin/sh\necho $$ >{started}; exec sleep 60\n")
    subprocess.run(["chmod", "+x", keyweir.scratch / "bin/xz"], check=True)
    keyweir.env["PATH"] = f"{keyweir.scratch}/bin:{keyweir.env['PATH']}"
    export = keyweir.popen("disk", "export", "one", "one.tar.xz", start_new_session=True)
    wait_for(started.exists, "the compressor")
    os.killpg(export.pid, signal.SIGINT)
    assert export.wait() == -signal.SIGINT and names(keyweir.folder) == ["pipe"]
