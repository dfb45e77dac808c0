"""Real container runtimes on the lab's host, with none of the machine's own state in reach."""
import contextlib
import json
import os
import pathlib
import shlex
import subprocess

from .cache import cached
from .guest import guest_root
from .processes import find
from .program import BUILD, REPOSITORY
from .unpacked import debian_package
from .waiting import wait_for

APART = "unshare --mount --pid --kill-child --mount-proc sh -ec".split()
PODMAN = (
    "podman --runtime runc --cgroup-manager cgroupfs --storage-driver vfs --events-backend none"
)
# crun refuses a host that has both versions of cgroups.
PRIVATE_STATE = """
mount -t tmpfs run /run; mount -t tmpfs lib /var/lib
! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified
"""


def guest_tar():
    def fill(folder):
        subprocess.run(["tar", "-C", guest_root(), "-cf", folder / "root.tar", "."], check=True)

    return cached(f"{guest_root().name}-tar", fill) / "root.tar"


def _remove_cgroups(name):
    top = pathlib.Path("/sys/fs/cgroup")
    for group in [top / name, *top.glob(f"*/{name}")]:
        for folder, _, _ in os.walk(group, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
    return not list(top.glob(f"*/{name}")) and not (top / name).exists()


class Runners:
    """Each of RUNNERS runs a line for sh behind what `attach` printed, as docs/attach.md has it."""

    def __init__(self, keyweir):
        self._keyweir = keyweir
        self.cgroup = f"/keyweir-lab-{os.getpid()}"
        folders = [
            debian_package(name) / d
            for name in ("containerd", "docker.io")
            for d in ("usr/bin", "usr/sbin")
        ]
        self.env = {
            "PATH": ":".join([*map(str, folders), keyweir.env["PATH"]]),
            "HOME": str(keyweir.home),
        }
        keyweir.callback(wait_for, lambda: _remove_cgroups(self.cgroup[1:]), "empty cgroups")

    def _run(self, script):
        return self._keyweir.namespace.run(
            *APART, PRIVATE_STATE + script, env=self.env, check=False
        )

    def _oci(self, runtime, line, command):
        bundle = self._keyweir.scratch / "bundle"
        bundle.mkdir()
        subprocess.run(["runc", "spec"], cwd=bundle, check=True)
        config = json.loads((bundle / "config.json").read_text())
        subprocess.run(["cp", "-a", guest_root(), bundle / "rootfs"], check=True)
        config["process"].update(terminal=False, args=["sh", "-c", command])
        config["process"]["env"] += [f"{name}={value}" for name, value in line["env"].items()]
        config["linux"]["cgroupsPath"] = f"{self.cgroup}/job"
        next(n for n in config["linux"]["namespaces"] if n["type"] == "network")["path"] = line[
            "netns"
        ]
        for source, target in self._mounts(line):
            config["mounts"].append(
                {"source": source, "destination": target, "type": "bind", "options": ["bind", "ro"]}
            )
        (bundle / "config.json").write_text(json.dumps(config))
        return self._run(f"{runtime} run --bundle {bundle} job")

    @staticmethod
    def _mounts(line):
        return [(line["ca_file"], line["ca_file"]), (line["resolv_conf"], "/etc/resolv.conf")]

    def runc(self, line, command):
        return self._oci("runc", line, command)

    def crun(self, line, command):
        return self._oci("crun", line, command)

    def gvisor(self, line, command):
        return self._oci("runsc --network=host --ignore-cgroups", line, command)

    def podman(self, line, command):
        volumes = " ".join(f"-v {source}:{target}:ro" for source, target in self._mounts(line))
        return self._run(
            f"{PODMAN} import --quiet {guest_tar()} guest >&2\n"
            f"{PODMAN} run --rm --cgroup-parent {self.cgroup} --ulimit nofile=1024:1024 "
            f"--ulimit nproc=1024:1024 --network ns:{line['netns']} --env-file {line['env_file']} "
            f"{volumes} guest sh -c {shlex.quote(command)}"
        )

    def containerd(self, line, command):
        config = self._keyweir.write("containerd.toml", 'disabled_plugins = ["cri", "opt"]')
        mounts = " ".join(
            f"--mount type=bind,src={source},dst={target},options=bind:ro"
            for source, target in self._mounts(line)
        )
        return self._run(
            f"cp -a {guest_root()} /run/root; containerd --config {config} 2>/run/log &\n"
            f"ctr run --rm --cgroup {self.cgroup}/job --with-ns network:{line['netns']} "
            f"--env-file {line['env_file']} {mounts} "
            f"--env PATH=/usr/bin:/bin --rootfs /run/root job /bin/sh -c {shlex.quote(command)}"
        )


RUNNERS = "runc", "crun", "gvisor", "podman", "containerd"


class Docker(Runners):
    """An engine of its own, with the images keyweir:latest and guest. Call it as `docker`."""

    def __init__(self, lab, keyweir, has_images=True):
        super().__init__(keyweir)
        scratch = keyweir.scratch
        self.env["DOCKER_HOST"] = f"unix://{scratch}/docker.sock"
        settings = {
            "hosts": [self.env["DOCKER_HOST"]],
            "dns": [lab.dns.address],
            "cgroup-parent": self.cgroup,
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "storage-driver": "vfs",
            "init-path": "/usr/bin/tini-static",
        }
        file = keyweir.write("daemon.json", json.dumps(settings))
        # It would leave a key in /etc/docker.
        private = (
            f"mount -t overlay -o lowerdir=/etc,upperdir={scratch}/etc,workdir={scratch}/w etc /etc"
        )
        (scratch / "etc").mkdir(), (scratch / "w").mkdir()
        with open(scratch / "docker.log", "wb") as log:
            engine = lab.host.popen(
                [*APART, f"{PRIVATE_STATE}{private}\ndockerd --config-file {file}; exit"],
                env=self.env,
                stdout=log,
                stderr=log,
            )
        self._engine = engine
        keyweir.callback(engine.wait)
        keyweir.callback(engine.kill)

        def answers():
            assert engine.poll() is None, (scratch / "docker.log").read_text()
            return self("info", check=False).returncode == 0

        wait_for(answers, "dockerd", 60)
        if not has_images:
            return
        subprocess.run(
            [REPOSITORY / "scripts/build-image", scratch / "image.tar", BUILD], check=True
        )
        self("load", "--input", scratch / "image.tar")
        self("import", guest_tar(), "guest")

    def pid_of(self, start):
        """Of the process whose command starts so. Docker's own numbers are of its namespace."""
        found = find(self._engine.pid, lambda process: process.cmdline()[: len(start)] == start)
        assert found, f"no container runs {start}"
        return found[0].pid

    def __call__(self, *arguments, program="docker", **options):
        return self._keyweir.namespace.run(program, *arguments, env=self.env, **options)


class Podman:
    """With the store in which this test's keyweir looks for images. Call it as `podman`."""

    def __init__(self, keyweir):
        self._namespace = keyweir.namespace
        self.env = {**keyweir.own_engines(), **keyweir.env}

    def __call__(self, *arguments, **options):
        return self._namespace.run("podman", *arguments, env=self.env, **options)
