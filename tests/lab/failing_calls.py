"""A disk that is slow or broken, for the files of keyweir's first process."""
import hashlib
import pathlib
import subprocess

from .cache import cached

SOURCE = pathlib.Path(__file__).with_suffix(".c")


def _library():
    def build(folder):
        flags = "-D_GNU_SOURCE -O1 -Wall -Wextra -Werror -shared -fPIC".split()
        subprocess.run(["cc", *flags, "-o", folder / "calls.so", SOURCE], check=True)

    version = hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]
    return cached(f"failing-calls-{version}", build) / "calls.so"


class FailingCalls:
    """Holds for all that `keyweir` starts from now on. An order applies at once."""

    def __init__(self, keyweir):
        self._folder = keyweir.scratch / "calls"
        self._folder.mkdir()
        (self._folder / "journal").touch()
        keyweir.env.update(
            LD_PRELOAD=str(_library()),
            LAB_CALLS=str(self._folder),
            ASAN_OPTIONS="verify_asan_link_order=0:detect_leaks=0",
        )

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
