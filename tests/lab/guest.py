"""Small Debian roots for guests. Each is built once and cached."""
import hashlib
import os
import pathlib
import re
import subprocess

from .cache import cached

PACKAGES = "busybox,curl,ca-certificates,dash,coreutils"
PYTHON_PACKAGES = f"{PACKAGES},git,python3,python3-pip"


def _debian_source():
    """The machine's own source of Debian's main archive, whatever else apt knows."""
    listing = subprocess.run(
        [
            "apt-get",
            "indextargets",
            "--format",
            "$(REPO_URI) $(RELEASE)",
            "Origin: Debian",
            "Label: Debian",
            "Component: main",
            "Identifier: Packages",
        ],
        check=True,
        capture_output=True,
        text=True,
    ).stdout
    found = re.search(r"^(\S+) ([a-z]+)$", listing, re.MULTILINE)
    assert found, "apt lists no Debian archive; run apt-get update"
    return found.groups()


def _add_system_files(root):
    """Adds the folders and files that the packages' install scripts would have made."""
    for folder in "proc", "sys", "dev", "run", "tmp", "root", "etc/ssl/certs":
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/tmp:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nagent:x:1000:\n")
    roots = sorted((root / "usr/share/ca-certificates/mozilla").iterdir())
    (root / "etc/ssl/certs/ca-certificates.crt").write_bytes(
        b"".join(file.read_bytes() for file in roots)
    )
    for tool in "ip ping nc nslookup grep sed awk find tar ps mount hostname xargs".split():
        (root / "usr/bin" / tool).symlink_to("/bin/busybox")


def _make(root, packages):
    address, suite = _debian_source()
    mode = "chrootless" if os.geteuid() else "root"
    subprocess.run(
        [
            "mmdebstrap",
            "--quiet",
            "--variant=extract",
            f"--include={packages}",
            f"--mode={mode}",
            "--skip=output/dev",
            suite,
            root,
            f"deb {address} {suite} main",
        ],
        check=True,
        stdin=subprocess.DEVNULL,
    )
    _add_system_files(root)


def _cached_root(name, fill):
    recipe = hashlib.sha256(pathlib.Path(__file__).read_bytes()).hexdigest()[:12]
    return cached(f"{name}-{recipe}", fill)


def guest_root():
    """With a shell, curl and busybox."""
    return _cached_root("guest", lambda root: _make(root, PACKAGES))


def python_root():
    """The same with git, Python and pip, compiled ahead since an emulated guest is slow at that."""

    def fill(root):
        _make(root, PYTHON_PACKAGES)
        for marker in root.glob("usr/lib/python3*/EXTERNALLY-MANAGED"):
            marker.unlink()
        subprocess.run(
            ["chroot", root, "python3", "-m", "compileall", "-qq", "/usr/lib"], check=False
        )

    return _cached_root("python", fill)
