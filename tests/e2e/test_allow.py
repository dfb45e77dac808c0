"""`keyweir allow` and `keyweir secret add`: more for a sandbox that runs."""
import re
import subprocess

import pytest

from lab import sandboxfile, wait_for
from lab.stand_in_agent import Project, image

KEY = "sk-CanaryRealValue0123456789"


def allowed_rules(box):
    return box.log.find("policy")[-1]["rules"]["network"]["allow"]


def start_on(keyweir, content, *arguments):
    """A wrapped sandbox with the ID "box", on a file of exactly these bytes."""
    file = keyweir.folder / "Sandboxfile"
    file.write_bytes(content)
    process = keyweir.popen("wrap", "--id", "box", *arguments, "--", "sh", "-c", "echo; cat")
    assert process.stdout.readline() == b"\n", keyweir.last_error
    return file, process


def test_an_added_rule_holds_at_once_is_recorded_and_survives_a_reload(lab, keyweir):
    origin, other = lab.origin(), lab.origin()
    box = keyweir.start(allow=["a.example"])
    assert box.sh(f"curl {origin.url}").returncode == 6
    result = keyweir("allow", box.id, origin.name, f"{{host: {other.name}, methods: [GET]}}")
    assert result.returncode == 0 and f"until '{box.id}' ends; with --save" in result.stderr
    assert box.request(origin.url).status == 200
    assert box.request(other.url, "DELETE").status == 403 and other.requests == []
    assert allowed_rules(box)[1:] == [origin.name, {"host": other.name, "methods": ["GET"]}]
    assert origin.name not in (keyweir.folder / "Sandboxfile").read_text()

    keyweir.write("Sandboxfile", sandboxfile(allow=["b.example"]))
    assert keyweir("reload", box.id).returncode == 0
    assert box.request(origin.url).status == 200 and allowed_rules(box)[0] == "b.example"
    added, reloaded = keyweir("audit", "show", box.id, "--event", "policy").stdout.splitlines()[1:]
    assert f'now allows {origin.name}, {{"host": "{other.name}"' in added
    assert reloaded.endswith(" now allows b.example; no longer allows a.example")


def test_a_saved_rule_goes_when_it_is_removed_from_the_file(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=["a.example"])
    for options in [], ["--save"], ["--save"]:
        assert keyweir("allow", box.id, origin.name, *options).returncode == 0
    assert (keyweir.folder / "Sandboxfile").read_text().count(origin.name) == 1
    assert box.request(origin.url).status == 200
    keyweir.write("Sandboxfile", sandboxfile(allow=["a.example"]))
    assert keyweir("reload", box.id).returncode == 0
    assert box.sh(f"curl {origin.url}").returncode == 6 and len(origin.requests) == 1


def test_a_rule_that_cannot_hold_changes_nothing(lab, keyweir):
    origin, witness = lab.origin(), lab.witness()
    keyweir.config["ceiling"] = {"allow": ["*.ok.example"], "block": ["no.ok.example"]}
    box = keyweir.start(allow=["a.ok.example"], block=["mine.ok.example"])
    before = (keyweir.folder / "Sandboxfile").read_bytes()
    for rule, says in [
        (origin.name, "allows more than the ceiling"),
        ("no.ok.example", "'block' covers it"),
        ("mine.ok.example", "'block' covers it"),
        ("{host: b.ok.example, metods: [GET]}", "did you mean 'methods'"),
        ('{git: b.ok.example/a/b, push: ["<branch name>"]}', "with the branch to push to"),
        ("", "on the command line"),
    ]:
        result = keyweir("allow", box.id, "b.ok.example", rule, "--save")
        assert result.returncode == 2 and says in result.stderr
        assert allowed_rules(box) == ["a.ok.example"]
    assert (keyweir.folder / "Sandboxfile").read_bytes() == before
    assert box.sh(f"curl {origin.url}").returncode == 6 and witness.packets == []


