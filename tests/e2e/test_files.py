"""`init`, `check` and `explain`, bad files, and the ceiling. No packet is sent."""
import json
import re

import yaml

from lab import REPOSITORY, sandboxfile

CLEAN = """\
sandboxes:
  code-runner:
    image: python:3.12-slim
    memory: 1G
    secrets:
      - OPENAI_API_KEY
    network:
      allow:
        - "api.openai.com"
        - "pypi.org"
      block:
        - "169.254.169.254/32"
"""


def check(keyweir, text):
    (keyweir.folder / "Sandboxfile").write_bytes(text if isinstance(text, bytes) else text.encode())
    return keyweir("check")


def test_check_tells_what_goes_where_and_needs_no_key(keyweir):
    result = check(keyweir, CLEAN)
    assert result.returncode == 0
    assert "pypi.org: TLS on 443, HTTP on 80" in result.stdout
    assert "OPENAI_API_KEY from env:OPENAI_API_KEY to api.openai.com" in result.stdout


def test_init_writes_a_valid_file_and_overwrites_none(keyweir):
    assert keyweir("init").returncode == 0 and keyweir("check").returncode == 0
    text = (keyweir.folder / "Sandboxfile").read_text()
    assert keyweir("init").returncode == 2
    assert "ACME_TOKEN" in check(keyweir, text.replace("# - ", "- ")).stdout


def network(text):
    return f"sandboxes:\n  a:\n    network:\n      {text}\n"


def secrets(text):
    return network("allow: [example.com]") + f"    secrets: [{text}]\n"


BAD_FILES = [
    ("", "1:1", "keyweir init"),
    ("sandboxes:\n\ta: {}", "2:1", "tabs"),
    ("```yaml\n" + CLEAN, "1:1", "fence"),
    (CLEAN.replace("image: ", "image:\xa0"), "4:11", "no-break"),
    (b"sandboxes:\n  caf\xe9: {}", "2:7", "UTF-8"),
    ("sandboxes: {a: {}, a: {}}", "1:20", "repeated"),
    ("sandboxes: {a: {imag: x}}", "1:17", "did you mean 'image'"),
    ("sandboxes: {a: {network: {limits: {tokens: 0}}}}", "1:44", "a whole number from 1"),
    ("sandboxes: {a: {memory: lots}}", "1:25", "such as 512M"),
    ("sandboxes: {a/b: {}}", "1:13", "letters, digits"),
    ("x-a: " + "[" * 40, "1:38", "deep"),
    (
        "x-0: &0 [a, a, a, a, a, a, a, a]\n"
        + "".join(f"x-{n}: &{n} [{', '.join([f'*{n - 1}'] * 9)}]\n" for n in range(1, 12)),
        "6:6",
        "aliases",
    ),
    (network("allow: [*.example.com]"), "4:15", "needs quotes"),
    (network("allow: a.example, b.example"), "4:14", "as a list"),
    (network("allow:\n        a.example\n        b.example"), "5:9", "as a list"),
    (network("block:\n        -a.example"), "5:9", "a space is missing"),
    (network("allow: [“*.example.com”]"), "4:15", "curly quotes"),
    (network("allow: [a.example\xa0]"), "4:15", "no-break"),
    (network("\xa0allow: [a.example]"), "4:7", "no-break"),
    (network("allow: [! a.example]"), "4:15", "under 'block'"),
    (network("block: !include more.yaml"), "4:14", "YAML tag"),
    (network("allow: ['https://a.example?utm=1']"), "4:15", "remove '?utm=1'"),
    (network("allow: {git: a.example/b, push: 'c, d'}"), "4:39", "in brackets"),
    (secrets("{name: A, hosts: example.com, sigv4: {services: 's3, sqs'}}"), "5:63", "in brackets"),
    (network("allow: [api*example.com]"), "4:15", "last two labels"),
    (network("allow: [example.com:99999]"), "4:15", "not a port"),
    (network("allow: [example.com: 22]"), "4:15", "no space"),
    (network("allow: [10.1.2.3/8]"), "4:15", "10.0.0.0/8"),
    (network("allow: [169.254.169.254]"), "4:15", "can never be allowed"),
    (network("allow: [168.63.129.16]"), "4:15", "can never be allowed"),
    (network("allow: [localhost:8080]"), "4:15", "host.internal:PORT"),
    (network("allow: [host.internal]"), "4:15", "name the port"),
    (network("allow: [preset:pip]"), "4:15", "pypi npm"),
    (network("allow: [{host: a.example, methods: []}]"), "4:42", "leave it out"),
    (network("allow: [{host: a.example:8443, methods: GET}]"), "4:15", "https://HOST:PORT"),
    (network("allow: [{host: a.example, paths: v1}]"), "4:40", "starts with '/'"),
    (network("allow: [a.example/v1/../x]"), "4:15", "can never match"),
    (
        network("{allow: [a.example/v1], passthrough: ['*.example']}"),
        "4:45",
        "'passthrough' forbids",
    ),
    (network("limits: {tokens: 2M}"), "4:24", "a whole number from 1"),
    (network("limits: {requests: 5}"), "4:26", "600/min"),
    (secrets("OPENAI_API_KEY"), "5:15", 'add "api.openai.com"'),
    (secrets("OPENAI_APIKEY"), "5:15", "did you mean 'OPENAI_API_KEY'"),
    (secrets("sk-Canary-pasted"), "5:15", "name of a variable"),
    (secrets("{name: A, hosts: example.com, from: sk-Canary}"), "5:51", "env:VARIABLE"),
    (secrets("{name: A, hosts: 'http://example.com'}"), "5:32", "only ever sent over HTTPS"),
    (secrets("{name: A, hosts: '*'}"), "5:32", "to anyone"),
    (
        secrets(
            ", ".join(f"{{name: {n}, hosts: example.com, inject: {{header: X}}}}" for n in "AB")
        ),
        "5:67",
        "would both inject",
    ),
]


