"""A login's token route: what it refuses, replies of every kind, and sandboxes that share it."""
import concurrent.futures
import gzip
import json
import os
import signal
import socket
import struct
import threading
import urllib.parse

import pytest

from lab import wait_for
from lab.host_disk import HostDisk
from lab.http2 import Http2
from lab.oauth import FORM, JSON, USER, Scene, parameters_of

FOREIGN = "sk-ant-ort01-of-a-stranger"


@pytest.fixture
def claude(lab, keyweir):
    return Scene(lab, keyweir)


class HeldReply:
    """The service has replaced its tokens once `began` is set, and replies after `release()`."""

    def __init__(self, service):
        self.began, self._released = threading.Event(), threading.Event()
        self.release = self._released.set
        service.send = self._send

    def _send(self, exchange, reply):
        self.began.set()
        self._released.wait(60)
        exchange.reply(reply)


def send_refresh(claude, box, client):
    """Returns the connection, without waiting for the reply."""
    connection = box.http(claude.service.HOST)
    body = json.dumps(client.refresh_parameters())
    connection.request("POST", claude.service.PATH, body, {"Content-Type": JSON})
    return connection


def test_no_other_token_gets_through_the_route(claude):
    box, client = claude.start_logged_in()
    ours, path = client.tokens["refresh_token"], claude.service.PATH
    start = "client_id=client-1&grant_type=refresh_token&"
    good = start + "refresh_token=" + ours
    members = f'"client_id":"client-1","grant_type":"refresh_token","refresh_token":"{ours}"'
    code = "client_id=c&code=c&grant_type=authorization_code&"
    requests = [
        (path, FORM, start + "refresh_token=" + FOREIGN),
        (path, FORM, start + "refresh%5ftoken=" + FOREIGN),
        (path, FORM, f"{good}&refresh_token={FOREIGN}"),
        (path, FORM, f"{good};refresh_token={FOREIGN}"),
        (path, FORM, f"{good}&refresh_token[]={FOREIGN}"),
        (path, FORM, f"{good}&client_secret={ours}"),
        (path, FORM, good.replace("client-1", "client-2")),
        (path, FORM, good + "&x=" + "y" * 20000),
        (path, FORM, f"{code}refresh_token={FOREIGN}"),
        (path, FORM, f"{code}refresh_token={ours}"),
        (path, FORM, f"{code}state={ours}"),
        (path, FORM, f"{code}grant_type=refresh_token"),
        (path, FORM, "grant_type=urn:ietf:params:oauth:grant-type:token-exchange&subject_token=x"),
        (path, FORM, '{%s}' % members),
        (path, JSON, good),
        (path, JSON, '{%s,"refresh\\u005ftoken":"%s"}' % (members, FOREIGN)),
        (path, JSON, '{%s,"Refresh_Token":"%s"}' % (members, FOREIGN)),
        (path, JSON, '{%s,"more":{"refresh_token":"%s"}}' % (members, FOREIGN)),
        (path, JSON, '{%s}{"refresh_token":"%s"}' % (members, FOREIGN)),
        (path, "multipart/form-data; boundary=b", good),
        (f"{path}?refresh_token={FOREIGN}", FORM, good),
        *(
            (spelling, FORM, start + "refresh_token=" + FOREIGN)
            for spelling in [
                path + "/",
                path + ".json",
                path + ";x",
                path.upper(),
                "/" + path,
                "/v1/oauth/%74oken",
                "/v1/x/../oauth/token",
            ]
        ),
    ]
    asked = len(claude.service.origin.requests)
    for target, kind, body in requests:
        url = claude.service.origin.url + target
        response = box.request(url, "POST", body, {"Content-Type": kind})
        assert response.status in (401, 403), (target, body)
    plain = box.request(f"http://{claude.service.HOST}{path}", "POST", code, {"Content-Type": FORM})
    assert plain.status == 403
    assert len(claude.service.origin.requests) == asked
    assert box.log.find("finding", kind="foreign_credential", reason_code="login_foreign_token")
    assert client.refresh().status == 200


def test_routes_that_mint_keys_or_end_the_login_are_refused(claude):
    box, client = claude.start_logged_in()
    for url, advice in [
        (claude.api.url + "/api/oauth/claude_cli/create_api_key", b"declare it as a secret"),
        (claude.api.url + "/api/oauth/claude_cli/create%5Fapi_key/", b"declare it as a secret"),
        (claude.api.url + claude.service.PATH, b"declare it as a secret"),
        (claude.service.url + "/revoke", b"keyweir login rm claude"),
    ]:
        response = client.call(url, "POST", "{}")
        assert response.status == 403 and advice in response.body
    assert claude.api.requests == [] and len(claude.service.origin.requests) == 1