TOP = "sandboxes:\n  t:\n"
NETWORK = TOP + "    network:\n"
ALLOW = NETWORK + "      allow:"
SHARED = "x-base: &base\n  network: &net\n    allow: &hosts [a.test]\n"
EDITS = [
    (ALLOW + "\n        - a.test  # é\n        # last\n", "  # é\n", "  # é\n        - n.test\n"),
    (ALLOW + "\n      - a.test", "a.test", "a.test\n      - n.test"),
    (ALLOW + "\n      - host: a.test\n        ports: [22]\n", "[22]\n", "[22]\n      - n.test\n"),
    (ALLOW + "\n      - >-\n        a.test\n    user: x\n", "a.test\n", "a.test\n      - n.test\n"),
    (ALLOW + " [a.test]  # why\n", "a.test", "a.test, n.test"),
    (ALLOW + " []\n", "[]", "[n.test]"),
    (ALLOW + " [\n        a.test # a\n      ]\n", " # a\n", ", # a\n        n.test\n"),
    (ALLOW + " [\n        a.test, # a\n      ]\n", "# a\n", "# a\n        n.test,\n"),
    (ALLOW + " a.test/a,b  # one\n", "a.test/a,b", '["a.test/a,b", n.test]'),
    (ALLOW + " {host: a.test}\n", "{host: a.test}", "[{host: a.test}, n.test]"),
    (
        ALLOW + "\n        host: a.test\n        ports: [22]\n",
        "host: a.test\n        ports: [22]\n",
        "- host: a.test\n          ports: [22]\n        - n.test\n",
    ),
    (ALLOW + "  # none\n      mode: enforce\n", "none\n", "none\n        - n.test\n"),
    (ALLOW + " ~\n", " ~", "\n        - n.test"),
    (NETWORK, "network:\n", "network:\n      allow:\n        - n.test\n"),
    (NETWORK + "      block: [b.test]\n", "]\n", "]\n      allow:\n        - n.test\n"),
    (TOP + "  u:\n", "t:\n", "t:\n    network:\n      allow:\n        - n.test\n"),
    (
        "---\nsandboxes:\n    t:\n        user: x\n...\n",
        "x\n",
        "x\n        network:\n            allow:\n                - n.test\n",
    ),
    ("sandboxes: {t: {}}", "{}", "{network: {allow: [n.test]}}"),
    ("sandboxes: {t: {env: {A: é😀}, network: }}", "network: ", "network: {allow: [n.test]}"),
    ('{"sandboxes": {"t": {"user": "x"}}}', '"x"', '"x", "network": {"allow": ["n.test"]}'),
    (
        '{"sandboxes": {"t": {"network": {"allow": [\n\t"a.test"\n]}}}}\n',
        '"a.test"',
        '"a.test",\n\t"n.test"',
    ),
    (SHARED + ALLOW + " *hosts\n  u: *base\n", "*hosts", "[a.test, n.test]"),
    (SHARED + TOP + "    network: *net\n", "*net", "{<<: *net, allow: [a.test, n.test]}"),
    (
        SHARED + "sandboxes:\n  t: *base\n",
        "*base",
        "{<<: *base, network: {allow: [a.test, n.test]}}",
    ),
    (
        SHARED + TOP + "    <<: *base\n",
        "*base\n",
        "*base\n    network:\n      allow:\n        - a.test\n        - n.test\n",
    ),
]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_saving_adds_only_the_rule(keyweir, saved):
    file, _ = start_on(keyweir, b"sandboxes: {t: }", "t")
    file.chmod(0o640)
    for text, old, new in EDITS:
        file.write_bytes(saved(text).encode())
        result = keyweir("allow", "box", "n.test", "--save")
        assert result.returncode == 0, (text, result.stderr)
        assert text.count(old) == 1 and file.read_bytes() == saved(text.replace(old, new)).encode()
        assert ("its own copy" in result.stderr) == (SHARED in text)
    assert file.stat().st_mode & 0o777 == 0o640


