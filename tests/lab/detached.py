"""A microVM in the background, worked in through `keyweir exec`."""
import contextlib
import json

import psutil

from .waiting import wait_for


class Detached:
    def __init__(self, keyweir, started):
        assert started.returncode == 0, started.stderr
        self._keyweir = keyweir
        self.id = started.stdout.strip()
        self.log = keyweir.log
        (self.status,) = (
            s for s in json.loads(keyweir("ls", "--json").stdout) if s["id"] == self.id
        )
        self.supervisor = psutil.Process(self.status["pid"])

    @property
    def output(self):
        return (self._keyweir.state / f"logs/{self.id}.out").read_text()

    def arguments(self, command, options=()):
        command = ["sh", "-c", command] if isinstance(command, str) else command
        return ["exec", *options, self.id, "--", *command]

    def exec(self, command, input="", options=()):
        """Runs a list, or a line for sh."""
        return self._keyweir(*self.arguments(command, options), input=input)

    def sh(self, command):
        """The output of a command that must succeed."""
        result = self.exec(command)
        assert result.returncode == 0, result
        return result.stdout

    def popen(self, command, options=()):
        return self._keyweir.popen(*self.arguments(command, options))

    def process(self, name):
        processes = self.supervisor.children(recursive=True)
        (found,) = (p for p in processes if p.name().startswith(name))
        return found

    def is_running(self):
        return is_running(self.supervisor)

    def stop(self):
        result = self._keyweir("stop", self.id)
        assert result.returncode == 0, result.stderr

    def kill(self):
        """As a crash would. Returns once nothing of it is left."""
        processes = []
        with contextlib.suppress(psutil.NoSuchProcess):  # it may end by itself at any moment
            processes = [self.supervisor, *self.supervisor.children(recursive=True)]
            self.supervisor.kill()
        wait_for(lambda: not any(map(is_running, processes)), "the end of its processes")


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
