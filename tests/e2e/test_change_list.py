"""keyweir-image, given lists of changes that only a hostile guest would send."""
import stat
import struct
import subprocess

import pytest

from lab import BUILD
from lab.images import entry, layer

BLOCK = 4096
DISK_SIZE = 64 * BLOCK
AUTHORITY = 16 * b"Q0Eh" + b"\n"


def record(name, depth=0, **fields):
    """As vm-launcher/change_list.h describes it."""
    body = b""
    for key, value in {"name": name.encode() + b"\0", "depth": depth, **fields}.items():
        value = struct.pack(">Q", value) if isinstance(value, int) else value
        body += key.encode() + b"\0" + struct.pack(">I", len(value)) + value
    return struct.pack(">I", len(body)) + body


def folder(name, depth=0, **fields):
    return record(name, depth, mode=stat.S_IFDIR | 0o755, **fields)


def file(name, size, extent, depth=0):
    extents = struct.pack(">3Q", *extent)
    return record(name, depth, mode=stat.S_IFREG | 0o644, size=size, extents=extents)


@pytest.fixture
def convert(keyweir):
    files = layer(entry("etc/version", "1"), entry("a/b/c/file", "deep"))
    assert keyweir("image", "import", "-", "base", input=files).returncode == 0
    (keyweir.scratch / "disk").write_bytes(AUTHORITY.ljust(DISK_SIZE, b"\0"))
    (keyweir.scratch / "authority").write_bytes(AUTHORITY)
    line = 'exec "$0" --changes 3<>result 4<"$1" 5<disk 6<authority'
    command = ["sh", "-c", line, BUILD / "keyweir-image", keyweir.state / "images/base:latest"]
    return lambda *records: subprocess.run(
        command, input=b"".join(records) + bytes(4), cwd=keyweir.scratch, capture_output=True
    )


def test_a_moved_folder_is_taken(keyweir, convert):
    done = convert(folder("moved", redirect=b"/a/b"), folder("a"), record("b", 1, is_removed=1))
    assert done.returncode == 0, done.stderr
    subprocess.run(["fsck.erofs", "--extract=out", "result"], cwd=keyweir.scratch, check=True)
    assert (keyweir.scratch / "out/moved/c/file").read_text() == "deep"
    assert list((keyweir.scratch / "out/a").iterdir()) == []


CERTIFICATES = [folder("etc"), folder("ssl", 1), folder("certs", 2)]
HOSTILE = {
    "copies of a folder": ([folder(name, redirect=b"/etc") for name in "xy"], "in two places"),
    "a move that leaves the original": ([folder("x", redirect=b"/a/b")], "in two places"),
    "the same blocks again": (
        3 * [file("x", DISK_SIZE, (0, BLOCK, DISK_SIZE - BLOCK))],
        "more than its disk",
    ),
    "holes to search for the CA": (
        [*CERTIFICATES, file("x", 64 << 20, (0, 0, BLOCK), depth=3)],
        "more than its disk",
    ),
    "blocks beyond the disk": ([file("x", BLOCK, (0, DISK_SIZE, BLOCK))], "cannot read"),
    "blocks beyond the file": ([file("x", BLOCK, (BLOCK, BLOCK, BLOCK))], "it is longer"),
    "a name with a slash": ([folder("../x")], "malformed"),
    "a skipped level": ([folder("x", 1)], "malformed"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_list_is_refused(convert, case):
    records, says = HOSTILE[case]
    done = convert(*records)
    assert done.returncode == 125 and says in done.stderr.decode(), done.stderr
