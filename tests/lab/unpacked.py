"""Programs for tests that are fetched into the cache instead of being installed."""
import hashlib
import pathlib
import shutil
import subprocess

from .cache import cached


def debian_package(name):
    """The files of a Debian package. Installing a server would start it on the real network."""

    def fill(folder):
        subprocess.run(
            ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", name],
            cwd=folder,
            check=True,
        )
        (archive,) = folder.glob("*.deb")
        subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)
        archive.unlink()

    return cached(f"debian-{name}", fill)


def node_modules(project):
    """The node_modules folder that the lock file in the folder `project` describes."""
    files = [pathlib.Path(project, name) for name in ("package.json", "package-lock.json")]

    def fill(folder):
        for file in files:
            shutil.copy(file, folder)
        subprocess.run(
            ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True
        )

    digest = hashlib.sha256(files[1].read_bytes()).hexdigest()[:12]
    return cached(f"node-{digest}", fill) / "node_modules"
