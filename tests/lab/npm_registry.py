"""The lab's registry.npmjs.org, which serves the real packages of a lock file."""
import collections
import hashlib
import json
import subprocess
import urllib.parse

from .cache import cached


def download(folder, name, version):
    """Fetches a package's tarball into `folder`, and returns its path."""
    command = ["npm", "pack", "--silent", f"{name}@{version}"]
    done = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True)
    return folder / done.stdout.strip()


def _manifests(lock_file):
    for path, entry in json.loads(lock_file.read_text())["packages"].items():
        if path:
            yield {"name": path.rpartition("node_modules/")[2], **entry}


def _suits_guests(manifest):
    platform = {"os": "linux", "cpu": "x64", "libc": "glibc"}
    return all(value in manifest.get(key, [value]) for key, value in platform.items())


def _tarball_path(manifest):
    name = manifest["name"]
    return f"{name}/-/{name.rpartition('/')[2]}-{manifest['version']}.tgz"


def _tarballs(lock_file):
    def fill(folder):
        for manifest in filter(_suits_guests, _manifests(lock_file)):
            file = folder / _tarball_path(manifest)
            file.parent.mkdir(parents=True, exist_ok=True)
            download(folder, manifest["name"], manifest["version"]).rename(file)

    return cached(f"tarballs-{hashlib.sha256(lock_file.read_bytes()).hexdigest()[:12]}", fill)


def registry(lab, lock_file):
    """Other platforms' packages are listed but have no tarball. Anything else gets 404."""
    origin, tarballs = lab.origin("registry.npmjs.org"), _tarballs(lock_file)
    versions = collections.defaultdict(dict)
    for manifest in _manifests(lock_file):
        url = f"{origin.url}/{_tarball_path(manifest)}"
        manifest["dist"] = {"tarball": url, "integrity": manifest["integrity"]}
        versions[manifest["name"]][manifest["version"]] = manifest

    def answer(exchange, request):
        name = urllib.parse.unquote(request.path).lstrip("/")
        if name in versions:
            exchange.reply({"name": name, "versions": versions[name], "dist-tags": {}})
        elif (tarballs / name).is_file():
            exchange.reply((tarballs / name).read_bytes())
        else:
            exchange.reply({"error": "Not found"}, status=404)

    origin.fallback = answer
    return origin