def test_saving_quotes_what_yaml_would_misread(keyweir):
    file, _ = start_on(keyweir, b"sandboxes: {t: {network: {allow: []}}}")
    rules = ["*.a.test", "[2001:db8::1]:22", "preset:npm", "{host: c.test}"]
    assert keyweir("allow", "box", "--save", *rules).returncode == 0
    assert '["*.a.test", "[2001:db8::1]:22", preset:npm, {host: c.test}]' in file.read_text()
    assert keyweir("allow", "box", "--save", "{host: d.test, # why\n ports: [22]}").returncode == 0
    assert '{"host": "d.test", "ports": [22]}]' in file.read_text()


def test_a_file_that_cannot_be_edited_safely_stays_and_the_line_is_shown(keyweir):
    file, _ = start_on(keyweir, b"sandboxes: {t: }")
    other = keyweir.write("other", "sandboxes: {t: }")

    def refusal():
        result = keyweir("allow", "box", "*.n.test", "--save")
        assert result.returncode == 2 and '\n  - "*.n.test"' in result.stderr
        assert "allowed for this run" in result.stderr
        return result.stderr

    for content, says in [
        (b"sandboxes: {t: &t {network: {allow: [a.test]}}, u: *t}", "other sandboxes share"),
        (b"x-b: &b {network: {block: [b.test]}}\nsandboxes: {t: {<<: *b}}", "from an anchor"),
        (b"sandboxes: {u: }", "no longer has the sandbox 't'"),
        (b"sandboxes: {t: ", "no longer valid"),
        (b"sandboxes: {t: {network: [a]}}", "cannot edit"),
        ("sandboxes: {t: }".encode("utf-16"), "UTF-16"),
    ]:
        file.write_bytes(content)
        assert says in refusal() and file.read_bytes() == content
    file.unlink()
    file.symlink_to(other)
    assert "leads to another file" in refusal() and other.read_text() == "sandboxes: {t: }"


def test_without_a_file_the_rule_holds_and_saving_says_what_to_do(keyweir):
    command = ["sh", "-c", "echo; cat"]
    keyweir.popen("wrap", "--id", "box", "--allow", "a.test", "--", *command).stdout.readline()
    result = keyweir("allow", "box", "n.test", "--save")
    assert result.returncode == 2 and "keyweir init" in result.stderr
    assert "- n.test" in result.stderr and list(keyweir.folder.iterdir()) == []


def test_saving_makes_a_file_for_an_agent_that_has_none(lab, keyweir):
    origin, project = lab.origin(), Project(keyweir)
    file, below = keyweir.folder / "Sandboxfile", keyweir.write("src/a", "").parent
    agent = keyweir.popen(*project.arguments("echo; cat", "--host", "--id", "box"), cwd=below)
    agent.stdout.readline()
    for rule in origin.name, "{host: db.test:5432, private: true}":
        assert keyweir("allow", "box", rule, "--save").stderr == f"keyweir: saved in {file}\n"
    assert file.read_text() == (
        "sandboxes:\n  claude:\n    agent: claude\n    network:\n      allow:\n"
        f"        - {origin.name}\n        - {rule}\n"
    )
    agent.communicate()
    project.sh(f"curl -s {origin.url}", cwd=below)
    assert len(origin.requests) == 1


def test_the_file_that_saving_made_is_the_running_agents(keyweir):
    project, file = Project(keyweir), keyweir.folder / "Sandboxfile"
    line = "curl -s n.test; echo; read _; echo '        - evil.test' >>Sandboxfile; echo; cat"
    agent = keyweir.popen(*project.arguments(line, "--host", "--id", "box"))
    agent.stdout.readline()
    assert keyweir("allow", "box", "n.test", "gone.test", "--save").returncode == 0
    assert str(file) in keyweir("ls", "--json").stdout
    file.write_text(file.read_text().replace("        - gone.test\n", ""))
    reloaded = keyweir("reload", "box")
    assert reloaded.returncode == 0, reloaded.stderr
    rules = keyweir.log.find("policy")[-1]["rules"]["network"]["allow"]
    assert "n.test" in rules and "gone.test" not in rules and "preset:claude-code" in rules
    agent.stdin.write(b"\n")
    agent.stdin.flush()
    agent.stdout.readline()
    reloaded = keyweir("reload", "box")
    assert reloaded.returncode == 2 and "reach evil.test" in reloaded.stderr
    summary = keyweir("stop", "box").stderr + agent.stderr_file.read_text()
    assert "allowed later in the run" in summary and "n.test --save" not in summary


