"""A refusal shows when it happens, with the command that lifts it."""
import contextlib
import re
import shlex
import socket

import dns.edns
import dns.message
import dns.query
import dns.rcode
import pytest

from lab import echo, wait_for


def commands(text):
    return re.findall(r"to allow it: keyweir (allow .*)", text)


def settled(box):
    """Standard error, once all earlier refusals have had their turn."""
    name = f"mark{box.stderr.count('refused lookup of mark')}.example"
    box.query(name)
    wait_for(lambda: f"of {name}" in box.stderr, lambda: box.stderr)
    return re.sub(r".*mark\d+\.example.*\n", "", box.stderr)


def lift(keyweir, box):
    """Runs the last command that was advised, and returns its rules."""
    arguments = shlex.split(commands(settled(box))[-1])
    result = keyweir(*arguments)
    assert result.returncode == 0, result.stderr
    return arguments[2:]


def test_each_cause_shows_once_and_its_command_lifts_it(lab, keyweir):
    origin, api = lab.origin(), lab.origin()
    box = keyweir.start(allow=[{"host": api.name, "methods": ["GET"]}])
    box.sh(f"curl {origin.url}; curl {origin.url}")
    assert settled(box).endswith(
        f"keyweir: refused lookup of {origin.name}: no rule allows this name\n"
        f"         to allow it: keyweir allow {box.id} {origin.name}\n"
    )
    assert box.stderr.count(f"lookup of {origin.name}") == 1 and origin.requests == []
    assert lift(keyweir, box) == [origin.name] and box.request(origin.url).status == 200

    assert box.request(f"{api.url}/v1/files?name=a", "POST", "x").status == 403
    listed = keyweir("allow", box.id).stdout
    assert f"POST {api.name}/v1/files" in listed and origin.name not in listed
    assert lift(keyweir, box) == [
        f'{{host: "https://{api.name}", methods: [POST], paths: ["/v1/files"]}}'
    ]
    assert box.request(f"{api.url}/v1/files?name=a", "POST", "x").status == 200
    assert box.request(f"{api.url}/v1/other", "POST", "x").status == 403


@pytest.mark.parametrize("rule", ["db.corp.example:5432", "*.corp.example:5432", "db.corp.example"])
def test_a_private_address_gets_the_whole_rule(lab, keyweir, rule):
    site = lab.site("db.corp.example", private=True)
    site.tcp(5432, echo)
    whole = '{host: "db.corp.example:5432", private: true}'
    box = keyweir.start(allow=[rule])
    assert box.query(site.name).rcode() == dns.rcode.NXDOMAIN
    if ":" not in rule:
        assert lift(keyweir, box) == ['{host: "db.corp.example", private: true}']
        with pytest.raises(OSError):
            box.connect(site.name, 5432)
        box.log.wait("packet", port=5432)
    assert lift(keyweir, box) == [whole]
    sock = box.connect(site.name, 5432)
    sock.sendall(b"x")
    assert sock.recv(1) == b"x" and site.name not in keyweir("allow", box.id).stdout
    box.stop()
    assert "allowed later in the run" in box.stderr


def test_a_host_of_a_read_only_preset_gets_the_preset(lab, keyweir):
    box = keyweir.start(allow=["a.example"])
    for name, rule in [
        ("deb.debian.org", "preset:debian"),
        ("registry.npmjs.org", "preset:npm"),
        ("pypi.org", "preset:pypi"),
        ("repo1.maven.org", "preset:maven"),
        ("storage.googleapis.com", "storage.googleapis.com"),  # a preset has only one path of it
        ("models.opencode.ai", "models.opencode.ai"),  # its preset writes elsewhere
    ]:
        box.query(name)
        assert lift(keyweir, box) == [rule] and name not in keyweir("allow", box.id).stdout
    box.query("crates.io")
    box.stop()
    assert 'network.allow:  - "preset:crates"' in box.stderr


def test_a_preset_is_advised_only_within_the_ceiling(lab, keyweir):
    keyweir.config["ceiling"] = {"allow": ["*.example", "pypi.org", "preset:debian"]}
    box = keyweir.start(allow=["a.example"])
    for name, rule in ("pypi.org", "pypi.org"), ("deb.debian.org", "preset:debian"):
        box.query(name)
        assert lift(keyweir, box) == [rule]


def test_advice_does_not_undo_a_private_names_restrictions(lab, keyweir):
    site = lab.site("api.corp.example", private=True)
    box = keyweir.start(allow=[{"host": site.name, "methods": ["GET"]}])
    box.query(site.name)
    assert "add 'private: true' to its rule" in settled(box) and not commands(settled(box))


def test_an_address_and_a_datagram_get_their_ports(lab, keyweir):
    site = lab.site()
    site.tcp(7000, echo)
    box = keyweir.start(allow=[site.name])
    with pytest.raises(OSError):
        box.connect(site.ipv4, 7000)
    box.log.wait("packet", port=7000)
    assert lift(keyweir, box) == [f"{site.ipv4}:7000"]
    box.connect(site.ipv4, 7000)
    box.connect(site.name, 123, socket.SOCK_DGRAM).send(b"x")
    box.log.wait("packet", port=123)
    assert lift(keyweir, box) == [f"udp://{site.name}:123"]


