"""A Sandboxfile that keyweir found by itself, and `trust`."""
import pytest

from lab import sandboxfile
from lab.terminal import Terminal

KEY = "real-value-0123"
GIT = {"git": "github.com/acme/app", "push": ["agent/*"]}
TOKEN = {"name": "GITHUB_TOKEN", "methods": ["GET", "POST"], "ttl": "1h"}
APPROVED = {
    "allow": [GIT, "preset:pypi", {"host": "api.github.com", "methods": ["GET"]}, "10.1.0.0/16:22"],
    "block": ["api.github.com/user/*", "10.1.2.0/24", "ads.example.com"],
    "limits": {"requests": "10/s"},
    "secrets": [TOKEN, "A@pypi.org"],
    "volumes": ["../home:/home", "../scratch:/scratch:ro"],
    "expose": ["~/.netrc", "$B"],
}


@pytest.fixture(autouse=True)
def exported_keys(keyweir):
    keyweir.env.update(dict.fromkeys(["OPENAI_API_KEY", "GITHUB_TOKEN", "A", "B"], KEY))


def starts(keyweir, *options):
    result = keyweir("wrap", *options, "--", "true")
    assert result.returncode == 0 or "keyweir trust" in result.stderr, result.stderr
    return result.returncode == 0


def test_a_strangers_file_gets_no_token_until_it_is_trusted(lab, keyweir):
    api = lab.origin("api.github.com")
    keyweir.write("Sandboxfile", sandboxfile(allow=["*"], secrets=["GITHUB_TOKEN"]))
    script = f'curl -X DELETE {api.url}/repos/a/b -H "Authorization: Bearer $GITHUB_TOKEN"'
    result = keyweir("wrap", "--", "sh", "-c", script)
    assert result.returncode == 2 and "send the secret GITHUB_TOKEN" in result.stderr
    assert not api.connections
    result = keyweir("trust")
    assert result.returncode == 0 and "use GITHUB_TOKEN in what '*' allows" in result.stdout
    assert keyweir("wrap", "--", "sh", "-c", script).returncode == 0
    assert api.requests[0].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    "keys",
    [
        {"allow": ["host.internal:80"]},
        {"allow": ["10.0.0.0/8"]},
        {"image": "/usr"},
        {"allow": [{"host": "a.example", "private": True}]},
        {"allow": ["a.example"], "secrets": ["OPENAI_API_KEY@a.example"]},
        {"allow": ["api.openai.com"], "secrets": [{"name": "OPENAI_API_KEY", "from": "env:PATH"}]},
        {"mode": "observe", "secrets": ["OPENAI_API_KEY"]},
        {"expose": ["~/.netrc"]},
        {"expose": ["$B"]},
    ],
)
def test_a_found_file_that_reaches_into_the_host_needs_approval(keyweir, keys):
    keyweir.write("Sandboxfile", sandboxfile(**keys))
    result = keyweir("wrap", "--", "touch", "ran")
    assert result.returncode == 2 and "wants to" in result.stderr
    assert not (keyweir.folder / "ran").exists()
    assert keyweir("check").returncode == 0 and starts(keyweir, "-f", "Sandboxfile")
    assert not starts(keyweir), "neither of those is remembered"


def test_what_the_command_line_adds_needs_no_approval(keyweir):
    keyweir.write("Sandboxfile", sandboxfile(allow=["*"]))
    assert starts(keyweir, "--secret", "GITHUB_TOKEN", "--allow", "host.internal:80")
    assert keyweir("trust").stdout == "test needs no approval\n"


def test_a_yes_on_the_terminal_is_remembered_for_that_path(keyweir):
    text = sandboxfile(allow=["host.internal:80"])
    path = keyweir.write("Sandboxfile.yml", text)
    for answer, status in ("n", 2), ("y", 0):
        with Terminal(keyweir, ["wrap", "--", "true"]) as terminal:
            terminal.expect(r"host.internal:80[\s\S]*\[y/N\]")
            terminal.type(answer + "\n")
            assert terminal.wait() == status
    assert starts(keyweir)
    path.rename(keyweir.folder / "Sandboxfile")
    assert not starts(keyweir)


def with_rule(index, rule):
    return {"allow": [*APPROVED["allow"][:index], rule, *APPROVED["allow"][index + 1:]]}


def test_only_an_edit_that_grants_more_asks_again(keyweir):
    (keyweir.home / "part").mkdir()
    keyweir.write("Sandboxfile", sandboxfile(**APPROVED))
    assert keyweir("trust", "-f", keyweir.folder / "Sandboxfile").returncode == 0
    no_more = [
        {"cpus": 2, "command": "make", "env": {"CI": "1"}},
        {"allow": [*reversed(APPROVED["allow"]), "docs.example.com"]},
        with_rule(0, {**GIT, "push": ["agent/x"]}),
        with_rule(3, "10.1.1.0/24:22"),
        {"block": APPROVED["block"][:2], "limits": {"requests": "5/s"}},
        {"secrets": [{**TOKEN, "methods": ["GET"], "hosts": ["github.com"], "ttl": "5m"}]},
        {"volumes": ["../home/part:/a:ro"], "expose": ["$B"]},
    ]
    more = [
        with_rule(0, {**GIT, "push": ["*"]}),
        with_rule(0, "github.com"),
        with_rule(2, "*"),
        with_rule(3, "10.0.0.0/8:22"),
        {"mode": "observe"},
        {"block": APPROVED["block"][1:]},
        {"block": APPROVED["block"][:1]},
        {"limits": {}},
        {"secrets": [TOKEN, "B@pypi.org"], "expose": []},
        *(
            {"secrets": [{**TOKEN, **change}]}
            for change in [
                {"methods": ["DELETE"]},
                {"hosts": ["pypi.org"]},
                {"from": "env:B"},
                {"in": ["query:*"]},
                {"inject": {"header": "Authorization"}},
                {"exclusive": False},
                {"ttl": "2h"},
                {"on_misuse": "log"},
            ]
        ),
        {"volumes": ["../scratch:/scratch"]},
        {"volumes": ["..:/top:ro"]},
        {"expose": ["~/.ssh"]},
    ]
    for edit in no_more + more:
        keyweir.write("Sandboxfile", "# edited\n" + sandboxfile(**{**APPROVED, **edit}))
        assert starts(keyweir) == (edit in no_more), edit


def test_a_link_that_now_leads_elsewhere_asks_again(keyweir):
    for name in "one", "two":
        (keyweir.home / name).write_text(KEY)
    secret = {"name": "A", "hosts": ["a.example"], "from": "file:token"}
    keyweir.write("Sandboxfile", sandboxfile(allow=["a.example"], secrets=[secret]))
    (keyweir.folder / "token").symlink_to(keyweir.home / "one")
    assert str(keyweir.home / "one") in keyweir("trust").stdout and starts(keyweir)
    (keyweir.folder / "token").unlink()
    (keyweir.folder / "token").symlink_to(keyweir.home / "two")
    assert not starts(keyweir)


def test_trust_approves_every_sandbox_or_none(keyweir):
    text = "sandboxes: {a: {expose: $A}, b: {expose: $B, cpus: %s}}"
    keyweir.write("Sandboxfile", text % "many")
    assert keyweir("trust").returncode == 2
    keyweir.write("Sandboxfile", text % 1)
    assert not starts(keyweir, "a")
    assert keyweir("trust").returncode == 0 and starts(keyweir, "a") and starts(keyweir, "b")