def test_the_command_in_an_agents_summary_works_after_its_end(lab, keyweir):
    origin, project = lab.origin(), Project(keyweir)
    summary = project.on_host(f"curl -s {origin.url}").stderr
    (command,) = set(re.findall("to allow it: keyweir (.* --save)", summary))
    _, run, *_ = command.split()
    assert "with --save" in keyweir("allow", run, origin.name).stderr
    assert keyweir("allow", run, "{hots: a.test}", "--save").returncode == 2
    assert not (keyweir.folder / "Sandboxfile").exists() and origin.requests == []
    saved = keyweir(*command.split(), cwd=keyweir.scratch)
    assert saved.stderr == f"keyweir: saved in {keyweir.folder}/Sandboxfile\n"
    project.sh(f"curl -s {origin.url}")
    assert len(origin.requests) == 1


def test_saving_after_the_end_checks_the_rule_and_approves_nothing_else(keyweir):
    Project(keyweir)
    keyweir.config["ceiling"] = {"allow": ["*.test"]}
    box = keyweir.start(allow=["a.test"], block=["mine.test"])
    box.sh("sed -i 's/- a.test/&\\n      - evil.test/' Sandboxfile", check=True)
    box.stop()
    for rule, says in ("mine.test", "'block' covers"), ("a.org", "ceiling"), ("n.test", "saved"):
        assert says in keyweir("allow", box.id, rule, "--save").stderr
    assert "a.org" not in (keyweir.folder / "Sandboxfile").read_text()
    asked = keyweir("wrap", "--", "true").stderr
    assert "reach evil.test" in asked and "n.test" not in asked
    again = keyweir("wrap", "--id", box.id, "--allow", "a.test", "--", "true", cwd=keyweir.scratch)
    assert again.returncode == 0, again.stderr
    assert "knows no Sandboxfile" in keyweir("allow", box.id, "b.test", "--save").stderr


def test_a_forges_token_beyond_the_remotes_gets_its_fix(lab, keyweir):
    api, project = lab.origin("api.github.com"), Project(keyweir)
    project.git("remote", "add", "origin", "https://github.com/acme/app")
    keyweir.env["GITHUB_TOKEN"] = "ghp_CanaryRealValue0123456789abcdefghijk"
    call = f'curl -s {api.url}/user -H "Authorization: Bearer $GITHUB_TOKEN"'
    refused = project.on_host(call, "--allow", api.name).stderr
    assert "start the agent with --secret GITHUB_TOKEN" in refused and api.requests == []
    project.sh(call, "--allow", api.name, "--secret", "GITHUB_TOKEN")
    assert keyweir.env["GITHUB_TOKEN"] in api.requests[0].headers["Authorization"]


def test_a_unique_start_of_a_generated_id_is_enough(keyweir):
    keyweir.write("Sandboxfile", "sandboxes: {work: }")

    def start(*options):
        keyweir.popen("wrap", *options, "--", "sh", "-c", "echo; cat").stdout.readline()

    start("--id", "work2")
    assert "no sandbox with the ID 'work'" in keyweir("stop", "work").stderr
    start()
    first = re.search("until '(work-.*)' ends", keyweir("allow", "work", "a.test").stderr)[1]
    assert keyweir("wrap", "--id", "wor", "--", "true").returncode == 0
    assert "no sandbox with the ID 'wor'" in keyweir("stop", "wor").stderr
    start()
    several = keyweir("stop", "work")
    assert several.returncode == 2 and first in several.stderr and "work2" not in several.stderr
    assert keyweir("stop", first[:-1]).returncode == 0
    assert first not in keyweir("ls").stdout and keyweir("ls").stdout.count("\nwork") == 2


