"""keyweir on a pseudo-terminal, with the test at the keyboard."""
import fcntl
import os
import re
import select
import signal
import struct
import termios

import psutil

from .waiting import wait_for


class Terminal:
    def __init__(self, keyweir, arguments, rows=24, columns=80):
        self._master, self._slave = os.openpty()
        self._modes = termios.tcgetattr(self._slave)
        self._set_size(rows, columns)
        self.screen = ""
        self._process = keyweir.popen(
            *arguments, stdin=self._slave, stdout=self._slave, stderr=self._slave
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._master)
        os.close(self._slave)

    def _set_size(self, rows, columns):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def _read(self):
        while select.select([self._master], [], [], 0)[0]:
            self.screen += os.read(self._master, 4096).decode(errors="replace")
        return self.screen

    def resize(self, rows, columns):
        self._set_size(rows, columns)
        self._process.send_signal(signal.SIGWINCH)

    def send_signal(self, number):
        self._process.send_signal(number)

    def type(self, text):
        os.write(self._master, text.encode())

    def expect(self, pattern, timeout=60):
        return wait_for(
            lambda: re.search(pattern, self._read()),
            lambda: f"{pattern!r} in {self.screen!r}",
            timeout=timeout,
        )

    def wait(self):
        wait_for(
            lambda: self._read() is not None and self._process.poll() is not None,
            lambda: f"the end, after {self.screen!r}",
        )
        return self._process.returncode

    def is_asleep(self):
        return psutil.Process(self._process.pid).status() == psutil.STATUS_SLEEPING

    def is_raw(self):
        """Unlike a shell's prompt or a pager, keyweir also turns the signal keys off."""
        return not termios.tcgetattr(self._slave)[3] & termios.ISIG

    def is_as_it_was(self):
        return termios.tcgetattr(self._slave) == self._modes
