"""Debian's Docker, Compose and podman in a guest, with default settings and an ordinary user."""
import shlex
import subprocess

import pytest
import yaml

from lab import Keyweir, Lab, debian, guest_root
from lab.cache import cached
from lab.images import serve_as_docker_hub, write_layout

pytestmark = [
    pytest.mark.vm,
    pytest.mark.slow,
    pytest.mark.timeout(3600),
    pytest.mark.xdist_group("containers"),
]
KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
PACKAGES = (
    "aardvark-dns bindfs ca-certificates crun curl docker-compose docker.io fuse3 iptables "
    "netavark nodejs podman uidmap wget"
)
RELEASES = {
    "bookworm": f"{PACKAGES} slirp4netns",  # Docker 20.10, Compose 1, podman 4 with iptables
    "trixie": f"{PACKAGES} docker-buildx docker-cli nftables passt python3",  # 26, 2, 5 with nft
}
IMAGE = "docker.io/library/tools"
AS_ROOT = ["--user", "root"]
RETRY = "--retry 30 --retry-delay 1 --retry-all-errors"
ENGINES = pytest.mark.parametrize("engine", ["docker", "podman", "rootless podman"])


def tools_layout():
    """An image with a shell, curl and busybox."""

    def fill(folder):
        tar = ["tar", "-c", "--exclude=share/[dilm]*", "--exclude=gconv", "-C", guest_root(), "."]
        layers = [subprocess.check_output(tar)]
        write_layout(folder, layers, has_history=True, Env=["PATH=/usr/bin:/bin"])

    return cached(f"layout-of-tools-{guest_root().name}", fill)


class Machine:
    """A guest whose user is `dev`, with one API that it may call and one that it may not."""

    def __init__(self, lab, keyweir, release):
        self.api, self.other = lab.origin("api.openai.com"), lab.origin()
        self.hub = serve_as_docker_hub(lab, tools_layout(), "tools")
        self.keyweir = keyweir
        keyweir.env["OPENAI_API_KEY"] = KEY
        self.keys = {
            "image": str(debian.plain_root(*RELEASES[release].split(), suite=release)),
            "allow": [self.api.name, "preset:docker"],
            "secrets": ["OPENAI_API_KEY"],
            "persist": True,
        }
        assert keyweir.run("useradd -m dev", **self.keys).returncode == 0
        self.start()

    def start(self):
        self.box = self.keyweir.detach(
            user="dev", workdir="/home/dev", ports=["8080:8080"], memory="1G", **self.keys
        )

    def exec(self, engine, arguments, input=""):
        command = f"{engine.split()[-1]} {arguments}"
        return self.box.exec(command, input, options=AS_ROOT if engine == "podman" else [])

    def sh(self, engine, arguments, input=""):
        result = self.exec(engine, arguments, input)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def run(self, engine, script, options=""):
        return self.sh(engine, f"run --rm {options} {IMAGE} sh -ec {shlex.quote(script)}")


@pytest.fixture(scope="module", params=RELEASES)
def machine(request):
    with Lab() as lab, Keyweir(lab) as keyweir:
        yield Machine(lab, keyweir, request.param)


def test_dockerd_starts_at_first_use_and_says_why_if_it_cannot(machine):
    machine.box.stop()
    machine.start()
    box, daemons = machine.box, "cat /proc/[0-9]*/comm | grep -c dockerd; true"
    assert box.sh(daemons) == "0\n"
    box.exec("mkdir -p /etc/docker && echo broken >/etc/docker/daemon.json", options=AS_ROOT)
    failed = box.exec("docker ps")
    box.exec("rm /etc/docker/daemon.json", options=AS_ROOT)
    assert failed.returncode and "/etc/docker/daemon.json" in failed.stderr, failed
    assert box.sh("docker info --format {{.Driver}}") == "overlay2\n"
    assert box.sh(daemons) == "1\n"


@ENGINES
@pytest.mark.parametrize("options", ["", "--network host --privileged"])
def test_a_container_calls_an_allowed_api_and_is_refused_another(machine, engine, options):
    api, other = machine.api, machine.other
    api.requests.clear()
    script = f"""
        curl -sSo /dev/null {api.url} -H "Authorization: Bearer $OPENAI_API_KEY"
        echo $OPENAI_API_KEY
        curl -s {other.url} || echo $?
        curl -s http://{other.ipv4} || echo refused"""
    placeholder, *refusals = machine.run(engine, script, f"-e OPENAI_API_KEY {options}").split()
    assert [request.headers["Authorization"] for request in api.requests] == [f"Bearer {KEY}"]
    assert placeholder != KEY and refusals == ["6", "refused"]
    assert machine.box.log.find("dns", host=other.name, verdict="deny")
    assert not machine.box.log.find("dns", host="docker.io", verdict="deny")
    assert not other.connections


@ENGINES
def test_other_clients_and_exec_trust_the_gate(machine, engine):
    url = f"{machine.api.url}/{engine[0]}"
    # The guest lends its programs and their libc. The store of certificates is still the image's.
    lent = "-v /usr:/usr:ro -v /usr/lib:/lib:ro -v /usr/lib64:/lib64:ro"
    machine.sh(engine, f"run -d --name clients {lent} {IMAGE} /bin/sleep infinity")
    script = f"""
        python3 -c 'import urllib.request; urllib.request.urlopen("{url}/python")'
        node -e 'require("https").get("{url}/node", reply => reply.resume())'
        wget -qO /dev/null {url}/wget
        /usr/lib/apt/apt-helper -qo APT::Sandbox::User=root download-file {url}/apt /tmp/reply"""
    try:
        machine.sh(engine, f"exec clients sh -ec {shlex.quote(script)}")
    finally:
        machine.sh(engine, "kill clients")
        machine.sh(engine, "rm clients")
    paths = {request.path for request in machine.api.requests}
    assert {f"/{engine[0]}/{client}" for client in ("python", "node", "wget", "apt")} <= paths