@pytest.mark.parametrize(
    "login, paths",
    [
        (
            "claude",
            [
                "/api/auth/trusted_devices",
                "/v1/code/sessions/cse_1/bridge",
                "/v1/code/local/memory/credential",
                "/v1/environments/bridge",
            ],
        ),
        ("codex", [f"/backend-api/wham/remote/control/server/{end}" for end in ("enroll", "pair")]),
    ],
)
def test_access_token_buys_no_other_token(lab, keyweir, login, paths):
    scene = Scene(lab, keyweir, login)
    _, client = scene.start()
    client.log_in()
    for path in paths:
        assert client.call(scene.api.url + path, "POST", "{}").status == 403, path
    assert scene.api.requests == []


def test_codex_gets_no_api_key_and_the_user_is_not_bothered(lab, keyweir):
    scene = Scene(lab, keyweir, "codex")
    box, client = scene.start()
    subject = client.log_in().json["id_token"]
    grant = "urn:ietf:params:oauth:grant-type:token-exchange"
    asked = {"grant_type": grant, "requested_token": "openai-api-key", "subject_token": subject}
    assert client.ask(FORM, **asked).status == 403
    assert len(scene.service.origin.requests) == 1
    assert box.log.wait("http", status=403, reason_code="login_key_route")
    assert box.log.find(verdict="deny") == []


def test_refresh_cannot_narrow_or_bind_the_login(claude):
    box, client = claude.start_logged_in()
    body = urllib.parse.urlencode({**client.refresh_parameters(), "scope": "none", "expires_in": 1})
    headers = {"Content-Type": FORM, "DPoP": "proof", "Range": "bytes=0-9", "User-Agent": "agent"}
    assert box.request(claude.service.url, "POST", body, headers).status == 200
    request = claude.service.origin.requests[-1]
    assert parameters_of(request) == {
        **client.refresh_parameters(),
        "refresh_token": claude.service.issued[1],
    }
    assert request.headers["DPoP"] is request.headers["Range"] is None
    assert request.headers["User-Agent"] == "agent"


def test_tokens_are_taken_from_any_reply_or_none_of_it_passes(claude):
    def text(reply):
        return json.dumps(reply).encode()

    def gzipped(body):
        return {"body": gzip.compress(body), "headers": {"Content-Encoding": "gzip"}}

    readable = [
        lambda reply: {"body": (bytes([byte]) for byte in text(reply))},
        lambda reply: gzipped(text(reply)),
        lambda reply: {"body": text(reply).replace(b"sk-", b"\\u0073k-")},
        lambda reply: {
            "body": {**reply, "api_key": "extra-" + reply["access_token"][13:][::-1]},
            "headers": {"Set-Cookie": "extra-session"},
        },
    ]
    unreadable = [
        lambda reply: {"body": urllib.parse.urlencode(reply).encode()},
        lambda reply: {"body": {"data": reply}},
        lambda reply: {"body": text(reply)[:-1]},
        lambda reply: {"body": text(reply) + b" " * 200_000},
        lambda reply: gzipped(text(reply) + b" " * 200_000),
        lambda reply: {"body": text(reply), "headers": {"Content-Encoding": "lzma"}},
        lambda reply: {"status": 302, "headers": {"Location": "/#" + reply["access_token"]}},
    ]
    _, client = claude.start()
    client.log_in()
    for encode in readable + unreadable:
        claude.service.send = lambda exchange, reply: exchange.reply(**encode(reply))
        response = client.refresh() if encode in readable else client.log_in()
        assert response.status == (200 if encode in readable else 502)
        assert claude.account_seen_by(client) == USER
        seen = f"{response.headers}{response.body}"
        assert "extra-" not in seen and not any(real[13:] in seen for real in claude.service.issued)


def test_refused_refresh_says_how_to_log_in_again(claude):
    box, client = claude.start_logged_in()
    claude.service.end_logins()
    for _ in range(2):
        response = client.refresh()
        assert (response.status, response.json["error"]) == (400, "invalid_grant")
        assert "keyweir login rm claude" in response.json["error_description"]
    box.stop()
    assert box.stderr.count("service refused to refresh") == 1


def test_two_sandboxes_share_one_login(claude):
    _, first = claude.start_logged_in()
    _, second = claude.start(like=first)
    assert first.refresh().status == 200
    assert second.refresh().status == 200
    assert claude.service.refreshes == 1

    assert second.refresh().status == 200
    assert claude.service.refreshes == 2
    assert claude.account_seen_by(first) == claude.account_seen_by(second) == USER

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda client: client.refresh(), [first, second] * 3))
    assert [response.status for response in responses] == [200] * 6
    assert claude.account_seen_by(first) == claude.account_seen_by(second) == USER


def test_second_sandbox_waits_for_a_refresh_under_way(claude):
    box, first = claude.start_logged_in()
    other_box, second = claude.start(like=first)
    held = HeldReply(claude.service)
    connections = [send_refresh(claude, box, first)]
    held.began.wait()
    connections.append(send_refresh(claude, other_box, second))
    other_box.request(claude.api.url)  # by now its gate has the refresh too
    held.release()
    replies = [json.load(connection.getresponse()) for connection in connections]
    assert replies[0]["access_token"] == replies[1]["access_token"]
    assert claude.service.refreshes == 1


