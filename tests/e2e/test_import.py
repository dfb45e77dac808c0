"""`import`: the result is judged by what `explain` then decides."""
import json
import subprocess

import pytest
import yaml


def imported(keyweir, name, text):
    result = keyweir("import", keyweir.write(name, text))
    assert result.returncode == 0, result.stderr
    keyweir.write("out/Sandboxfile", result.stdout)
    assert keyweir("check", "-f", "out/Sandboxfile").returncode == 0
    return yaml.safe_load(result.stdout)["sandboxes"], result.stderr


def decide(keyweir, targets, *name):
    verdicts = {0: True, 1: False}
    return {
        t: verdicts[keyweir("explain", "-f", "out/Sandboxfile", *name, t).returncode]
        for t in targets
    }


def test_classic(keyweir):
    text = """
        meta: {authors: [nobody]}
        sandboxes:
          crawler:
            image: "node:22"
            volumes: ["./job:/job"]
            ports: ["8080:80", "9000"]
            envs: ["DEPTH=2", "ON=yes"]
            scripts: {start: "node /job/go.js", test: "npm test"}
            depends_on: [sealed]
          sealed: {image: alpine, memory: 768, cpus: 2, scope: none, command: [sleep, "1"]}
          open: {image: alpine, scope: any}
    """
    (keyweir.folder / "out/job").mkdir(parents=True)
    boxes, said = imported(keyweir, "Sandboxfile", text)
    crawler = boxes["crawler"]
    assert crawler["env"] == ["DEPTH=2", "ON=yes"] and crawler["ports"] == [
        "8080:80",
        9000,
    ]
    assert crawler["command"][-1] == "node /job/go.js" and str(crawler["memory"]) == "1024"
    assert "test" in said and "depends_on" in said
    targets = ["a.example.com", "a.example.com:22", "8.8.8.8:53", "10.0.0.1:22", "169.254.169.254"]
    assert [list(decide(keyweir, targets, name).values()) for name in boxes] == [
        [True, True, True, False, False],
        [False] * 5,
        [True, True, True, True, False],
    ]


def test_current(keyweir):
    text = """
        image: "node:22"
        memory: "1.5G"
        max_duration: "90"
        rlimits: [{resource: nofile, soft: 1, hard: 2}]
        network:
          allow: ["*.example.com:tcp:443", "10.1.0.0/16:tcp:5432", "ntp.example.org:udp:123"]
          deny: ["ads.example.com"]
        secrets:
          SHOP_KEY:
            {value: "${SHOP_KEY_PROD}", allow: [api.example.com], inject: [headers, query_params]}
          LITERAL: {value: CanaryRealValue, allow: [api.example.com]}
    """
    boxes, said = imported(keyweir, "shop.yaml", text)
    assert boxes["shop"]["secrets"][0]["from"] == "env:SHOP_KEY_PROD"
    assert "rlimits" in said and "LITERAL" in said and "Canary" not in said + json.dumps(boxes)
    expected = {
        "example.com": True,
        "a.b.example.com": True,
        "a.example.com:80": False,
        "ads.example.com": False,
        "10.1.2.3:5432": True,
        "10.1.2.3:22": False,
        "udp://ntp.example.org:123": True,
        "ntp.example.org:123": False,
        "other.org": False,
    }
    assert decide(keyweir, expected) == expected


@pytest.mark.parametrize(
    "network, public, private",
    [
        ("none", False, False),
        ("public", True, False),
        ("open", True, True),
        ("{policy: open, allow: [a.org]}", False, False),
    ],
)
def test_presets(keyweir, network, public, private):
    imported(keyweir, "box.yaml", f"image: alpine\nnetwork: {network}\n")
    assert list(decide(keyweir, ["b.org:22", "192.168.1.1:22"]).values()) == [public, private]


@pytest.mark.parametrize("default", ["allow", "deny"])
def test_opensandbox_keeps_the_order_of_its_rules(keyweir, default):
    texts = [
        "allow a.x.com",
        "deny *.x.com",
        "allow b.x.com",
        "allow 10.0.0.0/8",
        "deny 10.9.0.0/16",
        "allow *",
    ]
    egress = [dict(zip(["action", "target"], text.split())) for text in texts]
    _, said = imported(
        keyweir, "policy.json", json.dumps({"defaultAction": default, "egress": egress})
    )
    assert "'*' has no effect" in said
    expected = {
        "a.x.com:22": True,
        "a.x.com:853": False,
        "b.x.com": False,
        "x.com": default == "allow",
        "10.1.1.1:22": True,
        "10.9.1.1:22": False,
    }
    assert decide(keyweir, expected) == expected