def test_what_must_stay_refused_gets_no_command(lab, keyweir):
    api = lab.origin("api.openai.com")
    keyweir.env["OPENAI_API_KEY"] = "sk-CanaryRealValue0123456789"
    keyweir.config["ceiling"] = {
        "allow": [api.name, "*.ok.example", "https://tls.example", "*.google.internal"],
        "block": ["no.ok.example"],
    }
    box = keyweir.start(allow=[api.name], block=["mine.ok.example"], secrets=["OPENAI_API_KEY"])
    # The resolver decides a name by itself, so no packet is sent for any of these.
    for name in "mine.ok.example", "no.ok.example", "beyond.example", "metadata.google.internal":
        box.query(name)
        assert f"refused lookup of {name}" in settled(box)
    foreign = {"Authorization": "Bearer sk-SomebodyElses0123456789"}
    assert box.request(api.url, headers=foreign).status == 403 and api.requests == []
    assert f"refused GET {api.name}" in settled(box) and "ceiling allows no rule" in box.stderr
    assert not commands(settled(box) + keyweir("allow", box.id).stdout)
    box.query("tls.example")
    assert commands(settled(box)) == [f"allow {box.id} https://tls.example"]
    box.stop()
    assert re.findall("network.allow:  - (.*)", box.stderr) == ['"https://tls.example"']


def test_a_sandboxs_words_get_into_no_command_unless_they_are_plain(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[f"{origin.name}/ok"])
    for path in "/a'b;touch$IFS'x", "/*", '/"],"/b', "/`id`", "/{}":
        assert box.request(f"http://{origin.name}{path}").status == 403
    for name in "--save.example", "a$b.example", "*.example":
        box.query(name)
    assert not commands(settled(box)) and origin.requests == []
    listed = keyweir("allow", box.id).stdout
    assert "/`id`" in listed and commands(listed) == [f"allow {box.id} mark0.example"]


def test_no_command_has_a_rule_that_would_be_refused_or_read_as_another(lab, keyweir):
    origin, forge = lab.origin(), lab.origin()
    box = keyweir.start(
        allow=[{"host": origin.name, "methods": ["GET"]}, {"git": f"http://{forge.ipv4}/acme/app"}]
    )
    fetch = "info/refs?service=git-upload-pack"
    for method, url in [
        ("POST", f"{origin.name}/a/../b"),
        ("NULL", f"{origin.name}/a"),
        ("GET", f"{forge.ipv4}/32:1-65535/a/{fetch}"),  # as a rule, a range with all its ports
        ("GET", f"{forge.ipv4}/a.git.git/{fetch}"),
        ("POST", f"{forge.ipv4}/a%2fb/git-receive-pack"),
    ]:
        reply = box.sh(f"curl -s --path-as-is -w %{{http_code}} -X {method} 'http://{url}'")
        assert reply.stdout.endswith("403")
    box.query("10.0.0.5")
    assert not commands(settled(box)) and origin.requests == forge.requests == []
    box.query("npm")  # also a preset's name
    assert lift(keyweir, box) == ['{host: "npm"}']


def test_noise_is_not_shown(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name])
    box.query("1.2.0.192.in-addr.arpa", "PTR")
    for name in origin.name, "refused.example":
        for domain in "default.svc.cluster.local", "svc.cluster.local", "cluster.local":
            box.query(f"{name}.{domain}")
    box.connect(origin.name, 443, socket.SOCK_DGRAM).send(b"QUIC")
    box.log.wait("packet", reason_code="quic")
    assert "refused" not in settled(box)
    box.query("db.other.svc.cluster.local")
    assert commands(settled(box)) == [f"allow {box.id} db.other.svc.cluster.local"]


def test_the_cap_is_stated_and_starts_again_with_a_new_policy(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[f"{origin.name}/ok"])
    for number in range(10):
        box.request(f"http://{origin.name}/{number}")
    box.log.wait("http", path="/9")
    for number in range(30):
        box.query(f"n{number}.example")
    wait_for(lambda: "n29.example" in keyweir("allow", box.id).stdout, "the last refusal")
    assert (box.stderr.count("refused GET"), box.stderr.count("refused lookup")) == (3, 17)
    assert box.stderr.endswith(f"20 refusals are shown here; 'keyweir allow {box.id}' lists them\n")
    assert keyweir("allow", box.id, "n0.example").returncode == 0
    box.query("n1.example")
    box.query("n29.example")
    assert settled(box).count("refused lookup") == 18 and "n29.example" in box.stderr


def test_the_resolver_tells_a_client_with_edns_that_policy_refused(lab, keyweir):
    box = keyweir.start(allow=["missing.example"])

    def options(name):
        with box.namespace.entered():
            reply = dns.query.udp(dns.message.make_query(name, "A", use_edns=0), box.nameserver, 30)
        assert reply.rcode() == dns.rcode.NXDOMAIN
        return reply.options

    (error,) = options("x.example")
    assert error.code == dns.edns.EDECode.BLOCKED and "network policy" in error.text
    assert not options("missing.example") and box.query("x.example").edns == -1


@pytest.mark.vm
def test_each_exec_and_the_output_file_get_it_between_lines(keyweir):
    box = keyweir.detach("printf half; until [ -e /go ]; do sleep 0.05; done; echo way; cat")
    command = [f"allow {box.id} x.example"]
    waiting = box.popen("echo ready; cat")
    waiting.stdout.readline()
    for _ in range(2):
        assert commands(box.exec("curl -s x.example").stderr) == command
    with contextlib.closing(waiting.stdin):
        wait_for(lambda: commands(waiting.stderr_file.read_text()) == command, "the other exec's")
    assert box.output == "half" and box.exec("touch /go").stderr == ""
    wait_for(lambda: commands(keyweir("logs", box.id).stdout) == command, "the output file's")
    assert box.output.startswith("halfway\nkeyweir: refused")