def test_unfinished_request_holds_nobody_up(claude):
    box, first = claude.start_logged_in()
    _, second = claude.start(like=first)
    slow = box.http(claude.service.HOST)
    body = json.dumps(first.refresh_parameters())
    headers = {"Content-Type": JSON, "Content-Length": len(body) + 1}
    slow.request("POST", claude.service.PATH, body, headers)
    assert second.refresh().status == first.refresh().status == 200


@pytest.mark.parametrize(
    "how",
    ["close", "reset", "h2 cancel", "h2 garbage", pytest.param("end", marks=pytest.mark.slow)],
)
def test_new_token_is_kept_when_the_client_has_gone(claude, how):
    box, client = claude.start_logged_in()
    held = HeldReply(claude.service)
    if how.startswith("h2"):
        sock = box.tls(claude.service.HOST, alpn=["h2"])
        peer = Http2(sock, claude.service.HOST)
        number = peer.request(claude.service.PATH, ("content-type", JSON), method="POST", end=False)
        peer.send_body(number, json.dumps(client.refresh_parameters()).encode(), end=True)
    else:
        sock = send_refresh(claude, box, client).sock
    held.began.wait()
    if how == "h2 cancel":
        peer.connection.reset_stream(number)
        peer.flush()
    elif how == "h2 garbage":
        sock.sendall(b"\xff" * 100)
    else:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", how == "reset", 0))
        sock.close()
    if how == "end":
        # Longer than the gate waits for any other request.
        threading.Timer(1.5, held.release).start()
        assert box.stop() == 0
    else:
        box.request(claude.api.url)  # by now the gate has seen the client go
        held.release()
    wait_for(lambda: claude.stored("refresh_token") == claude.service.issued[-1])


@pytest.mark.slow
def test_service_that_does_not_answer_frees_the_lock_in_the_end(claude):
    box, first = claude.start_logged_in()
    _, second = claude.start(like=first)
    began, over = threading.Event(), threading.Event()
    routes, path = claude.service.origin.routes, claude.service.PATH
    working, routes[path] = routes[path], lambda *_: (began.set(), over.wait(120))
    stalled = send_refresh(claude, box, first)
    began.wait()
    routes[path] = working
    stalled.sock.settimeout(120)
    assert stalled.getresponse().status == 502
    over.set()
    assert second.refresh().status == 200
    assert box.log.wait("secret", reason_code="login_reply_lost")


def test_refresh_under_way_undoes_no_logout_and_takes_no_other_login(claude, keyweir):
    box, client = claude.start_logged_in()
    held = HeldReply(claude.service)
    connection = send_refresh(claude, box, client)
    held.began.wait()
    claude.service.send = lambda exchange, reply: exchange.reply(reply)
    assert client.log_in("stranger@example.net").status == 503
    keyweir("login", "rm", "claude")
    held.release()
    assert connection.getresponse().status == 401
    assert not claude.stored_file.exists()


def test_login_survives_the_gate(claude, keyweir):
    keyweir.expect_gate_restart = True
    box, client = claude.start()
    client.log_in()
    os.kill(box.gate_pid, signal.SIGKILL)
    box.log.wait("finding", kind="gate_restart")
    assert client.refresh().status == 200
    assert claude.account_seen_by(client) == USER


@pytest.mark.slow
def test_refreshes_are_limited(claude):
    _, client = claude.start()
    client.log_in()
    assert [client.refresh().status for _ in range(21)] == [200] * 20 + [503]
    assert claude.account_seen_by(client) == USER


def test_full_disk_spends_no_token(claude, keyweir):
    disk = HostDisk(keyweir, keyweir.state / "logins", size_mib=1)
    box, client = claude.start_logged_in()
    disk.leave_room(0)
    assert client.refresh().status == 503
    assert claude.service.refreshes == 0 and "No space left" in box.stderr

    disk.make_room()
    claude.service.send = lambda exchange, reply: (disk.leave_room(0), exchange.reply(reply))
    assert client.refresh().status == 200
    assert claude.service.issued[-1] in (disk.path / "claude/login.json").read_text()


@pytest.mark.parametrize("is_mended", [True, False])
def test_tokens_that_cannot_be_stored_are_not_lost_silently(claude, is_mended):
    box, client = claude.start_logged_in()
    draft = claude.stored_file.with_name("login.new")
    claude.service.send = lambda e, reply: (draft.unlink(), draft.mkdir(), e.reply(reply))
    assert client.refresh().status == 200
    assert claude.account_seen_by(client) == USER
    assert "keep this sandbox running" in box.stderr
    if is_mended:
        draft.rmdir()
    assert box.stop() == (0 if is_mended else 125)
    assert (claude.stored("refresh_token") == claude.service.issued[-1]) == is_mended
