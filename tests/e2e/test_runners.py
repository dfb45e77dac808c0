"""The main job beside the runners that teams have, with the files that we ship for them."""
import json
import pathlib
import shlex
import shutil

import psutil
import pytest
import yaml

from lab import HOST_IPV4, REPOSITORY, wait_for
from lab.api import Client, connect_tcp
from lab.containers import RUNNERS, Docker, Runners
from lab.foreign import attach
from lab.nested import run_nested

KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"

pytestmark = [pytest.mark.release, pytest.mark.timeout(300)]


class Job:
    """An allowed call with a swap, and two refusals."""

    def __init__(self, lab, keyweir):
        self._lab = lab
        self.api, self.stranger = lab.origin("api.openai.com"), lab.origin()
        self.keys = {"allow": [self.api.name], "secrets": ["OPENAI_API_KEY"]}
        self.command = (
            f'curl -sS {self.api.url} -H "Api-Key: $OPENAI_API_KEY"; echo " api $?"; env; '
            f'curl -sm 20 {self.stranger.url}; echo "name $?"; '
            f'curl -sm 20 http://{self.stranger.ipv4}; echo "address $?"'
        )
        keyweir.env["OPENAI_API_KEY"] = KEY

    def check(self, result, read_log):
        assert all(text in result.stdout for text in ("api 0", "name 6", "address 7")), result
        assert self.api.requests[-1].headers["Api-Key"] == KEY and KEY not in result.stdout
        assert not self.stranger.connections and self.stranger.name not in self._lab.dns.names
        wanted = {("http", "allow"), ("secret", "allow"), ("dns", "deny"), ("packet", "deny")}
        wait_for(lambda: wanted <= {(r["event"], r.get("verdict")) for r in read_log()}, "the log")


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_container_through_attach(lab, keyweir, runner):
    job = Job(lab, keyweir)
    line = attach(keyweir, "--netns", keyweir.scratch / "netns", **job.keys).line
    job.check(getattr(Runners(keyweir), runner)(line, job.command), keyweir.log.find)


def test_a_foreign_qemu_guest_through_a_tap_device(lab, keyweir):
    job = Job(lab, keyweir)
    supervisor = attach(keyweir, "--tap", "vm0", "--address", "172.16.0.2/30", **job.keys)
    line = supervisor.line
    our_ca = "".join(pathlib.Path(line["ca_file"]).read_text().rpartition("-----BEGIN")[1:])
    script = f"""
        ip address add {line["address"]} dev eth0; ip link set eth0 up
        ip route add default via {line["gateway"]}
        mount -t tmpfs etc /etc; echo nameserver {line["gateway"]} >/etc/resolv.conf
        export CURL_CA_BUNDLE=/etc/ca.pem OPENAI_API_KEY={line["env"]["OPENAI_API_KEY"]}
        echo '{our_ca}' >/etc/ca.pem; {job.command}
    """
    devices = "-netdev tap,id=n,ifname=vm0,script=no,downscript=no -device virtio-net-pci,netdev=n"
    devices += ",romfile="
    result = run_nested(shlex.join(["sh", "-c", script]), host=lab.host, devices=devices)
    job.check(result, keyweir.log.find)
    assert supervisor.wait(20) == 0 and "vm0" not in lab.host.run("ip", "link").stdout


def lab_settings(lab, keyweir):
    """Volumes that tell the sidecar of the lab's addresses and CA."""
    config = lab.host_config
    del config["upstream"]["dns"]
    file = keyweir.write("lab.yaml", yaml.safe_dump(config))
    return [f"{file}:/etc/keyweir/config.yaml:ro", f"{lab.ca.file}:{lab.ca.file}:ro"]


def compose_up(lab, keyweir, docker, job):
    """Returns `docker-compose` for our project, once its workload has done the job."""
    project = shutil.copytree(REPOSITORY / "conf/compose", keyweir.folder / "agent")
    workload = {"command": ["sh", "-c", job.command.replace("$", "$$") + "; sleep 600"]}
    override = {
        "services": {"keyweir": {"volumes": lab_settings(lab, keyweir)}, "workload": workload}
    }
    keyweir.write("agent/compose.override.yaml", yaml.safe_dump(override))
    docker.env.update(OPENAI_API_KEY=KEY, WORKLOAD_IMAGE="guest", COMPOSE_COMPATIBILITY="1")

    def compose(*arguments):
        return docker(*arguments, program="docker-compose", cwd=project)

    compose("up", "--detach")
    wait_for(lambda: "address" in docker("logs", "agent_workload_1").stdout, "the job")
    return compose


