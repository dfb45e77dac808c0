"""Plain Debian for guests, and a mirror with real packages to install in it. Both are cached."""
import hashlib
import pathlib
import shlex
import subprocess
import tempfile

from .cache import cached
from .guest import _debian_source

# As Debian's slim images have it, and since an emulated guest is slow.
DPKG_OPTIONS = [
    "force-unsafe-io",
    *(f"path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "info", "locale")),
]
PACKAGES = "binutils ca-certificates curl git npm openjdk-17-jre-headless sudo".split()
# The lab's index is not signed.
SOURCES = "deb [trusted=yes] http://deb.debian.org/debian {suite} main\n"
RECOMPRESS = """ar x "$1"
for part in *.tar.xz; do xz -dc $part | zstd -1q -o ${part%xz}zst; rm $part; done
rm "$1"; ar rc "$1" debian-binary control.tar* data.tar*"""


def _run(*argv, **options):
    return subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, **options)


def _name(kind, *recipe):
    return f"debian-{kind}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"


def _source(suite):
    """The machine's own source, with its own release unless `suite` names another."""
    address, own_suite = _debian_source()
    return address, suite or own_suite


def plain_root(*packages, suite=None, steps=()):
    """The essential packages, apt and these, so without ca-certificates or sudo.

    `steps` are lines for sh, which run in that root on this machine. A guest would take minutes.
    """
    address, suite = _source(suite)

    def fill(root):
        _run(
            *("mmdebstrap", "--quiet", "--variant=apt", "--skip=output/dev"),
            *(f"--dpkgopt={option}" for option in DPKG_OPTIONS),
            *(f"--include={package}" for package in packages),
            *(f'--customize-hook=chroot "$1" sh -c {shlex.quote(step)}' for step in steps),
            *(suite, root, f"deb {address} {suite} main"),
        )
        (root / "etc/apt/sources.list").write_text(SOURCES.format(suite=suite))

    return cached(_name("plain", suite, DPKG_OPTIONS, SOURCES, *packages, *steps), fill)


def package_files(*packages):
    """A folder with the .deb of each."""

    def fill(folder):
        _run("apt-get", "-qq", "-oAPT::Sandbox::User=root", "download", *packages, cwd=folder)

    return cached(_name("packages", _debian_source()[1], *packages), fill)


def _download(pool, root, packages, suite):
    """`packages`, and all that they need beyond `root`, from this machine's own source."""
    address, suite = _source(suite)
    with tempfile.TemporaryDirectory() as name:
        state = pathlib.Path(name)
        (state / "lists/partial").mkdir(parents=True)
        (state / "sources.list").write_text(f"deb {address} {suite} main\n")
        settings = {
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State": state,
            "Dir::State::Status": root / "var/lib/dpkg/status",
            "Dir::Cache": state,
            "APT::Sandbox::User": "root",
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        _run(*apt, "update")
        _run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
        for package in state.glob("archives/*.deb"):
            # apt spells the colon of an epoch as %3a, which a mirror's names leave out.
            (pool / package.name.replace("%3a", "-")).write_bytes(package.read_bytes())


def _mirror_files(root, packages, suite):
    """The packages' contents are Debian's, in zstd, which unpacks far faster than their xz."""

    def fill(folder):
        pool, dists = folder / "debian/pool", folder / "debian/dists" / suite
        pool.mkdir(parents=True)
        _download(pool, root, packages, suite)
        for package in list(pool.iterdir()):
            with tempfile.TemporaryDirectory() as parts:
                _run("sh", "-ec", RECOMPRESS, "sh", package, cwd=parts)
        index = _run("dpkg-scanpackages", "pool", cwd=pool.parent, capture_output=True).stdout
        (dists / "main/binary-amd64").mkdir(parents=True)
        (dists / "main/binary-amd64/Packages").write_bytes(index)
        (dists / "Release").write_text(
            f"Codename: {suite}\nDate: Sat, 01 Jan 2000 00:00:00 UTC\n"
            "Architectures: amd64\nComponents: main\nSHA256:\n"
            f" {hashlib.sha256(index).hexdigest()} {len(index)} main/binary-amd64/Packages\n"
        )

    return cached(_name("mirror", root.name, packages, RECOMPRESS), fill)


def mirror(lab, root=None, packages=PACKAGES, suite=None):
    """The lab's deb.debian.org, from which `root`, by default the plain one, gets `packages`."""
    suite = _source(suite)[1]
    folder = _mirror_files(root or plain_root(), packages, suite)
    origin = lab.origin("deb.debian.org")
    for file in filter(pathlib.Path.is_file, folder.rglob("*")):
        path = f"/{file.relative_to(folder)}"
        for spelling in path, path.replace("+", "%2b").replace("~", "%7e"):
            origin.routes[spelling] = lambda exchange, _, file=file: exchange.reply(
                file.read_bytes()
            )
    for name in "InRelease", "Release.gpg":
        origin.routes[f"/debian/dists/{suite}/{name}"] = lambda exchange, _: (
            exchange.reply(status=404)
        )
    return origin
