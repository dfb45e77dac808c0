"""keyweir in a real terminal emulator, tmux, whose screen the test reads."""
import contextlib
import os
import signal
import subprocess

from .waiting import wait_for

START_NOTICES = ("keyweir: hidden from the command", "keyweir: using QEMU")


class Emulator(contextlib.ExitStack):
    def __init__(self, keyweir, arguments, title="the user's title"):
        super().__init__()
        socket = keyweir.scratch / "tmux"
        self._tmux = ["tmux", "-u", "-S", socket, "-f", "/dev/null"]
        self._env = {"PATH": os.environ["PATH"], "TMUX_TMPDIR": str(keyweir.scratch)}
        server = self.enter_context(
            subprocess.Popen([*self._tmux, "-D"], stdin=subprocess.DEVNULL, env=self._env)
        )
        self.callback(server.terminate)
        wait_for(socket.exists, "tmux")
        self._ask("new-session", "-d", "-x", "160", "-y", "24", "sleep", "inf")
        self._ask("select-pane", "-T", title)
        device = os.open(self._ask("display", "-p", "#{pane_tty}").strip(), os.O_RDWR | os.O_NOCTTY)
        self.callback(os.close, device)
        keyweir.env["TERM"] = "xterm"
        self.process = keyweir.popen(*arguments, stdin=device, stdout=device, stderr=device)
        # A shell saves its history as it ends, which must come before its home is removed.
        self.callback(self.process.wait)
        self.callback(self.process.send_signal, signal.SIGHUP)

    def _ask(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], text=True, env=self._env)

    @property
    def lines(self):
        """Without empty ones, and without what keyweir says of the host at its start."""
        lines = map(str.rstrip, self._ask("capture-pane", "-p", "-J").splitlines())
        return [line for line in lines if line and not line.startswith(START_NOTICES)]

    @property
    def title(self):
        return self._ask("display", "-p", "#{pane_title}").strip()

    def type(self, text):
        self._ask("send-keys", "-l", text)

    def expect(self, text):
        wait_for(lambda: text in "\n".join(self.lines), lambda: f"{text!r} in {self.lines}", 60)

    def expect_title(self, text):
        wait_for(lambda: text in self.title, lambda: f"{text!r} in {self.title!r}", 60)
