"""Images from podman's and Docker's stores, and from a pipe."""
import gzip
import json
import pathlib
import subprocess

import pytest

from lab import sandboxfile
from lab.containers import Docker, Podman
from lab.images import Registry, busybox_layer, entry, layer, write_layout

vm = pytest.mark.vm
slow = pytest.mark.slow
SHOW = ["--", "cat", "/version"]


def build(keyweir, engine, name, version):
    """Builds an image whose /version has that text."""
    context = keyweir.scratch / "context"
    context.mkdir(exist_ok=True)
    (context / "root.tar").write_bytes(busybox_layer())
    (context / "version").write_text(version)
    (context / "Dockerfile").write_text("FROM scratch\nADD root.tar /\nCOPY version /\n")
    engine("build", "--quiet", "-t", name, context)


def publish(keyweir, registry, name):
    """An image of that name in the registry, whose /version is "public"."""
    layout = keyweir.scratch / "public"
    write_layout(layout, [busybox_layer(), layer(entry("version", "public"))])
    registry.push(layout, name)
    return layout


def digests(keyweir):
    rows = json.loads(keyweir("image", "ls", "--json").stdout)
    return {row["name"]: row["digest"] for row in rows}


def asked_for(registry):
    return (registry.folder / "log").read_text().count("/manifests/")


@pytest.fixture
def hub(keyweir):
    registry = Registry(keyweir)
    registry.stand_in_for_docker_hub(keyweir)
    yield registry
    registry.stop()


@vm
@slow
def test_what_podman_built_comes_before_a_registry_and_a_rebuild_is_noticed(keyweir, hub):
    podman = Podman(keyweir)
    publish(keyweir, hub, "library/myapp:latest")
    before = asked_for(hub)
    build(keyweir, podman, "myapp", "one")
    first = keyweir("run", "--image", "myapp", *SHOW)
    assert first.stdout == "one" and "taking myapp:latest from podman's" in first.stderr, first
    again = keyweir("run", "--image", "myapp", *SHOW)
    assert again.stdout == "one" and "taking" not in again.stderr

    keys = {"image": "myapp", "setup": ["cat /version >/prepared"]}
    assert keyweir.run("cat /prepared", **keys).stdout == "one"
    build(keyweir, podman, "myapp", "two")
    assert keyweir.run("cat /prepared", **keys).stdout == "two"

    podman("rmi", "myapp")
    assert keyweir("run", "--image", "myapp", *SHOW).stdout == "two"
    assert asked_for(hub) == before

    assert keyweir("image", "pull", "myapp").returncode == 0
    assert keyweir("run", "--image", "myapp", *SHOW).stdout == "public"


def take(keyweir, *options):
    """A start that gets its image, and fails before the boot for lack of the volume's owner."""
    return keyweir("run", *options, "--user", "nobody-here", "-v", ".:/w", "--", "true")


def test_only_the_user_gets_an_image_from_podmans_store(keyweir, hub):
    build(keyweir, Podman(keyweir), "private", "one")
    keyweir.write("Sandboxfile", sandboxfile(image="private"))
    stranger = keyweir("run")
    assert stranger.returncode == 2, stranger.stderr
    assert "use from podman's or Docker's store the image private:latest" in stranger.stderr

    keyweir.config = {"tenants": {"team": {"images": ["*"]}}}
    tenant = keyweir("run", "-f", "Sandboxfile", "--tenant", "team")
    assert "could not pull private:latest" in tenant.stderr
    assert digests(keyweir) == {}

    assert "store the image private:latest" in keyweir("trust").stdout
    assert "from podman's store" in take(keyweir).stderr
    assert digests(keyweir)["private:latest"].startswith("podman:")

    tenant = keyweir("run", "-f", "Sandboxfile", "--tenant", "team")
    assert tenant.returncode == 2 and "is a copy from podman's store" in tenant.stderr
    keyweir.write("other/Sandboxfile", sandboxfile(image="private"))
    stranger = keyweir("run", cwd=keyweir.folder / "other")
    assert stranger.returncode == 2 and "needs your approval" in stranger.stderr