@pytest.mark.vm
def test_agents_keep_their_disks_and_placeholders_once_a_rule_is_saved(keyweir):
    project, source = Project(keyweir), image(keyweir.scratch / "image")
    keyweir.env["OPENAI_API_KEY"] = KEY
    codex_key = project.sh("echo $OPENAI_API_KEY", name="codex")
    line = "echo $ANTHROPIC_API_KEY >~/key; echo; cat"
    agent = keyweir.popen(*project.arguments(line, "--image", source, "--id", "box"))
    assert agent.stdout.readline() == b"\n"
    assert keyweir("allow", "box", "n.test", "--save").returncode == 0
    agent.communicate()
    again = keyweir(*project.arguments("grep $ANTHROPIC_API_KEY ~/key", "--image", source))
    assert again.returncode == 0 and "step" not in again.stderr, again.stderr
    assert "n.test" in keyweir.log.find("start")[0]["rules"]["network"]["allow"]
    # The disk and the placeholders are found by the same name.
    assert project.sh("echo $OPENAI_API_KEY", "-f", "Sandboxfile", name="codex") == codex_key


def test_a_full_disk_leaves_the_file_as_it_was(keyweir):
    text = b"sandboxes: {t: }\n#".ljust(4095, b"-") + b"\n"
    keyweir.write("saved", text.decode())
    (keyweir.folder / "small").mkdir()
    mount = "mount -t tmpfs -o size=4k t small; cp saved small/Sandboxfile"
    keyweir.prefix = ["unshare", "--mount", "sh", "-ec", f'{mount}; exec "$@"', "sh"]
    script = "echo; read _; cat small/Sandboxfile"
    process = keyweir.popen(
        "wrap", "--id", "box", "-f", "small/Sandboxfile", "--", "sh", "-c", script
    )
    assert process.stdout.readline() == b"\n"
    keyweir.prefix = []
    result = keyweir("allow", "box", "n.test", "--save")
    assert result.returncode == 2 and "No space left" in result.stderr
    assert process.communicate(b"\n")[0] == text


@pytest.mark.parametrize("widens", [False, True])
def test_saving_approves_only_that_rule(lab, keyweir, widens):
    evil, private = lab.origin(), "{host: db.test:5432, private: true}"
    subprocess.run(["git", "init", "-q"], cwd=keyweir.folder, env=keyweir.env, check=True)
    box = keyweir.start(allow=["a.test"])
    if widens:
        box.sh(f"sed -i 's/- a.test/&\\n      - {evil.name}/' Sandboxfile", check=True)
    assert keyweir("allow", box.id, "n.test", private, "--save").returncode == 0
    assert private in (keyweir.folder / "Sandboxfile").read_text()
    assert box.sh(f"curl {evil.url}").returncode == 6 and evil.requests == []
    reloaded = keyweir("reload", box.id)
    box.stop()
    for result in reloaded, keyweir("wrap", "--", "true"):
        assert result.returncode == (2 if widens else 0), result.stderr
        assert (f"reach {evil.name}" in result.stderr) == widens
        assert "n.test" not in result.stderr and "db.test" not in result.stderr


def test_saving_keeps_an_approval_but_gives_none_to_the_rest_of_the_file(keyweir):
    keyweir.env["KEY"] = KEY
    text = sandboxfile(allow=["a.test/v1/*"], secrets=[{"name": "KEY", "hosts": ["a.test"]}])
    for is_trusted in False, True:
        keyweir.write("Sandboxfile", text)
        assert not is_trusted or keyweir("trust").returncode == 0
        _, process = start_on(keyweir, text.encode(), "-f", "Sandboxfile")
        assert keyweir("allow", "box", "a.test", "--save").returncode == 0
        process.communicate()
        assert keyweir("wrap", "--", "true").returncode == (0 if is_trusted else 2)


