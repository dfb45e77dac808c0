"""Runs the built keyweir with a home, state and configuration of its own."""
import contextlib
import itertools
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import tempfile

import yaml

from .audit import AuditLog
from .cache import cache_home
from .detached import Detached
from .guest import guest_root
from .namespace import Namespace
from .sandbox import SHELL, Sandbox

REPOSITORY = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("KEYWEIR_BUILD", REPOSITORY / "build")).resolve()
ORDINARY_USER = 4242
NETWORK_KEYS = ("allow", "block", "mode", "inspect", "passthrough", "limits")
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|: runtime error: ")
GATE_RESTART = re.compile(r"^keyweir: .*\bgate\b.*(restart|again)", re.MULTILINE)


def sandboxfile(**keys):
    """The text of a Sandboxfile with one sandbox, "test". The network's keys go in their place."""
    network = {key: keys.pop(key) for key in NETWORK_KEYS if key in keys}
    sandbox = {**keys, "network": network} if network else keys
    return yaml.safe_dump({"sandboxes": {"test": sandbox}}, sort_keys=False, width=1000)


class Keyweir(contextlib.ExitStack):
    """On closing, fails if anything it ran printed a sanitizer's report or restarted its gate.

    folder               the current folder of all that it runs
    home, state          $HOME and $KEYWEIR_STATE_DIR
    env, config          keyweir's whole environment, and the host configuration: change at will
    log                  the audit log of the latest sandbox
    prefix               a command that all it runs goes through
    host_prefix          the same, before it becomes the ordinary user; hosts.py sets it
    expect_gate_restart  set it in a test that ends the gate
    """

    def __init__(self, lab=None, ordinary_user=False, build=BUILD):
        super().__init__()
        assert (build / "keyweir").exists(), f"build keyweir in {build}, or set KEYWEIR_BUILD"
        self._top = pathlib.Path(self.enter_context(tempfile.TemporaryDirectory(prefix="kw-")))
        self._top.chmod(0o755)
        self.namespace = lab.host if lab else self._empty_namespace()
        self.ordinary_user = ordinary_user
        self.build = build
        self.folder, self.home, self.state, self.scratch = map(
            self._make_folder, ["work", "home", "state", "scratch"]
        )
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "KEYWEIR_STATE_DIR": str(self.state),
            "XDG_CACHE_HOME": str(self.home / ".cache" if ordinary_user else cache_home()),
        }
        self.config = lab.host_config if lab else {}
        self.log = None
        self.prefix = []
        self.host_prefix = []
        self.expect_gate_restart = False
        self._numbers = itertools.count(1)
        self._mounts = {}
        self._stderr_files = []
        self.callback(self._check_stderr)

    def _empty_namespace(self):
        namespace = self.enter_context(contextlib.closing(Namespace()))
        namespace.ip("link set lo up\n")
        return namespace

    def _make_folder(self, name):
        (self._top / name).mkdir(0o700)
        return self.own(self._top / name)

    @property
    def errors(self):
        """The standard error of each program that it ran."""
        return [file.read_text(errors="replace") for file in self._stderr_files]

    @property
    def last_error(self):
        """The standard error of the latest one."""
        return self._stderr_files[-1].read_text(errors="replace")

    def _check_stderr(self):
        for text in self.errors:
            assert not SANITIZER_REPORT.search(text), text
            assert self.expect_gate_restart or not GATE_RESTART.search(text), text

    def own(self, path):
        """Gives a file or tree to the user that keyweir runs as."""
        if self.ordinary_user:
            subprocess.run(["chown", "-R", f"{ORDINARY_USER}:{ORDINARY_USER}", path], check=True)
        return path

    def write(self, name, text):
        """Writes a file, relative to `folder`, and returns its path."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # Writing empties it for a moment, in which a keyweir that is just starting may read it.
        if not path.exists() or path.read_bytes() != text.encode():
            path.write_text(text)
        return self.own(path)

    def reachable(self, folder):
        """A path at which keyweir's user finds `folder`, even if that lies in root's home."""
        if not self.ordinary_user:
            return folder
        if folder not in self._mounts:
            self._mounts[folder] = self._make_folder(f"mount{len(self._mounts)}")
        return self._mounts[folder]

    def _as_user(self):
        """A prefix that gives an ordinary user what a desktop would: an account, and TUN."""
        passwd = self._top / "passwd"
        passwd.write_text(
            pathlib.Path("/etc/passwd").read_text()
            + f"tester:x:{ORDINARY_USER}:{ORDINARY_USER}::{self.home}:/bin/sh\n"
        )
        mounts = {**self._mounts, passwd: "/etc/passwd"}
        steps = [
            "mount -t tmpfs -o mode=755 lab /dev/net",
            "mknod -m 666 /dev/net/tun c 10 200",
            *(shlex.join(["mount", "--bind", str(a), str(b)]) for a, b in mounts.items()),
            f"exec setpriv --reuid {ORDINARY_USER} --regid {ORDINARY_USER} --clear-groups "
            '--pdeathsig KILL "$@"',
        ]
        return ["unshare", "--mount", "sh", "-ec", "\n".join(steps), "sh"]

    def own_engines(self):
        """Variables that keep podman and docker, which keyweir asks for images, to this test."""
        folder = self.scratch / "podman"
        settings = {
            "storage.conf": f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/store"\n'
            f'rootless_storage_path = "{folder}/store"\nrunroot = "{folder}/run"\n',
            "containers.conf": f'[engine]\ntmp_dir = "{folder}/tmp"\nlock_type = "file"\n'
            'events_logger = "none"\ncgroup_manager = "cgroupfs"\nruntime = "runc"\n',
        }
        for name, text in settings.items():
            if not (self._top / name).exists():
                (self._top / name).write_text(text)
        return {
            "CONTAINERS_STORAGE_CONF": str(self._top / "storage.conf"),
            "CONTAINERS_CONF": str(self._top / "containers.conf"),
            "DOCKER_HOST": f"unix://{self.scratch}/docker.sock",
        }

    def popen(self, *arguments, **options):
        """Starts keyweir: its pid is the supervisor's. Standard error goes to `.stderr_file`."""
        argv = [self.reachable(self.build) / "keyweir", *arguments]
        env = dict(self.env)
        if arguments[:1] in [("run",), ("agent",), ("image",), ("trust",)]:
            env = {**self.own_engines(), **env}
        if self.config:
            file = self.write(self._top / "config.yaml", yaml.safe_dump(self.config))
            env.setdefault("KEYWEIR_CONFIG", str(file))
        self._stderr_files.append(self._top / f"stderr{next(self._numbers)}")
        with open(self._stderr_files[-1], "ab") as stderr:
            process = self.namespace.popen(
                self.host_prefix + (self._as_user() if self.ordinary_user else self.prefix) + argv,
                **{
                    "cwd": self.folder,
                    "env": env,
                    "stdin": subprocess.PIPE,
                    "stdout": subprocess.PIPE,
                    "stderr": stderr,
                    **options,
                },
            )
        process.stderr_file = self._stderr_files[-1]
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def __call__(self, *arguments, input="", **options):
        """Runs keyweir to its end. Standard output is bytes if `input` is, else text."""
        process = self.popen(*arguments, text=isinstance(input, str), **options)
        stdout, _ = process.communicate(input)
        return subprocess.CompletedProcess(
            arguments, process.returncode, stdout, process.stderr_file.read_text(errors="replace")
        )

    def lend_kernel(self):
        """Copies root's kernel to the ordinary user, to save building it again."""
        if not (self.home / ".cache/keyweir/kernel").exists():
            with Keyweir(build=self.build) as root:
                result = root.run("true")
                assert result.returncode == 0, result.stderr
            shutil.copytree(cache_home() / "keyweir/kernel", self.home / ".cache/keyweir/kernel")
            self.own(self.home)

    def arguments(self, how, command, file=None, options=(), **keys):
        """The arguments of `keyweir wrap` or `keyweir run`, for a new `log`.

        `command` is a list, or a line for sh. The Sandboxfile is the text `file`, or is made of
        `keys`. Under `run`, the image is the lab's guest root unless one is named.
        """
        if how == "run" and self.ordinary_user:
            self.lend_kernel()
        if how == "run" and "image" not in keys and "image:" not in (file or ""):
            options = ["--image", self.reachable(guest_root()), *options]
        path = self.write("Sandboxfile", file or sandboxfile(**keys))
        self.log = AuditLog(self.scratch / f"audit{next(self._numbers)}.jsonl")
        command = ["sh", "-c", command] if isinstance(command, str) else command
        return [
            how,
            "-f",
            path,
            "--audit",
            self.log.path,
            *options,
            *(["--", *command] if command else []),
        ]

    def wrap(self, command, input="", **keys):
        return self(*self.arguments("wrap", command, **keys), input=input)

    def run(self, command, input="", **keys):
        return self(*self.arguments("run", command, **keys), input=input)

    def start(self, how="wrap", **keys):
        """A Sandbox that lasts until its `stop()`, or the end of the test."""
        process = self.popen(*self.arguments(how, SHELL, **keys))
        sandbox = Sandbox(process, self.log, self.scratch if how == "wrap" else "/tmp")
        self.callback(sandbox.stop)
        return sandbox

    def detach(self, command=None, options=(), **keys):
        """A microVM in the background, until its `stop()` or the end of the test."""
        box = Detached(
            self, self(*self.arguments("run", command, options=["-d", *options], **keys))
        )
        self.callback(box.kill)
        return box
