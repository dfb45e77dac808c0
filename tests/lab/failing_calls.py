"""A disk that is slow or broken, for the supervisor's files and for netd's writes."""
import pathlib

from .preload import ASAN_OPTIONS, library_beside, preload_into_helper


class FailingCalls:
    """Holds for all that `keyweir` starts from now on. An order applies at once."""

    def __init__(self, keyweir):
        self._folder = keyweir.scratch / "calls"
        self._folder.mkdir()
        (self._folder / "journal").touch()
        keyweir.env.update(
            LD_PRELOAD=str(library_beside(__file__)),
            LAB_CALLS=str(self._folder),
            ASAN_OPTIONS=ASAN_OPTIONS,
        )

    def include_netd(self, keyweir):
        """netd has no files, so it follows only the orders for writes given before its start."""
        library = library_beside(__file__)
        preload_into_helper(keyweir, "keyweir-netd", library, LAB_CALLS=self._folder, LAB_ONCE=1)

    def order(self, what, part):
        """On paths that contain `part`: write, fsync, close or rename fails with EIO, or with
        "stall" a sync waits."""
        (self._folder / what).symlink_to(part)

    def withdraw(self, what):
        (self._folder / what).unlink()

    def sizes(self, what="synced"):
        """How large each file or folder was when it was last "synced" or "stalled"."""
        lines = [line.split(" ", 2) for line in (self._folder / "journal").read_text().splitlines()]
        return {pathlib.Path(path): int(size) for kind, size, path in lines if kind == what}