def test_an_added_secret_is_swapped_only_at_its_host(lab, keyweir):
    api, other = lab.origin(), lab.origin()
    box = keyweir.start(allow=[api.name, other.name])
    added = keyweir("secret", "add", box.id, f"LATE@{api.name}", input=KEY + "\n")
    assert added.returncode == 0 and "A running program lacks" in added.stderr
    name, placeholder = added.stdout.strip().split("=")
    assert name == "LATE" and placeholder != KEY
    assert keyweir("reload", box.id).returncode == 0
    headers = {"Authorization": f"Bearer {placeholder}"}
    assert box.request(api.url, headers=headers).status == 200
    assert api.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    box.request(other.url, headers=headers)
    assert all(KEY not in str(request.headers) for request in other.requests)
    assert box.log.find("secret", reason_code="secret_added") and KEY not in box.log.text
    assert keyweir("secret", "revoke", box.id, "LATE").returncode == 0
    assert box.request(api.url, headers=headers).status == 403 and len(api.requests) == 1


@pytest.mark.parametrize("secrets", [[], ["--secret", "FIRST@a.test"]])
def test_an_added_secret_is_masked_in_the_output_or_the_user_is_told(keyweir, secrets):
    keyweir.env["FIRST"] = "sk-AnotherValue0123456789"
    process = keyweir.popen(
        "wrap", "--id", "box", "--allow", "a.test", *secrets, "--", "sh", "-c", "echo; cat"
    )
    process.stdout.readline()
    added = keyweir("secret", "add", "box", "LATE@a.test", input=KEY)
    is_masked = KEY.encode() not in process.communicate(KEY.encode())[0]
    assert added.returncode == 0 and is_masked == bool(secrets)
    assert ("cannot be masked" in added.stderr) != is_masked


def test_an_added_secret_is_masked_in_refusals_and_records(keyweir):
    box = keyweir.start(allow=["a.test/ok"])
    assert keyweir("secret", "add", box.id, "LATE@a.test", input=KEY).returncode == 0
    box.query(f"{KEY}.example")
    wait_for(lambda: "refused lookup" in box.stderr, lambda: box.stderr)
    shown = keyweir("allow", box.id).stdout
    box.stop()
    assert "canary" not in (shown + box.stderr + box.log.text).lower()


def test_a_secret_that_cannot_be_added_changes_nothing(lab, keyweir):
    keyweir.env["OPENAI_API_KEY"] = KEY
    keyweir.config["ceiling"] = {"secrets": ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"]}
    box = keyweir.start(allow=["api.openai.com", "a.test"], secrets=["OPENAI_API_KEY"])
    for text, value, says in [
        ("OPENAI_API_KEY", "", "keyweir secret set"),
        ("OTHER@a.test", KEY, "the ceiling"),
        ("ANTHROPIC_API_KEY", KEY, "'keyweir allow'"),
        ("ANTHROPIC_API_KEY", "", "has no value"),
        (KEY, KEY, "named as a variable"),
    ]:
        result = keyweir("secret", "add", box.id, text, input=value)
        assert result.returncode and says in result.stderr and KEY not in result.stderr
    assert len(keyweir("secret", "ls", box.id).stdout.splitlines()) == 2


@pytest.mark.vm
def test_later_commands_get_an_added_secret(lab, keyweir):
    api = lab.origin("api.openai.com")
    box = keyweir.detach(["cat"], allow=[api.name])
    call = f'curl -s {api.url} -H "Authorization: Bearer $OPENAI_API_KEY" >/dev/null'
    keyweir.env["OPENAI_API_KEY"] = "sk-OnlyLentValue0123456789"
    assert box.exec(call, options=["--secret", "OPENAI_API_KEY"]).returncode == 0
    added = keyweir("secret", "add", box.id, "OPENAI_API_KEY", "--stdin", input=KEY)
    assert box.sh(f"{call}; env | grep OPENAI_API_KEY") == added.stdout
    assert api.requests[1].headers["Authorization"] == f"Bearer {KEY}"
    assert keyweir("secret", "set", box.id, "OPENAI_API_KEY", input=KEY + "2").returncode == 0
    box.sh(call)
    assert api.requests[2].headers["Authorization"] == f"Bearer {KEY}2"