def test_a_misspelt_key_and_repeated_rules(keyweir):
    egress = [{"action": "allow", "target": "a.x.com"}] + [{"target": "*.x.com"}] * 3
    boxes, said = imported(
        keyweir, "p", json.dumps({"networkPolicy": {"egress": egress, "egres": []}})
    )
    assert "'egres' is left out" in said and str(boxes).count("except") == 1


@pytest.mark.parametrize(
    "text",
    [
        "sandboxes: {a: {image: alpine, scope: public}}",
        "sandboxes: {a: {image: alpine, envs: [A=b]}}",
        "image: alpine\nnetwork: public\n",
        '{"defaultAction": "deny", "egress": []}',
    ],
)
def test_running_such_a_file_points_to_import(keyweir, text):
    result = keyweir("wrap", "-f", keyweir.write("file", text), "--", "true")
    assert result.returncode == 2 and "keyweir import" in result.stderr


@pytest.mark.parametrize(
    "text, words",
    [
        ("- a\n", "neither"),
        ("image: a\nnetwork: {allow: ['a.org:443']}", "file:2:"),
        ('{"egress": [{"action": "perhaps", "target": "a.org"}]}', "action"),
        ("sandboxes: {a: {image: a, scope: wide}}", "file:1:"),
    ],
)
def test_bad_files(keyweir, text, words):
    result = keyweir("import", keyweir.write("file", text))
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr, result.stderr


def secret(keyweir, settings):
    text = f"secrets: {{K: {{allow: [a.example.com], {settings}}}}}"
    boxes, said = imported(keyweir, "box.yaml", text)
    return boxes["box"].get("secrets", [None])[0], said


def test_a_secret_goes_only_where_the_original_lets_it(keyweir):
    for settings, places in [
        ("", ["header:*"]),
        ("substitution: {headers: false, query: true}", ["query:*"]),
        ("substitution: {query: true}", ["header:*", "query:*"]),
        ("substitution: {header_fields: [x-api-key], body: true}", ["header:x-api-key", "form:*"]),
        ("inject: [query_params]", ["query:*"]),
    ]:
        assert secret(keyweir, settings)[0]["in"] == places, settings
    for settings in [
        "substitution: {headers: false}",
        "substitution: {header: false}",
        "substitution: {headers: never}",
        "inject: []",
        "inject: [path]",
        "inject: [headers], substitution: {headers: false}",
        "methods: [GET]",
        "value: {store: work}",
    ]:
        found, said = secret(keyweir, settings)
        assert found is None and "K is left out" in said, settings
    found, _ = secret(keyweir, "value: {$msb_env: OTHER}, violation_action: block_and_terminate")
    assert (found["from"], found["on_misuse"]) == ("env:OTHER", "kill")


@pytest.mark.parametrize(
    "keys",
    [
        "network: {allow: [cdn.example.com]}",
        "network: {policy: public, deny: [paste.example.com]}",
        "network: {policy: public, tls: {enabled: true}}",
        "secrets: {K: {allow: [api.example.com]}}",
    ],
)
def test_where_the_original_checks_names_no_other_host_is_reached(lab, keyweir, keys):
    origin = lab.origin("cdn.example.com")
    keyweir.env["K"] = "real-value-0123456789"
    theirs = keyweir.write("msb.yaml", f"image: a\n{keys}")
    box = keyweir.start(file=keyweir("import", theirs).stdout)
    assert box.request(origin.url, headers={"Host": "paste.example.com"}).status == 421
    assert not origin.requests and box.request(origin.url).status == 200