@slow
def test_what_podman_only_pulled_needs_no_approval_but_a_build_over_it_does(keyweir, hub):
    podman = Podman(keyweir)
    publish(keyweir, hub, "library/base:1")
    podman("pull", "--quiet", "docker.io/library/base:1")
    keyweir.write("Sandboxfile", sandboxfile(image="base:1"))
    assert "pulling base:1" in take(keyweir).stderr
    assert digests(keyweir)["base:1"].startswith("sha256:")

    assert keyweir("image", "rm", "base:1").returncode == 0
    build(keyweir, podman, "docker.io/library/base:1", "mine")
    assert "needs your approval" in take(keyweir).stderr
    build(keyweir, podman, "quay.example/other/tool:1", "another registry's")
    assert "could not pull tool:1" in take(keyweir, "--image", "tool:1").stderr


@vm
@slow
def test_dockers_store_serves_too_and_the_newer_build_wins(lab, keyweir, hub):
    docker = Docker(lab, keyweir, has_images=False)
    publish(keyweir, hub, "acme/myapp:latest")
    before = asked_for(hub)
    build(keyweir, Podman(keyweir), "acme/myapp", "podman's")
    build(keyweir, docker, "acme/myapp", "Docker's")
    result = keyweir("run", "--image", "acme/myapp", *SHOW)
    assert result.stdout == "Docker's", result.stderr

    saved = keyweir.scratch / "saved.tar"
    docker("save", "--output", saved, "acme/myapp")
    assert keyweir("image", "import", "-", "piped", input=saved.read_bytes()).returncode == 0
    assert keyweir("run", "--image", "piped", *SHOW).stdout == "Docker's"

    keyweir.env["DOCKER_HOST"] = f"unix://{keyweir.scratch}/stopped.sock"
    stopped = keyweir("run", "--image", "acme/myapp", *SHOW)
    assert stopped.stdout == "Docker's" and "docker could not be asked" in stopped.stderr
    assert asked_for(hub) == before


@pytest.mark.parametrize(
    "dockers_time, newer",
    [
        ("2026-05-01T05:30:00.5-07:00", "docker"),
        ("2026-05-01T13:30:00+02:00", "podman"),
        ("2026-05-01T12:00:00.25Z", "docker"),
    ],
)
def test_the_newer_image_wins_whatever_its_builders_time_zone(keyweir, dockers_time, newer):
    programs = keyweir.scratch / "bin"
    for engine, time in ("podman", "2026-05-01T12:00:00Z"), ("docker", dockers_time):
        script = f"#!/bin/sh\n[ $1 = image ] && echo '{'a' * 64} \"{time}\"'\n"
        keyweir.write(programs / engine, script).chmod(0o755)
    keyweir.env["PATH"] = f"{programs}:{keyweir.env['PATH']}"
    assert f"taking myapp:latest from {newer}'s store" in take(keyweir, "--image", "myapp").stderr


@pytest.mark.parametrize("form", ["docker-archive", "oci-archive", "gzip", "root"])
def test_an_image_comes_through_a_pipe(keyweir, form):
    files = layer(entry("etc/version", "piped"))
    write_layout(keyweir.scratch / "layout", [files])
    archive = keyweir.scratch / "archive.tar"
    transport = "oci-archive" if form == "oci-archive" else "docker-archive"
    subprocess.run(
        ["skopeo", "copy", "-q", f"oci:{keyweir.scratch}/layout", f"{transport}:{archive}"],
        check=True,
    )
    content = {"root": files, "gzip": gzip.compress(archive.read_bytes())}.get(form)
    content = content or archive.read_bytes()
    result = keyweir("image", "import", "-", "piped", input=content)
    assert result.returncode == 0, result.stderr
    stored, out = keyweir.state / "images/piped:latest", keyweir.scratch / "out"
    before = stored.read_bytes()
    subprocess.run(["fsck.erofs", f"--extract={out}", stored], check=True)
    assert pathlib.Path(out, "etc/version").read_text() == "piped"

    for broken in b"", content[: 200 if form == "gzip" else 515]:
        result = keyweir("image", "import", "-", "piped", input=broken)
        assert result.returncode == 125 and "could not import piped:latest" in result.stderr
        assert stored.read_bytes() == before
