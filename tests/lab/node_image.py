"""A stand-in for Docker Hub's node:22, which the lab cannot reach.

Like the original it is Debian with git and npm 10, has the user `node`, and lacks sudo and ripgrep.
Its Node is Debian 13's, version 20.
"""
import subprocess

from . import debian, npm_registry
from .cache import cached

NAME = "node:22"
SUITE = "trixie"
PACKAGES = "ca-certificates curl git nodejs passwd procps".split()
NPM_VERSION = "10.9.4"
ADD_NPM_AND_USER = """cp -a "$1/." .
mkdir -p usr/local/lib/node_modules/npm
tar -xf "$2" --strip-components=1 --no-same-owner -C usr/local/lib/node_modules/npm
rm "$2"
for tool in npm npx; do ln -s ../lib/node_modules/npm/bin/$tool-cli.js usr/local/bin/$tool; done
chroot . useradd --uid 1000 --create-home node"""


def _base():
    return debian.plain_root(*PACKAGES, suite=SUITE)


def root():
    def fill(folder):
        npm = npm_registry.download(folder, "npm", NPM_VERSION)
        subprocess.run(["sh", "-ec", ADD_NPM_AND_USER, "sh", _base(), npm], cwd=folder, check=True)

    return cached(f"{_base().name}-npm-{NPM_VERSION}", fill)


def debian_mirror(lab):
    """The lab's deb.debian.org, with what an agent's setup adds to this image."""
    return debian.mirror(lab, _base(), ["ripgrep", "sudo"], SUITE)
