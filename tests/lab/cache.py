"""Folders that are slow to fill, made once for all tests and all runs."""
import contextlib
import fcntl
import os
import pathlib
import shutil
import time

KEEP_UNUSED_SECONDS = 30 * 24 * 3600


def cache_home():
    return pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache")


def _lab_cache():
    return cache_home() / "keyweir-lab"


def cached(name, fill):
    """The folder `name`. If it is missing, `fill(folder)` is given an empty one."""
    folder = _lab_cache() / name
    lock_file = pathlib.Path(f"{folder}.lock")
    if folder.exists():
        # The lock file's time says when the folder was last used. The folder's own time must not
        # change, because keyweir would then pack the image again.
        with contextlib.suppress(OSError):  # the nested machine sees the cache read-only
            lock_file.touch()
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(lock_file, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = pathlib.Path(f"{folder}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            fill(draft)
            draft.rename(folder)
    return folder


def remove_unused():
    """Deletes the folders that no test has asked for in a month."""
    for lock_file in _lab_cache().glob("*.lock"):
        if lock_file.stat().st_mtime < time.time() - KEEP_UNUSED_SECONDS:
            folder, draft = lock_file.with_suffix(""), lock_file.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            # Renamed first, so that an interruption cannot leave half a folder that looks whole.
            if folder.exists():
                shutil.rmtree(folder.rename(draft))
            lock_file.unlink()