def test_a_container_keeps_trusting_its_own_authority(machine):
    own = "-----BEGIN CERTIFICATE-----\nb3du\n-----END CERTIFICATE-----\n"
    machine.box.exec("mkdir -p 'a&b' && cat >'a&b/own.pem'", own)
    options = """-v "$PWD/a&b:/certs" -e NODE_EXTRA_CA_CERTS=/certs/own.pem -e 'ODD="]}\\'"""
    shown = machine.run("docker", 'cat $NODE_EXTRA_CA_CERTS; printenv ODD', options)
    assert shown.endswith(own + '"]}\\\n')
    assert machine.box.sh("cat /usr/local/share/ca-certificates/keyweir-boot-0.crt") in shown


@pytest.mark.parametrize(
    "engine", ["docker", "DOCKER_BUILDKIT=1 docker", "podman", "rootless podman"]
)
def test_a_build_reaches_the_api_and_its_image_has_nothing_of_ours(machine, engine):
    name = f"built{len(engine)}"
    # As update-ca-certificates does, the last step replaces the store.
    dockerfile = f"""FROM {IMAGE}
        RUN curl -sSo /{name} {machine.api.url}/{name}
        RUN cd /etc/ssl/certs && cp ca-certificates.crt new && mv new ca-certificates.crt"""
    box, options = machine.box, AS_ROOT if engine == "podman" else []
    command = engine.removeprefix("rootless ")
    built = box.exec(f"{command} build -t {name} -", dockerfile, options)
    assert built.returncode == 0, built.stdout + built.stderr
    saved = box.exec(f"{command} save {name}", b"", options).stdout
    authority = box.sh("sed -n 3p /usr/local/share/ca-certificates/keyweir-boot-0.crt").strip()
    assert f'"path": "/{name}"'.encode() in saved
    assert authority.encode() not in saved and b"keyweir" not in saved


def test_compose_services_find_each_other_and_the_host_reaches_their_port(machine):
    fetch = f"curl -sSf {RETRY} web:8000/passwd {machine.api.url}/compose"
    serve = "busybox httpd -fp 8000 -h /etc"
    services = {
        "web": {"image": IMAGE, "command": serve, "ports": ["8080:8000"]},
        "client": {"image": IMAGE, "command": fetch, "depends_on": ["web"]},
    }
    machine.box.exec("cat >compose.yaml", yaml.safe_dump({"services": services}))
    shown = machine.box.sh("COMPOSE_HTTP_TIMEOUT=600 docker-compose run --rm client")
    assert "agent:x:1000" in shown and "/compose" in shown
    on_host = machine.keyweir.namespace.run("curl", "-sS", "127.0.0.1:8080/passwd")
    assert "agent:x:1000" in on_host.stdout
    machine.box.sh("COMPOSE_HTTP_TIMEOUT=600 docker-compose down -t 0")


@pytest.mark.parametrize("engine", ["podman", "rootless podman"])
def test_podmans_containers_find_each_other_by_name(machine, engine):
    machine.sh(engine, "network create named")
    machine.sh(engine, f"run -d --rm --network named --name web {IMAGE} busybox httpd -fh /etc")
    fetch = f"curl -sSf {RETRY} web/passwd {machine.api.url}/named"
    shown = machine.run(engine, fetch, "--network named")
    assert "agent:x:1000" in shown and "/named" in shown
    machine.sh(engine, "kill web")


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_limits_of_the_container_and_of_the_sandbox_hold(machine, engine):
    hog = f"{IMAGE} tail /dev/zero"
    limited = machine.exec(engine, f"run --rm --memory 32m --cpus 0.9 {hog}")
    assert limited.returncode == 137 and "of memory" not in limited.stderr, limited
    unlimited = machine.exec(engine, f"run --rm --privileged {hog}")
    assert unlimited.returncode == 137 and "1G of memory" in unlimited.stderr, unlimited


def test_images_and_volumes_last_on_a_kept_disk(machine):
    engines = "docker", "podman", "rootless podman"
    for engine in engines:
        machine.run(engine, "echo kept >/data/file", "-v data:/data")
        machine.sh(engine, f"run -d --name left {IMAGE} sleep infinity")
    machine.box.stop()
    machine.start()
    machine.hub.requests.clear()
    for engine in engines:
        script = f"cat /data/file; curl -sSo /dev/null {machine.api.url}; grep ' / ' /proc/mounts"
        assert machine.run(engine, script, "-v data:/data").startswith("kept\noverlay ")
        machine.sh(engine, "start left")
        machine.sh(engine, f"exec left curl -sS {machine.api.url}")
    assert not machine.hub.requests


def test_an_ordinary_user_mounts_with_fuse(machine):
    mount = "mkdir mirror && bindfs --no-allow-other /etc mirror"
    assert "dev:" in machine.box.sh(f"{mount} && cat mirror/passwd && fusermount3 -u mirror")


def test_docker_works_as_soon_as_it_is_installed(lab, keyweir):
    api = lab.origin()
    serve_as_docker_hub(lab, tools_layout(), "tools")
    packages = debian.package_files("containerd", "docker.io", "runc", "tini")
    box = keyweir.detach(
        image=str(debian.plain_root("iptables", "libdevmapper1.02.1")),
        volumes=[f"{packages}:/packages:ro"],
        allow=[api.name, "preset:docker"],
    )
    assert box.exec("test -e /var/run/docker.sock").returncode == 1
    box.sh(f"dpkg --unpack /packages/*.deb && docker run --rm tools curl -sS {api.url}")
    assert api.requests
