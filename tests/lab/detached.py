"""A microVM in the background, worked in through `keyweir exec`."""
import json

import psutil

from .processes import find_named, is_running, kill_supervisor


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
        (found,) = find_named(self.supervisor.pid, name)
        return found

    def is_running(self):
        return is_running(self.supervisor)

    def stop(self):
        result = self._keyweir("stop", self.id)
        assert result.returncode == 0, result.stderr

    def kill(self):
        kill_supervisor(self.supervisor)
