"""Pushes as pkt-lines, with no git client."""
import pytest

from lab import sandboxfile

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


def push_across_reload(keyweir, forge, first_rule, ref):
    """The status of a push whose head comes under `first_rule`, and its refs under a git rule."""
    box = keyweir.start(allow=[first_rule], inspect="all")
    connection, body = box.http(forge.name), lines(f"{IDS} refs/heads/{ref}").encode()
    headers = {"Content-Length": len(body), "Expect": "100-continue"}
    connection.request("POST", "/acme/app.git/git-receive-pack", headers=headers)
    assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")
    rule = {"git": f"{forge.name}/acme/app", "push": ["agent/*"]}
    keyweir.write("Sandboxfile", sandboxfile(allow=[rule], inspect="all"))
    assert keyweir("reload", box.id).returncode == 0
    connection.send(body)
    return connection.getresponse().status


@pytest.mark.parametrize("ref, status", [("agent/a", 200), ("main", 403)])
def test_refs_that_come_after_a_reload_meet_the_new_policy(keyweir, forge, ref, status):
    wider = {"git": f"{forge.name}/acme/app", "push": ["agent/*", "main"]}
    assert push_across_reload(keyweir, forge, wider, ref) == status
    assert len(forge.requests) == (status == 200)


def test_a_push_that_began_unread_is_cut_once_its_refs_matter(keyweir, forge):
    assert push_across_reload(keyweir, forge, forge.name, "main") == 403
    assert [request.size for request in forge.requests] == [0]
