"""OCI images made from scratch, and Debian's docker-registry to pull them from."""
import gzip
import hashlib
import io
import json
import pathlib
import shutil
import subprocess
import tarfile

import yaml

from .cache import cached
from .guest import python_root
from .unpacked import debian_package
from .waiting import wait_for

MEDIA = "application/vnd.oci.image."
LOGIN = "tester:correct-horse"
# The hash of that password, which only bcrypt will do for.
HTPASSWD = "tester:$2b$04$vUeffIPuGZwVphhLNSni9emDbrlGDgr99vUQtMjq3g1/fKEKXMRXm\n"


def entry(name, content=None, **fields):
    """One member of a tar: a folder if the name ends in "/". `fields` are TarInfo's."""
    info = tarfile.TarInfo(name)
    info.mode, info.mtime = 0o755 if name.endswith("/") else 0o644, 1_700_000_000
    info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
    content = content.encode() if isinstance(content, str) else content or b""
    info.size = len(content)
    for key, value in fields.items():
        setattr(info, key, value)
    return info, content


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=target)


def layer(*entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def busybox_layer():
    tools = "sh cat cut echo env find id ls sort stat true false".split()
    return layer(
        entry("bin/busybox", pathlib.Path(shutil.which("busybox")).read_bytes(), mode=0o755),
        *(symlink(f"bin/{tool}", "busybox") for tool in tools),
        entry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1234:2345::/home/app:/bin/sh\n"),
        entry("etc/group", "root:x:0:\napp:x:2345:\nvideo:x:44:other,app\n"),
    )


def write_layout(folder, layers, architecture="amd64", has_history=False, **config):
    """An OCI layout with one image, tagged "latest". Returns its digest."""
    (folder / "blobs/sha256").mkdir(parents=True)

    def blob(kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(content).hexdigest()
        (folder / "blobs/sha256" / digest).write_bytes(content)
        return {"mediaType": MEDIA + kind, "digest": f"sha256:{digest}", "size": len(content)}

    ids = [f"sha256:{hashlib.sha256(tar).hexdigest()}" for tar in layers]
    description = {
        "architecture": architecture,
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": ids},
    }
    if has_history:  # podman 4 cannot build on an image without it
        description["history"] = [{"created": "2023-11-14T00:00:00Z"} for _ in layers]
    manifest = blob(
        "manifest.v1+json",
        {
            "schemaVersion": 2,
            "config": blob("config.v1+json", description),
            "layers": [blob("layer.v1.tar+gzip", gzip.compress(tar, 1, mtime=0)) for tar in layers],
        },
    )
    manifest["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [manifest]}))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return manifest["digest"]


def python_layout():
    """As the official Python images are: `python3` is the command."""

    def fill(folder):
        tar = subprocess.check_output(["tar", "-c", "-C", python_root(), "."])
        write_layout(folder, [tar], Cmd=["python3"], Env=["LANG=C.UTF-8"])

    return cached(f"layout-{python_root().name}", fill)


def serve_as_docker_hub(lab, layout, name):
    """Serves the layout's image on the lab's internet, for a sandbox to pull as `name`."""
    hub = lab.origin("registry-1.docker.io")
    digest = json.loads((layout / "index.json").read_text())["manifests"][0]["digest"]

    def serve(path, digest, kind):
        headers = {"Content-Type": kind, "Docker-Content-Digest": digest}
        file = layout / "blobs" / digest.replace(":", "/")
        hub.routes[f"/v2/library/{name}/{path}"] = lambda exchange, _: exchange.reply(
            file.read_bytes(), headers=headers
        )

    for reference in "latest", digest:
        serve(f"manifests/{reference}", digest, MEDIA + "manifest.v1+json")
    for blob in (layout / "blobs/sha256").iterdir():
        serve(f"blobs/sha256:{blob.name}", f"sha256:{blob.name}", "application/octet-stream")
    hub.fallback = lambda exchange, request: exchange.reply(
        {}, status=200 if request.path == "/v2/" else 404
    )
    return hub


class Registry:
    """On the loopback of the namespace where keyweir runs."""

    host = "127.0.0.1:5000"

    def __init__(self, keyweir, wants_login=False):
        self._namespace = keyweir.namespace
        self.folder = folder = keyweir.scratch / "registry"
        folder.mkdir()
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
            "http": {"addr": self.host},
        }
        if wants_login:
            (folder / "htpasswd").write_text(HTPASSWD)
            config["auth"] = {"htpasswd": {"realm": "lab", "path": str(folder / "htpasswd")}}
        (folder / "config.yml").write_text(yaml.safe_dump(config))
        program = debian_package("docker-registry") / "usr/bin/docker-registry"
        with open(folder / "log", "w") as log:
            self._process = self._namespace.popen(
                [program, "serve", folder / "config.yml"], stdout=log, stderr=log
            )
        wait_for(lambda: self._namespace.run("ss", "-Hltn", f"src {self.host}").stdout, "registry")

    @property
    def downloads(self):
        """How many blobs it has served."""
        lines = (self.folder / "log").read_text().splitlines()
        return sum('"GET /v2/' in line and "/blobs/" in line for line in lines)

    def push(self, layout, name):
        self._namespace.run(
            "skopeo",
            "copy",
            "--dest-tls-verify=false",
            f"--dest-creds={LOGIN}",
            f"oci:{layout}",
            f"docker://{self.host}/{name}",
        )
        return f"{self.host}/{name}"

    def stand_in_for_docker_hub(self, keyweir):
        keyweir.write(
            keyweir.home / ".config/containers/registries.conf",
            f'[[registry]]\nprefix = "docker.io"\nlocation = "{self.host}"\ninsecure = true\n',
        )
        keyweir.own(keyweir.home)

    def stop(self):
        self._process.kill()
        self._process.wait()
