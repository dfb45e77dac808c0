"""Network namespaces that have no name and end with the process that made them."""
import contextlib
import ctypes
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


def _checked(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _current():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


class Namespace:
    """A new network namespace, or the one that process `pid` is in, or the one at `path`."""

    def __init__(self, pid=None, path=None):
        # A child's parent-death signal follows the thread that forked it, so one that lasts does.
        self._parent = ThreadPoolExecutor(1)
        self._children = []
        if pid or path:
            self.fd = os.open(path or f"/proc/{pid}/ns/net", os.O_RDONLY)
            self._parent.submit(lambda: _checked(libc.setns(self.fd, CLONE_NEWNET))).result()
        else:
            self._parent.submit(lambda: _checked(libc.unshare(CLONE_NEWNET))).result()
            self.fd = self._parent.submit(_current).result()
        self.path = f"/proc/{os.getpid()}/fd/{self.fd}"

    @contextlib.contextmanager
    def entered(self):
        """Moves this thread in: sockets made meanwhile belong here for good."""
        home = _current()
        try:
            _checked(libc.setns(self.fd, CLONE_NEWNET))
            yield
        finally:
            _checked(libc.setns(home, CLONE_NEWNET))
            os.close(home)

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM, protocol=0):
        with self.entered():
            return socket.socket(family, kind, protocol)

    def popen(self, argv, **options):
        """Starts a program that is killed when the namespace closes or this process dies."""
        argv = ["/usr/bin/setpriv", "--pdeathsig", "KILL", *map(str, argv)]
        child = self._parent.submit(subprocess.Popen, argv, **options).result()
        self._children.append(child)
        return child

    def run(self, *argv, input="", check=True, **options):
        """Runs a program to its end and returns a CompletedProcess with text."""
        pipe = subprocess.PIPE
        child = self.popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, text=True, **options)
        stdout, stderr = child.communicate(input)
        assert not check or child.returncode == 0, f"{argv}: {stderr}"
        return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr)

    def ip(self, commands):
        self.run("ip", "-batch", "-", input=commands)

    def close(self):
        for child in self._children:
            child.kill()
            child.wait()
        self._parent.shutdown()
        os.close(self.fd)
