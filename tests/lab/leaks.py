"""Searches, from the host, for texts in a guest's memory and in files such as its disk.

Each function returns those of `texts` that it found. To show that a search can succeed, also ask
for something that must be there, such as the placeholder.
"""
import errno
import os
import pathlib

from .processes import find_named

PIECE = 1 << 26


def _found_in_range(file, start, end, texts):
    overlap, found = max(map(len, texts)), set()
    for offset in range(start, end, PIECE):
        piece = os.pread(file.fileno(), min(end - offset, PIECE + overlap), offset)
        found.update(text for text in texts if text.encode() in piece)
    return found


def _found_in_sparse_file(path, texts):
    found, end = set(), 0
    with open(path, "rb", 0) as file:
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                return found
            end = file.seek(start, os.SEEK_HOLE)
            found |= _found_in_range(file, start, end, texts)


def _found_in_process(pid, texts):
    found = set()
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in pathlib.Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, mode = line.split()[:2]
            start, end = (int(edge, 16) for edge in span.split("-"))
            # Reading shared memory through the process would allocate every unused page.
            if "/memfd:" in line:
                found |= _found_in_sparse_file(f"/proc/{pid}/map_files/{start:x}-{end:x}", texts)
            elif mode.startswith("rw"):
                found |= _found_in_range(memory, start, end, texts)
    return found


def found_in_guest_memory(supervisor_pid, texts):
    """All of the engine's memory is searched, so its devices' buffers too. The guest must be up."""
    engines = find_named(supervisor_pid, "keyweir-vmm", "qemu")
    assert engines, "no guest is running"
    return set().union(*(_found_in_process(engine.pid, texts) for engine in engines))


def found_in_files(folder, texts):
    """For the kept disks, `folder` is `keyweir.state / "disks"`."""
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    return set().union(*(_found_in_sparse_file(file, texts) for file in files))
