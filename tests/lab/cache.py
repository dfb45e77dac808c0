"""Folders that are slow to fill, made once for all tests and all runs."""
import fcntl
import os
import pathlib
import shutil


def cache_home():
    return pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache")


def cached(name, fill):
    """The folder `name`. If it is missing, `fill(folder)` is given an empty one."""
    folder = cache_home() / "keyweir-lab" / name
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = pathlib.Path(f"{folder}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            fill(draft)
            draft.rename(folder)
    return folder
