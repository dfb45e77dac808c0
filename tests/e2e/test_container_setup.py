"""What the init does for engines, shown with stand-ins. test_containers.py has the real ones."""
import json

import pytest

pytestmark = pytest.mark.vm
AS_ROOT = ["--user", "root"]
WRAPPER = "/dev/.keyweir/bin/runc"


def install(box, *paths):
    """Each stand-in prints its name and arguments."""
    for path in paths:
        script = '#!/bin/sh\necho "$0" "$@"\n'
        result = box.exec(f"cat >{path} && chmod +x {path}", script, options=AS_ROOT)
        assert result.returncode == 0, result


def test_an_engine_changes_no_volume(keyweir):
    targets = {
        "run": "/var/run",
        "local": "/usr/local",
        "settings": "/etc/containers",
        "lib": "/var/lib",
    }
    host = keyweir.folder / "host"
    for name in *targets, "local/sbin":
        (host / name).mkdir(parents=True)
    for name in "docker.pid", "docker.sock":
        (host / "run" / name).write_text("the host's")
    before = set(host.rglob("*"))
    box = keyweir.detach(volumes=[f"{host / name}:{path}" for name, path in targets.items()])
    install(box, "/usr/bin/runc", "/usr/bin/dockerd", "/usr/bin/podman")
    assert box.sh(f"{WRAPPER} --version") == "/usr/bin/runc --version\n"
    assert set(host.rglob("*")) == before
    assert (host / "run/docker.sock").read_text() == "the host's"


def test_an_engines_state_hides_no_volume(keyweir):
    (keyweir.folder / "out").mkdir()
    box = keyweir.detach(volumes=["./out:/run/containerd/out"])
    install(box, "/usr/bin/dockerd")
    box.sh("mkdir -p /run/containerd/out && echo kept >/run/containerd/out/file")
    assert (keyweir.folder / "out/file").read_text() == "kept\n"


def test_the_wrapper_adds_trust_and_keeps_the_rest(keyweir):
    box = keyweir.detach()
    box.sh("rm -rf /usr/local/sbin")  # as in Alpine
    install(box, "/usr/bin/dockerd", "/usr/bin/runc")
    own_mount = {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}
    kept = {"root": {"path": "rootfs"}, "linux": {"seccomp": {"value": 2**64 - 1}}}
    odd = 'ODD="]}\\'
    config = {**kept, "process": {"env": [odd, "SSL_CERT_FILE=/own"]}, "mounts": [own_mount]}
    box.exec("mkdir /bundle && cat >/bundle/config.json", json.dumps(config, indent=1))
    # A runtime may be the first process of a namespace, as the init is.
    call = "--log log create --bundle /bundle one"
    assert box.sh(f"busybox unshare -pf /usr/local/sbin/runc {call}") == f"/usr/bin/runc {call}\n"

    config = json.loads(box.sh("cat /bundle/config.json"))
    env, (first, ours) = config.pop("process")["env"], config.pop("mounts")
    assert config == kept and first == own_mount and odd in env
    assert [item for item in env if item.startswith("SSL_CERT_FILE=")] == [
        f"SSL_CERT_FILE={ours['destination']}/ca-certificates.crt"
    ]
    authority = box.sh("cat /usr/local/share/ca-certificates/keyweir-boot-0.crt")
    assert authority in box.sh(f"cat {ours['source']}/ca-certificates.crt")

    # A client hears why dockerd ended, and the log keeps what an earlier one wrote.
    ask = "curl -sS --unix-socket /var/run/docker.sock http://docker/_ping"
    assert "dockerd --host=fd://" in box.sh(ask)
    box.sh(ask)
    assert box.sh("grep -c dockerd /var/log/dockerd.log") == "2\n"
