"""One guest with a volume, shared by the tests of a file. Each test gets a folder of its own."""
import contextlib
import itertools
import subprocess

import pytest

from .guest import python_root
from .program import Keyweir

# For the parameters of a fixture that shares a guest.
BOTH_USERS = [
    pytest.param(False, id="root"),
    pytest.param(True, id="user", marks=pytest.mark.slow),
]


class SharedGuest(contextlib.ExitStack):
    """`prepare(keyweir)` fills the volume, which is /app in the guest, before the start."""

    def __init__(self, ordinary_user, prepare=None, **keys):
        super().__init__()
        self.keyweir = self.enter_context(Keyweir(ordinary_user=ordinary_user))
        self.keyweir.write(
            self.keyweir.home / ".gitconfig",
            "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n"
            "[safe]\ndirectory = *\n",
        )
        if prepare:
            prepare(self.keyweir)
        self.keyweir.own(self.keyweir.folder)
        image = str(self.keyweir.reachable(python_root()))
        self.box = self.keyweir.start("run", image=image, **{"volumes": [".:/app"], **keys})
        self._numbers = itertools.count(1)

    def folder(self, name=None):
        return Folder(self, f"case{next(self._numbers)}" if name is None else name)


class Folder:
    """`path` is the folder on the host, and `inside` in the guest."""

    def __init__(self, shared, name):
        self.keyweir = shared.keyweir
        self.box = shared.box
        self.path = self.keyweir.folder / name
        self.inside = f"/app/{name}"
        self.path.mkdir(exist_ok=True)
        self.keyweir.own(self.path)

    def write(self, name, text):
        self.keyweir.write(self.path / name, text)
        self.keyweir.own(self.path)
        return self.path / name

    def read(self, name):
        return (self.path / name).read_text()

    def host(self, script):
        """The output of a script on the host, which must succeed."""
        result = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.path,
            env=self.keyweir.env,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result
        self.keyweir.own(self.path)
        return result.stdout

    def attempt(self, script):
        """Runs a script in the guest, and goes on after a command has failed."""
        return self.box.sh(f"cd {self.inside} && {{ {script}\n}}")

    def guest(self, script):
        """The output of a script in the guest, which must succeed."""
        return self.box.sh(f"set -e; cd {self.inside}; {script}", check=True).stdout

    def python(self, code):
        return self.box.sh(f"cd {self.inside} && python3 -", input=code, check=True).stdout

    def start(self, code):
        """A Python program that runs beside the test, with text pipes."""
        command = ["python3", "-uc", f"import os; os.chdir({self.inside!r})\n{code}"]
        return self.keyweir.popen("exec", self.box.id, "--", *command, text=True)
