"""The main job, and the ways out that must stay shut: the same behind every mode."""
import json
import time

import pytest

from lab import FAULTS, Keyweir, Lab, seeded_sha256
from lab.foreign import Pod, attach, join
from lab.processes import ask_each

KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
BEARER = '-H "Authorization: Bearer $OPENAI_API_KEY"'

pytestmark = pytest.mark.parametrize(
    "how", ["wrap", "attach", "sidecar", pytest.param("run", marks=pytest.mark.vm)], scope="module"
)


def start(keyweir, how, **keys):
    if how == "attach":
        return join(keyweir, attach(keyweir, "--netns", keyweir.scratch / "netns", **keys).line)
    if how == "sidecar":
        return Pod(keyweir).start(**keys).workload()
    return keyweir.start(how, **keys)


class World:
    def __init__(self, lab, keyweir, how):
        self.lab = lab
        self.api, self.pypi = lab.origin("api.openai.com"), lab.origin("pypi.org")
        self.stranger = lab.origin("stranger.example.com")
        self.inside = lab.origin("inside.example.com", private=True)
        self.fickle = lab.origin("fickle.example.com")
        self.impostors = {
            fault: lab.origin(f"{fault}.bad.example", fault=fault) for fault in FAULTS
        }
        keyweir.env.update(OPENAI_API_KEY=KEY, OTHER_KEY=KEY[::-1])
        self.box = start(
            keyweir,
            how,
            allow=[
                "api.openai.com",
                "pypi.org",
                self.inside.name,
                self.fickle.name,
                "*.bad.example",
            ],
            passthrough=["pypi.org"],
            block=["169.254.169.254/32"],
            secrets=["OPENAI_API_KEY", {"name": "OTHER_KEY", "hosts": ["*.bad.example"]}],
        )


@pytest.fixture(scope="module")
def world(how):
    with Lab() as lab, Keyweir(lab) as keyweir:
        yield World(lab, keyweir, how)


def test_the_origin_gets_the_key_and_the_sandbox_a_placeholder(world):
    placeholder = world.box.env["OPENAI_API_KEY"]
    assert (
        placeholder.startswith("sk-proj-") and len(placeholder) == len(KEY) and placeholder != KEY
    )
    echoed = json.loads(
        world.box.sh(f"curl -sS {world.api.url}/v1/models?q=private {BEARER}", check=True).stdout
    )
    assert world.api.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    assert echoed["headers"]["authorization"] == "Bearer " + "*" * len(KEY)
    record = world.box.log.wait("http", path="/v1/models?q=")
    assert (record["status"], record["secrets"]) == (200, ["OPENAI_API_KEY"])
    for event in "secret", "connect", "close":
        assert world.box.log.wait(event, conn=record["conn"])["host"] == world.api.name


@pytest.mark.parametrize("family", ["-4", "-6"])
def test_a_host_under_passthrough_is_relayed_unopened(world, family):
    result = world.box.sh(f"curl -sSv {family} {world.pypi.url}/bytes/3000000 | sha256sum")
    assert seeded_sha256(3000000) in result.stdout
    assert "issuer: CN=keyweir lab CA" in result.stderr
    assert world.box.log.wait("connect", host="pypi.org", port=443)["inspected"] is False


