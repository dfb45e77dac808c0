"""A mistake or a refusal is told in words that name its cause and its fix."""
import re

import pytest
import yaml

from lab import sandboxfile
from lab.api import Daemon

KEY = "sk_live_CanaryRealValue0123456789abcdefghij"


def check(keyweir, **keys):
    return keyweir("check", "-f", keyweir.write("File", sandboxfile(**keys)))


def test_a_configuration_under_the_other_spelling_is_refused(keyweir):
    keyweir.env.pop("KEYWEIR_CONFIG", None)
    keyweir.env["XDG_CONFIG_HOME"] = str(keyweir.folder / "config")
    other = keyweir.write("config/keyweir/config.yml", "ceiling: {allow: [a.example]}\n")
    result = check(keyweir, allow=["b.example"])
    assert result.returncode == 2 and f"{other} is not read" in result.stderr
    keyweir.write("config/keyweir/config.yaml", "{}\n")
    assert check(keyweir, allow=["b.example"]).returncode == 0


def test_check_warns_of_a_passthrough_host_that_no_rule_allows(keyweir):
    keys = {"allow": ["*.a.example"], "passthrough": ["x.a.example", "b.example"]}
    result = check(keyweir, **keys)
    assert result.returncode == 0 and result.stdout.count("warning") == 1
    assert "'b.example' is under 'passthrough'" in result.stdout
    assert "warning" not in check(keyweir, mode="observe", **keys).stdout


@pytest.mark.parametrize("text", ["2001:db8::/129", "2001:db8::g", "fd00:1:2:3/64", "::1/x"])
def test_a_mistyped_ipv6_range_is_named_whole(keyweir, text):
    result = check(keyweir, block=[text])
    assert result.returncode == 2 and f"'{text}' is not an IPv6 address or range" in result.stderr


def test_a_refused_credential_comes_with_its_fix(lab, keyweir):
    api = lab.origin("api.stripe.com")
    keyweir.env["STRIPE_API_KEY"] = KEY
    keyweir.write("found", KEY)
    result = keyweir.wrap(
        f"curl -H 'Authorization: Bearer theirs' {api.url}; curl {api.url}/?api_key=theirs; "
        f"curl -d key=theirs {api.url}; curl {api.url}/$(cat found)",
        allow=[api.name],
        secrets=["STRIPE_API_KEY"],
    )
    *foreign, found = result.stdout.splitlines()
    places = ["header authorization", "query key api_key", "form field key"]
    for place, reply in zip(places, foreign, strict=True):
        assert place in reply.lower() and "'exclusive: false'" in reply
    assert "replace that key" in found and "not a fault" not in found
    assert "real value of STRIPE_API_KEY; replace that key" in result.stderr
    assert "theirs" not in result.stdout + result.stderr + str(keyweir.log.find("finding"))
    assert not any(request.body for request in api.requests)


@pytest.mark.parametrize(
    "keys, said",
    [
        ("image: x, env_file: .env", "put variables under 'env'"),
        ("allow: [a.example]", "'network: {allow: ...}'"),
        ("environment: {A: b}", "write 'env'"),
        ("network: {secrets: [A]}", "beside 'network'"),
        ("image: x, envs: [A=b]", "a Sandboxfile of microsandbox's"),
        ("volumes: ['$PWD:/app']", "expands no variables"),
        ("image: '${IMAGE}'", "expands no variables"),
        ("workdir: /home/$USER", "expands no variables"),
        ("ports: ['${PORT}:80']", "expands no variables"),
        ("network: {allow: ['https://${HOST}/']}", "expands no variables"),
        ("secrets: [{name: A, hosts: [a.example], from: 'file:$HOME/a'}]", "expands no variables"),
        ("network: {allow: [npm]}", "write preset:npm"),
        ("network: {block: [pypi]}", "name the preset's hosts"),
        ("network: {allow: ['host.docker.internal:11434']}", "write host.internal:11434"),
    ],
)
def test_a_habit_from_another_tools_file_gets_what_is_meant(keyweir, keys, said):
    result = keyweir("check", "-f", keyweir.write("File", "sandboxes: {a: {%s}}" % keys))
    assert result.returncode == 2 and said in result.stderr, result.stderr


def test_a_rule_that_is_meant_otherwise_is_refused_and_can_still_be_written(keyweir):
    assert "write preset:npm" in keyweir("wrap", "--allow", "npm", "--", "true").stderr
    rules = ["https://npm", "docker:2375", {"host": "host.docker.internal:1", "private": True}]
    assert check(keyweir, allow=rules, block=["pypi:1-65535"]).returncode == 0


def test_a_variable_in_env_stays_text_and_is_warned_of(keyweir):
    env = {"A": "${HOME}", "B": "/opt/bin:$PATH", "HASH": "$2b$12$Abc", "PROMPT": "$ "}
    result = keyweir.wrap('echo "$A $B"', env=env)
    assert result.stdout == "${HOME} /opt/bin:$PATH\n"
    for text in result.stderr, check(keyweir, env=env).stdout:
        assert re.findall(r"expands no variables, so (\w+)", text) == ["A", "B"]


@pytest.mark.parametrize(
    "keys",
    [
        {"persist": True},
        {"ports": ["8080:80"]},
        {"memory": "8G"},
        {"volumes": ["/usr/share:/share"]},
        {"network": {"allow": ["host.internal:11434", "a.example:22"]}},
    ],
)
def test_ones_own_daemon_names_the_lines_that_grant_a_key(keyweir, keys):
    sandbox = {"image": "registry.example/app", **keys}
    refusal = Daemon(keyweir).local("POST", "/v1/sandboxes", {"sandbox": sandbox}, expect=400)
    advice, lines = refusal.json["error"].split("\n", 1)
    assert "administrator" not in advice
    keyweir.config.update(yaml.safe_load(lines))
    file = keyweir.write("File", sandboxfile(**sandbox))
    # With those lines, the run gets as far as the command line's next mistake.
    result = keyweir("run", "--tenant", "local", "-f", file, "--label", "wrong")
    assert "write the label" in result.stderr


@pytest.mark.parametrize(
    "allowed, target",
    [
        ("db.corp.example:5432", ["--resolves-to", "10.1.2.3", "db.corp.example:5432"]),
        ("udp://*.corp.example:123", ["--resolves-to", "10.1.2.3", "udp://a.corp.example:123"]),
        ("*:5432", ["10.1.2.3:5432"]),
        ("a.example", ["[fd00::5]:5432"]),
    ],
)
def test_explain_gives_the_whole_rule_for_a_private_address(keyweir, allowed, target):
    denied = keyweir("explain", "--allow", allowed, *target)
    rule = re.search("needs +(.*)", denied.stdout)[1]
    file = keyweir.write("File", sandboxfile(allow=[yaml.safe_load(rule)]))
    assert (denied.returncode, keyweir("explain", "-f", file, *target).returncode) == (1, 0)


def test_suggest_gives_the_whole_rule_for_a_private_name(lab, keyweir):
    site = lab.site("db.corp.example", private=True)
    site.tcp(5432, lambda sock: sock.sendall(b"hello"))
    command = f"curl -s telnet://{site.name}:5432"
    assert keyweir.wrap(command, allow=["*.corp.example:5432"]).stdout == ""
    rule = re.search("# - (.*)  #", keyweir("suggest", keyweir.log.path).stdout)[1]
    assert keyweir.wrap(command, allow=[yaml.safe_load(rule)]).stdout == "hello"
