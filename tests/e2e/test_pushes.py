"""Pushes as pkt-lines, with no git client."""
import pytest

IDS = "0" * 40 + " " + "a" * 40


def lines(*texts):
    return "".join(f"{len(text) + 4:04x}{text}" for text in texts) + "0000"


@pytest.fixture
def forge(lab):
    return lab.origin("forge.example.com")


@pytest.fixture
def push(keyweir, forge):
    box = keyweir.start(allow=[{"git": f"{forge.name}/acme/app", "push": ["agent/*"]}])
    url = f"https://{forge.name}/acme/app.git/git-receive-pack"
    return lambda body, **headers: box.request(url, "POST", body.encode(), headers)


def test_an_allowed_push_arrives_as_it_was_sent(forge, push):
    body = lines(f"shallow {'b' * 40}", f"{IDS} refs/heads/agent/a\0report-status") + "PACK"
    assert push(body).status == 200
    assert [request.body.decode() for request in forge.requests] == [body]


@pytest.mark.parametrize("sideband", ["", " side-band-64k"])
def test_one_forbidden_ref_refuses_all_in_a_report(forge, push, sideband):
    reply = push(lines(f"{IDS} refs/heads/agent/a\0report-status{sideband}", f"{IDS} refs/tags/v1"))
    report = lines(
        "unpack ok\n",
        "ng refs/heads/agent/a keyweir denied the whole push, because of another ref\n",
        "ng refs/tags/v1 keyweir denied this: no git rule allows a push to this branch\n",
    )
    assert reply.body.decode() == (lines("\1" + report) if sideband else report)
    assert not forge.connections


@pytest.mark.parametrize(
    "body, headers, says",
    [
        (lines(f"{IDS} refs/heads/main"), {}, "refs/heads/main"),
        (lines(f"{IDS} refs/heads/agent/a\rb"), {}, "malformed"),
        (lines(f"{IDS} refs/heads/agent/a")[:-6], {}, "malformed"),
        (lines(f"{IDS} refs/heads/agent/a"), {"Content-Encoding": "gzip"}, "compressed"),
    ],
    ids=["no report wanted", "odd ref", "cut off", "compressed"],
)
def test_other_refusals(forge, push, body, headers, says):
    reply = push(body, **headers)
    assert reply.status == 403 and says in reply.headers["X-Keyweir-Denied"]
    assert not forge.connections
