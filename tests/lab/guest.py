"""A small Debian root for guests, with a shell, curl and busybox. Built once and cached."""
import fcntl
import hashlib
import os
import pathlib
import re
import shutil
import subprocess

PACKAGES = "busybox,curl,ca-certificates,dash,coreutils"


def cache_home():
    return pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache")


def _debian_source():
    """The machine's own source of Debian's main archive, whatever else apt knows."""
    listing = subprocess.run(
        ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Origin: Debian",
         "Label: Debian", "Component: main", "Identifier: Packages"],
        check=True, capture_output=True, text=True).stdout
    found = re.search(r"^(\S+) ([a-z]+)$", listing, re.MULTILINE)
    assert found, "apt lists no Debian archive; run apt-get update"
    return found.groups()


def _furnish(root):
    """Adds what packages' own scripts would have made."""
    for folder in "proc", "sys", "dev", "run", "tmp", "root", "etc/ssl/certs":
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/tmp:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\nagent:x:1000:\n")
    roots = sorted((root / "usr/share/ca-certificates/mozilla").iterdir())
    (root / "etc/ssl/certs/ca-certificates.crt").write_bytes(
        b"".join(file.read_bytes() for file in roots))
    for tool in "ip ping nc nslookup grep sed awk find tar ps mount hostname xargs".split():
        (root / "usr/bin" / tool).symlink_to("/bin/busybox")


def guest_root():
    recipe = hashlib.sha256(pathlib.Path(__file__).read_bytes()).hexdigest()[:12]
    root = cache_home() / "keyweir-lab" / f"guest-{recipe}"
    if root.exists():
        return root
    root.parent.mkdir(parents=True, exist_ok=True)
    with open(root.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            draft = root.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            address, suite = _debian_source()
            subprocess.run(["mmdebstrap", "--quiet", "--variant=extract", f"--include={PACKAGES}",
                            "--skip=output/dev", suite, draft, f"deb {address} {suite} main"],
                           check=True, stdin=subprocess.DEVNULL)
            _furnish(draft)
            draft.rename(root)
    return root
