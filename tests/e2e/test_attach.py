"""`attach`: what it refuses, what it keeps, and when it ends."""
import json
import os
import pathlib

import pytest

from lab import echo, wait_for
from lab.foreign import attach, end, holder, join, kill, workload

KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"


def test_the_line_names_files_that_agree_with_it_and_go_with_it(lab, keyweir):
    keyweir.env["OPENAI_API_KEY"] = KEY
    path = keyweir.scratch / "new/netns"
    supervisor = attach(
        keyweir,
        "--netns",
        path,
        "--address",
        "10.7.0.9/24",
        "--id",
        "job",
        allow=["api.openai.com"],
        secrets=["OPENAI_API_KEY"],
    )
    line = supervisor.line
    files = {key: pathlib.Path(line[key]) for key in ("env_file", "ca_file", "resolv_conf")}
    assert (line["id"], line["address"], line["gateway"]) == ("job", "10.7.0.9/24", "10.7.0.1")
    assert dict(v.split("=", 1) for v in files["env_file"].read_text().splitlines()) == line["env"]
    assert line["env"]["SSL_CERT_FILE"] == line["ca_file"] and KEY not in json.dumps(line)
    assert files["resolv_conf"].read_text() == "nameserver 10.7.0.1\n"
    assert "10.7.0.9/24" in join(keyweir, line).sh("ip -brief address").stdout
    assert keyweir("stop", "job").returncode == 0 and supervisor.wait() == 0
    assert not any(file.exists() for file in [path, *files.values()])


def test_it_ends_with_its_process(lab, keyweir):
    origin, process = lab.origin(), holder(keyweir)
    supervisor = attach(keyweir, "--pid", process.pid, allow=[origin.name])
    box = workload(
        keyweir,
        f"/proc/{process.pid}/ns/net",
        supervisor.line["env"],
        supervisor.line["resolv_conf"],
    )
    box.sh(f"curl -sSf {origin.url}", check=True)
    process.kill()
    assert supervisor.wait(20) == 0 and keyweir.log.find("stop")


def test_it_ends_with_its_namespace(lab, keyweir):
    process = holder(keyweir)
    supervisor = attach(keyweir, "--netns", f"/proc/{process.pid}/ns/net")
    process.kill()
    assert supervisor.wait(20) == 0


def test_a_namespace_with_another_way_out_is_refused(lab, keyweir):
    process = holder(keyweir)
    lab.host.ip(f"link add here type veth peer name leak netns {process.pid}\n")
    result = keyweir("attach", "--allow", "a.example.com", "--pid", process.pid)
    assert result.returncode == 2 and "another way out, the device leak" in result.stderr


@pytest.mark.parametrize(
    "options, words",
    [
        ([], "say what to gate"),
        (["--netns", "/proc/self/ns/net"], "the one that keyweir runs in"),
        (["--netns", "/etc/passwd"], "is no network namespace"),
        (["--pid", "0x1"], "there is no process"),
        (["--tap", "lab"], "there is a device lab already"),
        (["--tap", "t", "--export", "out", "--identity", "out/id"], "keep them apart"),
        (["--tap", "a/b"], "a device's name"),
        (["--tap", "t", "--address", "10.0.0.1/32"], "room for a gateway"),
        (["--tap", "t", "--address", "198.19.0.2/24"], "stand-in"),
        (["--tap", "t", "--owner", "me"], "a user's number"),
    ],
)
def test_wrong_usage(lab, keyweir, options, words):
    result = keyweir("attach", "--allow", "a.example.com", *options)
    assert result.returncode == 2 and words in result.stderr, result.stderr


def test_an_identity_carries_a_sandbox_over_a_crash(lab, keyweir):
    api, other, process = lab.origin("api.openai.com"), lab.site(), holder(keyweir)
    other.tcp(7, echo)
    keyweir.env["OPENAI_API_KEY"] = KEY
    options = (
        "--pid",
        process.pid,
        "--identity",
        keyweir.scratch / "id",
        "--export",
        keyweir.scratch / "out",
    )
    keys = {"allow": [api.name, f"{other.name}:7"], "secrets": ["OPENAI_API_KEY"]}
    first = attach(keyweir, *options, **keys)
    box = workload(
        keyweir, f"/proc/{process.pid}/ns/net", first.line["env"], first.line["resolv_conf"]
    )
    remembered, bundle = [box.resolve(name) for name in (other.name, api.name)], box.ca_bundle
    kill(first)
    witness = lab.witness()
    assert box.sh(f"curl -m 1 http://{api.ipv4}").returncode != 0 and witness.packets == []
    second = attach(keyweir, *options, **keys)
    assert second.line["env"] == first.line["env"]
    assert pathlib.Path(second.line["ca_file"]).read_text() == bundle
    box.sh(
        f"curl -sSf --resolve {api.name}:443:{remembered[1]} {api.url} "
        '-H "Api-Key: $OPENAI_API_KEY"',
        check=True,
    )
    assert api.requests[-1].headers["Api-Key"] == KEY
    for file in (keyweir.scratch / "id").iterdir():
        assert KEY not in file.read_text() and file.stat().st_mode & 0o077 == 0


def test_a_tap_device_leaves_nothing_on_the_host(lab, keyweir):
    def host():
        return [
            lab.host.run(*c.split()).stdout
            for c in ("ip -brief link", "ip route", "nft list ruleset")
        ]

    before = host()
    supervisor = attach(keyweir, "--tap", "vm0", "--owner", "4242")
    assert " user 4242" in lab.host.run("ip", "-d", "link").stdout and host()[1:] == before[1:]
    assert end(supervisor) == 0 and host() == before


@pytest.mark.as_ordinary_user
def test_an_ordinary_user_gates_a_rootless_namespace(lab, keyweir):
    origin = lab.origin()
    user = "setpriv --reuid 4242 --regid 4242 --clear-groups --pdeathsig KILL"
    process = lab.host.popen(f"{user} unshare -Urn sleep 600".split())
    wait_for(lambda: os.readlink(f"/proc/{process.pid}/exe").endswith("sleep"))
    line = attach(
        keyweir, "--pid", process.pid, "--export", keyweir.scratch, allow=[origin.name]
    ).line
    curl = f"nsenter -t {process.pid} -n unshare -m sh -c".split()
    lab.host.run(
        *curl, f"mount --bind {line['resolv_conf']} /etc/resolv.conf; curl -f http://{origin.name}"
    )
    assert origin.requests