def test_a_bad_file_gives_its_place_cause_and_fix(keyweir):
    wrong = []
    for text, place, says in BAD_FILES:
        result = check(keyweir, text)
        if not (
            result.returncode == 2
            and result.stderr.startswith(f"Sandboxfile:{place}: ")
            and says in result.stderr
            and "Canary" not in result.stderr
        ):
            wrong.append((place, says, result.stderr))
    assert not wrong
    assert (
        keyweir("wrap", "--", "touch", "ran").returncode == 2
        and not (keyweir.folder / "ran").exists()
    )
    assert "larger than" in check(keyweir, CLEAN + "#" * (1 << 20)).stderr


def test_a_mistyped_range_is_not_read_as_a_path(keyweir):
    for rule in [
        "10.0.0.0/33",
        "10.0.0.0/",
        "10.0.0.0/8/",
        "10.0.0.0//8",
        "10.0.0.0/-8",
        "10.0.0.0/8x",
        "10.0.0.0/255.0.0.0",
        "10.0.0.0/33:443",
        "10.0.0.0:443/8",
        "10.0.0.0/8,172.16.0.0/12",
        "https://10.0.0.0/33",
        "[2001:db8::]/32",
        {"host": "10.0.0.0/33", "ports": [443]},
    ]:
        for key in "block", "allow", "passthrough":
            result = check(keyweir, sandboxfile(**{key: [rule]}))
            assert result.returncode == 2 and "10.0.0.0/8 (up to /32)" in result.stderr, rule
    paths = ["10.0.0.1/v1/*", "http://10.0.0.1/2fa", {"host": "10.0.0.1", "paths": ["/33"]}]
    result = check(keyweir, sandboxfile(block=[*paths, "10.0.0.0/8:443", "http://10.0.0.1/"]))
    assert result.stdout.count("paths") == 3 and "10.0.0.0/8: anything on 443" in result.stdout


def test_a_bad_host_configuration_is_located_too(keyweir):
    keyweir.write("Sandboxfile", CLEAN)
    for text, says in [
        ("upstream: {dns: [resolver.example]}", "is an address"),
        ("upstream: {public: [127.0.0.0/8]}", "loopback"),
        ("upstream: {proxy: 'socks5://a:Canary@b'}", "http://HOST:PORT"),
        ("upstream: {ca_file: absent.pem}", "absent.pem"),
        ("vault: {a: {command: pass show a}}", "as a list"),
        ("vault: {a: {oauth: {token_url: 'http://a.example'}}}", "https://"),
        ("vault: {a: {oauth: {client_secret: Canary}}}", "env:VARIABLE"),
        ("vault: {a: {github_app: {app_id: 1}}}", "repositories and permissions"),
        ("stand_ins: [10.0.0.0/30]", "/24"),
        ("audit: {sinks: ['syslog+tcp://a.example:1?format=xml']}", "format=ocsf"),
    ]:
        result = keyweir("check", "--config", keyweir.write("host.yaml", text))
        assert result.returncode == 2 and re.match(r"\S+host.yaml:1:\d+: ", result.stderr)
        assert says in result.stderr and "Canary" not in result.stderr


