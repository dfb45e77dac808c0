"""git against its own HTTP backend, under the Sandboxfile of the coding-agent recipe."""
import hashlib
import json
import re

import pytest

from lab import manual, wait_for
from lab.web import Web, git

pytestmark = pytest.mark.clients
TOKEN = "ghp_CanaryRealValue0123456789abcdefghijkl"
MODEL_KEY = "sk-ant-api03-CanaryRealValue0123456789"
COMMIT = "git -c user.name=agent -c user.email=agent@example.com commit -qm work"


def recipe(language):
    return manual.block("docs/coding-agent.md", language, "acme/app")


class Forge:
    def __init__(self, lab, keyweir):
        self.web = Web(lab, "github.com", git_token=TOKEN)
        self.app, self.other = self.web.repository("acme/app"), self.web.repository("stranger/loot")
        keyweir.env.update(GITHUB_TOKEN=TOKEN, ANTHROPIC_API_KEY=MODEL_KEY)

    def refs(self, repository=None):
        return git("-C", repository or self.app, "for-each-ref")


@pytest.fixture
def forge(lab, keyweir):
    return Forge(lab, keyweir)


@pytest.fixture
def box(forge, keyweir):
    box = keyweir.start(file=recipe("yaml"))
    box.sh("git clone -q git@github.com:acme/app.git app", check=True)
    box.sh(f"cd app && head -c 3000000 /dev/urandom >big && git add big && {COMMIT}", check=True)
    # With libcurl 7.88, git repeats part of a large HTTP/2 upload when its socket is full.
    box.sh("git -C app config http.version HTTP/1.1", check=True)
    return box


def test_the_recipe_calls_the_model_clones_and_pushes_one_branch(lab, keyweir, forge):
    model = lab.origin("api.anthropic.com")
    result = keyweir.wrap(["sh", "-ec", recipe("sh")], file=recipe("yaml"))
    assert result.returncode == 0, result.stderr
    assert (
        "refs/heads/agent/fix" in forge.refs()
        and model.requests[0].headers["X-Api-Key"] == MODEL_KEY
    )
    assert "Canary" not in result.stdout + result.stderr + keyweir.log.text


@pytest.mark.parametrize("version", ["HTTP/1.1", "HTTP/2"])
def test_a_push_that_mixes_allowed_and_forbidden_branches_changes_nothing(forge, box, version):
    before, push = forge.refs(), f"git -C app -c http.version={version} push origin"
    for refs in "HEAD:agent/one HEAD:main", "HEAD:refs/tags/agent/v1", ":main":
        result = box.sh(f"{push} {refs}")
        assert result.returncode and re.search(
            r"remote rejected.*keyweir denied", result.stderr
        ), result
        assert forge.refs() == before
    assert (
        box.log.wait("http", verdict="deny")["reason"]
        == "no git rule allows a push to refs/heads/main"
    )
    assert box.log.find("http", reason_code="no_rule_for_ref", git_ref="refs/heads/main")
    if version == "HTTP/2":
        box.sh(f"cd app && git reset -q HEAD~ && {COMMIT} --allow-empty", check=True)
    box.sh(f"{push} HEAD:agent/one HEAD:agent/two", check=True)
    assert "agent/two" in forge.refs()


def test_other_repositories_are_out_of_reach_and_git_says_why(forge, box):
    before, url = forge.refs(forge.other), "https://github.com/stranger/loot"
    for command in f"git clone {url}", f"git -C app push {url} HEAD:agent/x":
        assert "remote: keyweir denied" in box.sh(command).stderr
    assert forge.refs(forge.other) == before and "stranger" not in forge.web.log


def test_the_advised_git_rules_lift_a_clone_and_a_push(forge, box, keyweir):
    for command, rule in [
        ("git clone https://github.com/stranger/loot", '{git: "github.com/stranger/loot"}'),
        (
            "git -C app push origin HEAD:other",
            '{git: "github.com/acme/app", push: ["refs/heads/other"]}',
        ),
    ]:
        assert box.sh(command).returncode
        wait_for(lambda: f"keyweir allow {box.id} '{rule}'" in box.stderr, lambda: box.stderr)
        assert keyweir("allow", box.id, rule).returncode == 0
        box.sh(command, check=True)
    assert box.sh("git -C app push https://github.com/stranger/loot HEAD:x").returncode
    wait_for(lambda: "fill in <branch name>" in box.stderr, lambda: box.stderr)


def test_git_rules_alone_decide_pushes_however_they_are_spelled(forge, keyweir):
    box = keyweir.start(
        allow=[
            "github.com",
            {"git": "github.com/acme/app", "push": ["agent/*"]},
            {"git": "github.com/stranger/loot"},
        ]
    )
    command = b"%s %s refs/heads/%%s\0report-status" % (b"0" * 40, b"1" * 40)

    def push(path, ref=b"agent/x", start=b"", headers=None):
        line = command % ref
        return box.request(
            f"https://github.com{path}",
            "POST",
            start + b"%04x%s0000" % (len(line) + 4, line),
            headers,
        )

    exact = "/acme/app.git/git-receive-pack"
    for response in [
        push("/stranger/loot.git/git-receive-pack"),
        push(exact + "/"),
        push(exact + "?x"),
        push("/acme/app.git/git-receive%2dpack"),
        push("/acme/app.git/Git-Receive-Pack"),
        push(exact, headers={"Content-Encoding": "gzip"}),
        push(exact, b"agent/../main"),
        push(exact, start=b"000epush-cert\0"),
        push(exact, start=b"zzzz"),
    ]:
        assert response.headers["X-Keyweir-Denied"]
    assert forge.web.log == "" and push(exact).status == 401


def test_git_lfs_downloads_under_the_preset_and_cannot_upload(lab, keyweir):
    forge, store = lab.origin("github.com"), lab.origin("github-cloud.githubusercontent.com")
    content = b"a large file\n"
    object_id = hashlib.sha256(content).hexdigest()

    def batch(exchange, request):
        asked = json.loads(request.body)
        actions = {asked["operation"]: {"href": store.url + "/object"}}
        exchange.reply({"objects": [{**item, "actions": actions} for item in asked["objects"]]})

    forge.routes["/acme/app.git/info/lfs/objects/batch"] = batch
    store.routes["/object"] = lambda exchange, _: exchange.reply(content)
    box = keyweir.start(allow=["preset:github"])
    box.sh(f"git init -q app && git -C app remote add origin {forge.url}/acme/app.git", check=True)
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{object_id}\nsize 13\n"
    assert box.sh("git -C app lfs smudge", pointer, check=True).stdout == content.decode()
    assert box.sh(f"git -C app lfs push --object-id origin {object_id}").returncode
    assert "Git LFS" in box.log.wait("http", verdict="deny", path=forge.requests[0].path)["reason"]
    assert len(forge.requests) == len(store.requests) == 1
