"""Builds a store of shadows without a guest, as vm-launcher/shadows/format.h describes it.

This is also the record of version 1 of that format: later builds must read what it writes.
"""
import hashlib
import os
import shutil
import stat
import subprocess

AS_IS, REDACTED, HIDDEN = range(3)
HIDE, SHADOW, SECRET_SOURCE, EXPOSE, RUN_BY_GIT, INSPECT, CALLED_BY_HOOK = (
    1 << bit for bit in range(7)
)


def fields(**values):
    """A name-value list. Bytes are a nested list, and None is left out."""

    def encode(name, value):
        if isinstance(value, int):
            value = value.to_bytes(8, "big")
        elif not isinstance(value, bytes):
            value = os.fsencode(value) + b"\0"
        return name.encode() + b"\0" + len(value).to_bytes(4, "big") + value

    return b"".join(encode(name, value) for name, value in values.items() if value is not None)


def git(folder, *arguments):
    settings = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "safe.directory=*"]
    return subprocess.run(
        ["git", *settings, "-C", folder, *arguments],
        check=True,
        stdout=subprocess.PIPE,
        text=True,
        env={"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"},
    ).stdout.strip()


def snapshot(folder):
    """The mode and the content of all that is below a folder, by relative path."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, folder)] = (mode, content)
    return found


class Store:
    """The store of a run that had `source` as its only volume, at /app."""

    def __init__(self, keyweir, source=None, id="job", private=True, rules=(), sandboxfile=None):
        self._keyweir = keyweir
        self.id = id
        self.source = source or keyweir.folder
        self.folder = keyweir.state / "changes" / id
        self.guest = self.folder / "guest"
        self.files = self.guest / "files/0"
        (self.guest / "redacted").mkdir(parents=True)
        self.files.parent.mkdir()
        volume = fields(source=self.source, target="/app", is_private=private)
        (self.folder / "plan").write_bytes(
            fields(version=1, volume=volume, shadows=self.folder, disk_size=1 << 30)
            + fields(sandboxfile=sandboxfile and self.source / sandboxfile)
            + b"".join(self.rule(name, effects) for name, effects in dict(rules).items())
        )

    def rule(self, name, effects):
        return fields(rule=fields(path=self.source / name, effects=effects))

    def take_over(self, name, view=AS_IS, shown=None):
        """Notes the origin, if the host has the file. Returns the place for its shadow."""
        host, key = self.source / name, os.path.normpath(f"0/{name}")
        copy = hashlib.sha256(os.fsencode(key))
        if os.path.lexists(host) and not os.path.lexists(self.files / name):
            status = host.lstat()
            content = os.fsencode(os.readlink(host)) if host.is_symlink() else None
            if stat.S_ISREG(status.st_mode):
                content = host.read_bytes()
            origin = fields(
                path=key,
                view=view,
                mode=status.st_mode,
                size=status.st_size,
                inode=status.st_ino,
                changed_ns=status.st_ctime_ns,
                sha256=None if content is None else hashlib.sha256(content).digest(),
                redacted_copy=copy.digest() if view == REDACTED else None,
            )
            with open(self.guest / "origins", "ab") as journal:
                journal.write(fields(origin=origin))
        if shown is not None:
            (self.guest / "redacted" / copy.hexdigest()).write_text(shown)
        (self.files / name).parent.mkdir(parents=True, exist_ok=True)
        return self.files / name

    def write(self, name, content, mode=0o644, **origin):
        path = self.take_over(name, **origin)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)

    def link(self, name, target):
        self.take_over(name).symlink_to(target)

    def remove(self, name):
        """Leaves a whiteout."""
        host = self.source / name
        for below in snapshot(host) if host.is_dir() and not host.is_symlink() else ():
            self.take_over(f"{name}/{below}")
        shutil.rmtree(self.files / name, ignore_errors=True)
        os.mknod(self.take_over(name), stat.S_IFSOCK | stat.S_ISVTX)

    def work(self, script):
        """Runs a shell script in a copy of the volume, and makes shadows of what it changes."""
        copy = self._keyweir.scratch / f"copy-{self.id}"
        shutil.copytree(self.source, copy, symlinks=True)
        env = {"PATH": os.environ["PATH"], "EMAIL": "g@example.com"}
        env.update(GIT_AUTHOR_NAME="Guest", GIT_COMMITTER_NAME="Guest")
        subprocess.run(["sh", "-ec", script], cwd=copy, env=env, check=True)
        before, after = snapshot(self.source), snapshot(copy)
        for name, (mode, content) in after.items():
            if before.get(name) == (mode, content):
                continue
            if stat.S_ISDIR(mode):
                self.take_over(name).mkdir(exist_ok=True)
                (self.files / name).chmod(stat.S_IMODE(mode))
                continue
            for below in (path for path in before if path.startswith(f"{name}/")):
                self.take_over(below)
            shutil.rmtree(self.files / name, ignore_errors=True)
            if stat.S_ISLNK(mode):
                self.link(name, content)
            else:
                self.write(name, content, stat.S_IMODE(mode))
        for name in before.keys() - after.keys():
            if (copy / name).parent.is_dir() and not (copy / name).parent.is_symlink():
                self.remove(name)
        return copy

    def __call__(self, command, *arguments, **options):
        self._keyweir.own(self._keyweir.state)
        return self._keyweir(command, self.id, *arguments, **options)

    def finish(self):
        """What the supervisor has done when a run ends. Returns the closing summary."""
        program = self._keyweir.build / "keyweir-changes"
        return subprocess.check_output([program, "finish", self.folder], text=True)