def test_explain_decides_offline_and_names_the_rule(keyweir):
    keyweir.write(
        "Sandboxfile",
        sandboxfile(
            allow=[
                "*.example.com",
                "bücher.example",
                "0.0.0.0/0",
                "udp://time.example:123",
                {"host": "api.github.com", "methods": ["GET"]},
            ],
            block=["secret.example.com"],
        ),
    )
    for arguments, status, says in [
        ("a.b.example.com", 0, "*.example.com"),
        ("example.com", 1, "no rule"),
        ("SECRET.example.com.:22", 1, "secret.example.com"),
        ("xn--bcher-kva.example", 0, "bücher"),
        ("a.example.com:22", 1, "this port"),
        ("http://a.example.com:443/", 1, "another protocol"),
        ("udp://time.example:123", 0, "UDP"),
        ("https://api.github.com/x", 0, "opened"),
        ("https://api.github.com/x --method post", 1, "method and path"),
        ("a.example.com --resolves-to 10.0.0.1", 1, "private"),
        ("a.example.com --resolves-to 169.254.169.254", 1, "metadata"),
        ("a.example.com --resolves-to 64:ff9b::a9fe:a9fe", 1, "metadata"),
        ("168.63.129.16", 1, "metadata"),
        ("8.8.8.8", 0, "0.0.0.0/0"),
        ("*.example.com", 2, ""),
    ]:
        result = keyweir("explain", *arguments.split())
        assert (arguments, result.returncode, says in result.stdout) == (arguments, status, True)
    assert json.loads(keyweir("explain", "test", "a.example.com", "--json").stdout) == {
        "verdict": "allow",
        "rule": "*.example.com",
        "host": "a.example.com",
        "port": 443,
        "proto": "tcp",
        "inspected": True,
        "secrets": [],
    }


def test_every_preset_loads_and_no_registry_takes_an_upload(keyweir):
    presets = yaml.safe_load((REPOSITORY / "conf/presets.yaml").read_text())
    assert all(preset["source"].startswith("https://") for preset in presets.values())
    assert check(keyweir, sandboxfile(allow=[f"preset:{name}" for name in presets])).returncode == 0
    for line in [
        "POST https://upload.pypi.org/legacy/",
        "POST https://pypi.org/legacy/",
        "PUT https://registry.npmjs.org/left-pad",
        "PUT https://crates.io/api/v1/crates/new",
        "POST https://rubygems.org/api/v1/gems",
        "POST https://github.com/a/b.git/git-receive-pack",
        "POST https://registry-1.docker.io/v2/a/blobs/uploads/",
        "POST https://api.github.com/gists",
        "POST https://huggingface.co/api/models/a/b/commit/main",
    ]:
        assert keyweir("explain", "--method", *line.split()).returncode == 1, line
    for line in [
        "GET https://registry.npmjs.org/@acme%2fpkg",
        "GET http://deb.debian.org/debian/",
        "POST https://github.com/a/b.git/git-upload-pack",
    ]:
        assert keyweir("explain", "--method", *line.split()).returncode == 0, line


def test_every_catalogue_key_gets_a_placeholder_of_its_shape(keyweir):
    catalogue = yaml.safe_load((REPOSITORY / "conf/catalogue.yaml").read_text())
    prefixes = {name: entry.get("prefixes", [""])[-1] for name, entry in catalogue.items()}
    keyweir.env.update({name: f"{prefix}{name:x<48}" for name, prefix in prefixes.items()})
    box = keyweir.start(allow=["*"], secrets=list(catalogue))
    for name, prefix in prefixes.items():
        assert re.fullmatch(re.escape(prefix) + "[A-Za-z0-9]{48}", box.env[name])
        assert all(box.env[other] == box.env[name] for other in catalogue[name].get("also", []))
    assert len(catalogue) >= 25


def test_check_warns_of_an_api_that_writes_around_a_git_rule(keyweir):
    git = {"git": "github.com/acme/app", "push": ["agent/*"]}
    assert "write around" in check(keyweir, sandboxfile(allow=[git, "api.github.com"])).stdout
    assert "warning" not in check(keyweir, sandboxfile(allow=[git, "preset:github"])).stdout