def test_what_matches_nothing_there_matches_nothing_here(keyweir):
    hosts = '["b.example.com:8443", "https://b.example.com", "203.0.113.0/24", a.example.com]'
    boxes, _ = imported(keyweir, "box.yaml", f"secrets: {{K: {{allow: {hosts}}}}}")
    assert boxes["box"]["secrets"][0]["hosts"] == ["a.example.com"]
    assert boxes["box"]["network"]["limits"] == {"connections": 256}
    for network, expected in [
        ("allow: [host.internal, a-*.org]", {"host.internal:22": False, "a-b.org": False}),
        ("allow: ['public:tcp:443']", {"a.org": False, "8.8.8.8:443": True}),
        ("allow: ['public:tcp:443', dns]", {"a.org": True}),
        ("deny: [host]", {"a.org": False}),
        ("deny: ['host:tcp:22']", {"a.org": True}),
    ]:
        imported(keyweir, "box.yaml", f"network: {{{network}}}")
        assert decide(keyweir, expected) == expected, network


@pytest.mark.parametrize(
    "text, words",
    [
        ("image: a\nnetwrok: none", "did you mean 'network'"),
        ("network: {denny: [a.org]}", "did you mean 'deny'"),
        ("network: {tls: {enabled: true, block_qiuc: true}}", "block_quic"),
        ("image: a\nuser: ${WHO}", "'user' cannot be carried over"),
        ("image: a\nmax_duration: 1h30m", "'max_duration' cannot be carried over"),
        ("mounts: [{bind: ., target: /app, read_only: true}]", "did you mean 'readonly'"),
        ("mounts: ['.:/app', {named: k, target: /app/keys}]", "/app/keys cannot be carried"),
        ("mounts: ['.:/app', '${GIT}:/app/.git:ro']", "/app/.git cannot be carried"),
        ('{"defaultAction": "allow", "Egress": [{"target": "a.org"}]}', "as 'egress'"),
        ("sandboxes: {a: {image: a, user: nobody}}", "own format"),
        ("sandboxes: {a: {scripts: {}, network: {}}}", "'scripts' is microsandbox's key"),
    ],
)
def test_a_restriction_that_would_be_lost_is_an_error(keyweir, text, words):
    result = keyweir("import", keyweir.write("file", text))
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr, result.stderr


def test_cpus_and_paths_are_carried_over(keyweir):
    text = """
        cpus: 4.0
        workdir: ${HOME}/x
        mounts: ["${HOME}/x:/x:ro", {bind: "${HOME}", target: /h, readonly: yes}, "~/y:/y", "z:/z"]
    """
    boxes, said = imported(keyweir, "box.yaml", text)
    assert boxes["box"]["volumes"] == ["~/x:/x:ro", "~:/h:ro", "./~/y:/y", "z:/z"]
    assert (boxes["box"]["cpus"], boxes["box"]["workdir"], said) == (4, f"{keyweir.home}/x", "")
    boxes, _ = imported(keyweir, "box.yaml", "mounts: [{tmpfs: {}, target: /t}, 'tmpfs:/folder']")
    assert boxes["box"]["volumes"] == ["tmpfs:/t", "./tmpfs:/folder"]
    text = "sandboxes: {a: {cpus: 4.0, scope: none}, b: {cpus: 0.5}}"
    boxes, said = imported(keyweir, "old.yaml", text)
    assert [box["cpus"] for box in boxes.values()] == [4, 1] and "'cpus' becomes 1" in said
    keyweir.write("Sandboxfile", "sandboxes: {a: {cpus: 4.0}}")
    assert keyweir("check").returncode == 0


SCRIPTS = """scripts: {greet: "echo \\"it's $1\\"", both: "greet one; greet $1", idle: "true"}"""


@pytest.mark.parametrize(
    "text, output",
    [
        ("{%s, cmd: [greet, me]}", "it's me\n"),
        ("{%s, shell: bash, cmd: [both, two]}", "it's one\nit's two\n"),
        ("{%s, entrypoint: [sh, -c], cmd: ['greet a && greet b']}", "it's a\nit's b\n"),
        ("sandboxes: {box: {%s, command: [greet, me]}}", "it's me\n"),
    ],
)
def test_a_command_takes_its_scripts_along(keyweir, text, output):
    boxes, said = imported(keyweir, "box.yaml", text % SCRIPTS)
    argv = boxes["box"].get("entrypoint", []) + boxes["box"]["command"]
    env = {"PATH": keyweir.env["PATH"], "TMPDIR": str(keyweir.scratch)}
    assert subprocess.check_output(argv, env=env, text=True) == output
    assert "'idle' is left out" in said and "greet" not in said