def test_our_image_and_compose_file_on_docker(lab, keyweir):
    job, docker = Job(lab, keyweir), Docker(lab, keyweir)

    def read_log():
        return map(json.loads, docker("logs", "agent_keyweir_1").stdout.splitlines())

    compose_up(lab, keyweir, docker, job)
    job.check(docker("logs", "agent_workload_1"), read_log)
    before = docker("exec", "agent_workload_1", "cat", "/proc/self/status", "/keyweir/env").stdout
    assert int(before.split("CapBnd:")[1].split()[0], 16) >> 12 & 3 == 0, "NET_ADMIN or NET_RAW"

    docker("kill", "agent_keyweir_1")
    leak = docker("exec", "agent_workload_1", "curl", "-m20", job.stranger.ipv4, check=False)
    assert leak.returncode == 7
    docker("start", "agent_keyweir_1")
    wait_for(
        lambda: not docker("exec", "agent_keyweir_1", "keyweir", "ready", check=False).returncode
    )
    assert before.endswith(docker("exec", "agent_workload_1", "cat", "/keyweir/env").stdout)
    job.check(
        docker("exec", "agent_workload_1", "sh", "-ac", f". /keyweir/env; {job.command}"), read_log
    )


@pytest.mark.slow
def test_compose_restarts_the_workload_only_behind_the_gate(lab, keyweir):
    job, docker = Job(lab, keyweir), Docker(lab, keyweir)
    compose = compose_up(lab, keyweir, docker, job)
    # The pause container gets a new namespace, and no sidecar can follow it there yet.
    sidecar = psutil.Process(docker.pid_of(["/usr/bin/keyweir", "sidecar"]))
    sidecar.suspend()
    compose("restart", "--timeout=0", "pause")
    compose("restart", "--timeout=0", "workload")
    wait_for(lambda: "waiting for a sidecar" in docker("logs", "agent_workload_1").stderr)
    assert len(job.api.requests) == 1 and not job.stranger.connections

    sidecar.resume()
    wait_for(lambda: docker("logs", "agent_workload_1").stdout.count("address 7") == 2, "a rerun")
    assert "lost its devices" in docker("logs", "agent_keyweir_1").stderr
    assert [r.headers["Api-Key"] for r in job.api.requests] == [KEY] * 2
    assert not job.stranger.connections and job.stranger.name not in lab.dns.names


@pytest.mark.slow
def test_a_docker_container_with_no_network_through_attach(lab, keyweir):
    job, docker = Job(lab, keyweir), Docker(lab, keyweir)
    # Docker 20.10 turns IPv6 off by itself, and later versions when asked.
    off = "--sysctl=net.ipv6.conf.all.disable_ipv6=1"
    docker(*f"run --detach --name holder --network none {off} guest sleep 612".split())
    line = attach(keyweir, "--pid", docker.pid_of(["sleep", "612"]), **job.keys).line
    result = docker(
        *f"run --rm --network container:holder --env-file {line['env_file']}".split(),
        f"--volume={line['ca_file']}:{line['ca_file']}:ro",
        f"--volume={line['resolv_conf']}:/etc/resolv.conf:ro",
        *("guest", "sh", "-c", job.command),
    )
    job.check(result, keyweir.log.find)


def test_our_image_in_the_place_of_opensandboxs_sidecar(lab, keyweir):
    api, banned, docker = lab.origin("api.example.com"), lab.origin(), Docker(lab, keyweir)
    always = keyweir.write("rules/deny.always", f"\ufeff# never\r\n{banned.name}\r\n").parent
    volumes = [*lab_settings(lab, keyweir), "ca:/opt/opensandbox", f"{always}:/var/egress/rules"]
    settings = {
        "TOKEN": "the-token",
        "RULES": json.dumps({"egress": [{"action": "allow", "target": "*.example.com"}]}),
        "MODE": "dns+nft",
        "MITMPROXY_TRANSPARENT": "true",
        "SANDBOX_ID": "seven",
    }
    docker(
        *"run --detach --name egress --cap-add NET_ADMIN --publish 18080:18080".split(),
        *"--sysctl net.ipv6.conf.all.disable_ipv6=1".split(),
        *(f"--volume={volume}" for volume in volumes),
        *(f"--env=OPENSANDBOX_EGRESS_{name}={value}" for name, value in settings.items()),
        "keyweir",
    )
    wait_for(lambda: not docker("exec", "egress", "keyweir", "ready", check=False).returncode)
    client = Client(
        lambda: connect_tcp(lab.internet, HOST_IPV4, 18080),
        {"OPENSANDBOX-EGRESS-AUTH": "the-token"},
    )
    vault = {
        "credentials": [{"name": "key", "source": {"value": KEY}}],
        "bindings": [
            {
                "name": "api",
                "match": {"hosts": [api.name]},
                "auth": {"type": "bearer", "credential": "key"},
            }
        ],
    }
    client("POST", "/credential-vault", vault, expect=201)
    curl = "run --rm --network container:egress --volume ca:/ca guest curl".split()
    curl += "--cacert", "/ca/mitmproxy-ca-cert.pem"
    assert KEY not in docker(*curl, api.url).stdout
    assert api.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    assert docker(*curl, banned.url, check=False).returncode == 6 and not banned.connections
    assert '"labels":{"sandbox_id":"seven"}' in docker("logs", "egress").stdout