def test_the_ceiling_refuses_what_asks_for_more(keyweir):
    keyweir.config = {
        "ceiling": {
            "secrets": ["OPENAI_API_KEY"],
            "allow": [
                "*.example.com",
                "api.openai.com",
                "preset:pypi",
                "github.com",
                {"git": "github.com/acme/*", "push": ["agent/*"]},
            ],
        }
    }
    git = {"git": "github.com/acme/app"}
    for keys in [
        {"allow": ["a.example.com", "*.b.example.com/v1/*", "preset:pypi"]},
        {"allow": [{**git, "push": ["agent/x/*"]}, "github.com"]},
        {"allow": ["api.openai.com"], "secrets": ["OPENAI_API_KEY"]},
    ]:
        assert check(keyweir, sandboxfile(**keys)).returncode == 0, keys
    for keys in [
        {"allow": [rule]}
        for rule in (
            "example.com",
            "*",
            "a.example.com:22",
            "tcp://a.example.com:443",
            "pypi.org",
            "github.com",
            {"host": "a.example.com", "private": True},
            {**git, "push": ["main"]},
            "203.0.113.1",
        )
    ] + [
        {"mode": "observe"},
        {"allow": ["a.example.com"], "secrets": ["OPENAI_API_KEY@a.example.com"]},
    ]:
        result = check(keyweir, sandboxfile(**keys))
        assert result.returncode == 2 and "ceiling" in result.stderr, keys
    assert keyweir("wrap", "--allow", "other.org", "--", "true").returncode == 2


def test_a_real_key_under_env_is_refused_and_a_dummy_is_not(keyweir):
    tail = "Canary0123456789abcdefghij"
    for name, value in [
        ("OPENAI_API_KEY", f"sk-proj-{tail}"),
        ("MISTRAL_API_KEY", tail),
        ("AWS_SECRET_ACCESS_KEY", f"{tail}/{tail}"),
        ("MY_KEY", f"ghp_{tail}"),
        ("HEADER", f"Bearer sk-ant-{tail}"),
        ("REMOTE", f"https://ghp_{tail}@github.com/a/b"),
    ]:
        for env in {name: value}, [f"{name}={value}"]:
            result = check(keyweir, sandboxfile(env=env))
            assert result.returncode == 2 and f"{name} seems to hold a real key" in result.stderr
            assert "Canary" not in result.stderr
    fixed = {"name": "A", "hosts": ["a.example"], "placeholder": f"sk-{tail}"}
    env = {
        "OPENAI_API_KEY": "sk-no-key-required",
        "ANTHROPIC_API_KEY": "",
        "SETTING": "npm_config_cache_folder_for_this_job",
        "LIST": "/srv/secret_Santa_2024_list_of_names",
        "COMMIT": "0123456789abcdef0123456789abcdef01234567",
        "ALIAS": fixed["placeholder"],
    }
    assert check(keyweir, sandboxfile(env=env, allow="a.example", secrets=[fixed])).returncode == 0


def test_a_line_around_a_key_is_not_taken_for_the_key(keyweir):
    def start(source="file:token"):
        secret = {"name": "A", "hosts": ["a.example"], "from": source}
        return keyweir.wrap("true", allow=["a.example"], secrets=[secret])

    for line in [
        "A=Canary-0123",
        'export OTHER="Canary-0123"',
        "api_key = Canary-0123",
        "apiKey=Canary-0123",
        "token: Canary-0123",
        '{"token": "Canary-0123"}',
        '"Canary-0123"',
        "//registry.npmjs.org/:_authToken=Canary-0123",
        "machine a.example login me password Canary-0123",
        "https://me:Canary-0123@a.example",
        "http://me:Canary-0123@a.example",
        "openai=Canary-0123",
        "# A=Canary-0123",
        "Canary-0123 # for work",
        'declare -x A="Canary-0123"',
        '$env:A = "Canary-0123"',
        '"token": "Canary-0123",',
        "{token: Canary-0123}",
        "default login me password Canary-0123",
    ]:
        keyweir.write("token", line + "\n")
        result = start()
        assert result.returncode == 2 and "put the key there alone" in result.stderr, line
        assert "Canary" not in result.stderr
    result = keyweir("check")
    assert result.returncode == 2 and "put the key there alone" in result.stderr
    (keyweir.folder / "token").unlink()
    assert keyweir("check").returncode == 0
    with_checksum = "ATATT3" + "aB3_x-" * 29 + "=0A1B2C3D"
    others = "me:password", "sv=2024&sig=abc", "Bearer abcd", "Endpoint=a;Key=b", with_checksum
    for key in "QUJDREVGR0g=", "MFRGGZDFMZTWQ===", *others:
        keyweir.write("token", key + "\n")
        assert start().returncode == 0, key
    keyweir.env.update(A="A=Canary-0123", B="SID=Canary-0123")
    assert (start("env:A").returncode, start("env:B").returncode) == (2, 0)
