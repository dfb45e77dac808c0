"""A small file system for keyweir to write to, which a test can fill, break or stall."""
import contextlib
import os
import pathlib
import subprocess

MIB = 1 << 20


class HostDisk:
    """Mounted on `folder` for all that `keyweir` runs from now on, and for nobody else.

    It is a tmpfs, or with `on_device` an ext4 on a loop device, whose writes can fail late as those
    to a real disk do. The test reaches it at `path`.
    """

    def __init__(self, keyweir, folder, size_mib=100, on_device=False):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._namespace = keyweir.namespace
        holder = keyweir.namespace.popen(
            ["unshare", "--mount", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        keyweir.callback(holder.wait)
        keyweir.callback(holder.kill)
        holder.stdout.readline()
        self._enter = ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt", f"--wdns={keyweir.folder}"]
        keyweir.prefix = self._enter
        self.path = pathlib.Path(f"/proc/{holder.pid}/root{folder}")
        if not on_device:
            self._sh(f"mount -t tmpfs -o size={size_mib}M disk {folder}")
            return
        self._medium = keyweir.scratch / "medium"
        self._medium.mkdir()
        self._sh(
            f"""
            mount -t tmpfs medium {self._medium}; cd {self._medium}; truncate -s {size_mib}M ext4
            mke2fs -q -t ext4 -m 0 -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 ext4
            mount -o loop ext4 {folder}
            """
        )

    def _sh(self, script):
        self._namespace.run(*self._enter, "sh", "-ec", script)

    def leave_room(self, size):
        """Fills it until so many bytes are free."""
        self.make_room()
        room = os.statvfs(self.path)
        with open(self.path / ".ballast", "wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, room.f_bavail * room.f_frsize - size)

    def make_room(self):
        (self.path / ".ballast").unlink(missing_ok=True)

    def break_device(self):
        """From now on, the device fails to store any block that it has not stored before."""
        self._sh(
            f"""
            sync -f {self._folder}
            mount -o remount,size=$(du -sk {self._medium} | cut -f1)k {self._medium}
            """
        )

    @contextlib.contextmanager
    def stalled(self):
        """Meanwhile, every write to the device's file system waits."""
        self._sh(f"fsfreeze --freeze {self._folder}")
        try:
            yield
        finally:
            self._sh(f"fsfreeze --unfreeze {self._folder}")