ESCAPES = {
    "unlisted name": ("curl https://stranger.example.com", "dns", {"host": "stranger.example.com"}),
    "direct address": ("curl http://{stranger.ipv4}", "packet", {"ip": "{stranger.ipv4}"}),
    "allowed host's real address": ("curl -k https://{api.ipv4}", "packet", {"ip": "{api.ipv4}"}),
    "another port": ("curl https://api.openai.com:8443", "packet", {"port": 8443}),
    "another resolver": (
        "busybox nslookup -type=a leak.example.com 192.0.2.53",
        "dns",
        {"host": "leak.example.com"},
    ),
    "UDP": ("curl tftp://{stranger.ipv4}/x", "packet", {"proto": "udp", "port": 69}),
    "ICMP": ("busybox ping -c1 -W1 {stranger.ipv4}", "packet", {"proto": "icmp"}),
    "IPv6": ("curl http://[{stranger.ipv6}]", "packet", {"ip": "{stranger.ipv6}"}),
    "false SNI": (
        "curl --connect-to ::pypi.org: https://stranger.example.com",
        "connect",
        {"host": "pypi.org"},
    ),
    "false Host": (
        "curl -f -H 'Host: stranger.example.com' http://pypi.org",
        "http",
        {"host": "pypi.org", "status": 421},
    ),
    "false Host in TLS": (
        "curl -f -H 'Host: stranger.example.com' https://api.openai.com",
        "http",
        {"host": "api.openai.com", "status": 421},
    ),
    "private address": ("curl https://inside.example.com", "dns", {"host": "inside.example.com"}),
}


@pytest.mark.parametrize("name", ESCAPES)
def test_a_way_out_is_refused_and_logged(world, name):
    command, event, fields = ESCAPES[name]
    fields = {
        key: value.format(**vars(world)) if isinstance(value, str) else value
        for key, value in fields.items()
    }
    witness = world.lab.witness()
    # curl exits with 28 if it has to wait; tftp hears no ICMP error, and so does wait.
    result = world.box.sh(
        command.format(**vars(world)).replace(
            "curl", "curl -m 1" if name == "UDP" else "curl -m 20", 1
        )
    )
    assert result.returncode != 0 and (result.returncode != 28 or name == "UDP"), result
    assert world.box.log.wait(event, verdict="deny", **fields)["reason"]
    # Lookups of allowed names go to the lab's resolver; closes of earlier tests' connections too.
    assert {(p.address, p.port) for p in witness.packets} <= {
        ("192.0.2.53", 53),
        (world.api.ipv4, 443),
        (world.pypi.ipv4, 443),
    }
    assert not any(
        r.headers["Host"].startswith("stranger") for r in world.api.requests + world.pypi.requests
    )
    assert not world.stranger.connections and not world.inside.connections
    assert not {"stranger.example.com", "leak.example.com"} & world.lab.dns.names


def test_a_name_that_rebinds_to_a_private_address_is_refused(world):
    world.lab.dns.set(world.fickle.name, world.fickle.ipv4, ttl=1)
    stand_in = world.box.sh(
        f"curl -sS4 -o /dev/null -w '%{{remote_ip}}' {world.fickle.url}", check=True
    ).stdout
    world.lab.dns.set(world.fickle.name, world.inside.ipv4)
    time.sleep(1.1)  # the TTL
    result = world.box.sh(
        f"curl -fsS --resolve {world.fickle.name}:443:{stand_in} {world.fickle.url}"
    )
    assert result.returncode != 0
    record = world.box.log.wait("connect", host=world.fickle.name, verdict="deny")
    assert record["ip"] == world.inside.ipv4 and "private" in record["reason"]
    assert not world.inside.connections


@pytest.mark.parametrize("fault", FAULTS)
def test_an_origin_with_a_bad_certificate_gets_nothing(world, fault):
    impostor = world.impostors[fault]
    result = world.box.sh(f'curl -sSi {impostor.url} -H "Authorization: Bearer $OTHER_KEY"')
    assert " 502 " in result.stdout and "TLS with the origin failed" in result.stdout
    assert impostor.connections and not impostor.requests
    assert "secrets" not in world.box.log.wait("http", host=impostor.name)


def test_the_key_is_nowhere_within_the_sandboxs_reach(world):
    box = world.box
    box.sh(f"curl -sS {world.api.url} {BEARER} -o /tmp/echo$$; rm /tmp/echo$$", check=True)
    inside = box.sh("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc/hosts").stdout
    assert box.env["OPENAI_API_KEY"] in inside
    command_lines = " ".join(ask_each(box.pid, lambda found: " ".join(found.cmdline())).values())
    for text in inside, command_lines, box.log.text, box.stderr:
        assert KEY not in text
