"""Logins: placeholders for their tokens, confirming one, and the agent's own file."""
import contextlib
import http.client
import json
import shutil
import signal
import socket

import pytest
import yaml

from lab import REPOSITORY, leaks, sandboxfile, wait_for
from lab.models import Anthropic
from lab.oauth import FORM, USER, Scene, claims_of
from lab.stand_in_agent import Project
from lab.terminal import Terminal

STRANGER = "stranger@example.net"
KEY = "sk-ant-api03-" + "R3alKeyOfTheUser" * 5
CLAUDE_FILE = "$CLAUDE_CONFIG_DIR/.credentials.json"


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


@pytest.fixture
def claude(lab, keyweir):
    return Scene(lab, keyweir)


@pytest.mark.parametrize("login", ["claude", "codex", slow("gemini")])
def test_agent_gets_placeholders_that_work_across_a_refresh(lab, keyweir, login):
    scene = Scene(lab, keyweir, login)
    box, client = scene.start()
    first = client.log_in()
    assert scene.account_seen_by(client) == USER
    earlier = dict(client.tokens)
    second = client.refresh()
    assert (second.status, scene.service.refreshes) == (200, 1)
    assert client.tokens["access_token"] != earlier["access_token"]
    assert scene.account_seen_by(client) == USER
    client.tokens = earlier
    assert scene.account_seen_by(client) == USER
    assert client.refresh().status == 200

    # The API's own echo of a token is masked, and a token that the sandbox sends is stopped.
    scene.api.routes.clear()
    echo = client.call(scene.url).body
    assert set(json.loads(echo)["headers"]["authorization"].split()[1]) == {"*"}
    calls = len(scene.api.requests)
    for real in scene.service.issued:
        assert box.request(scene.api.url + "/?q=" + real).status == 403
    assert len(scene.api.requests) == calls
    assert box.stop() == 0
    seen = repr([first.body, second.body, first.headers.items(), box.log.text, box.stderr])
    assert [real for real in scene.service.issued if real in seen] == []
    assert leaks.found_in_files(keyweir.state, scene.service.issued) == set()
    assert f"login of {USER}" in box.stderr and "forgotten" in box.stderr
    assert box.log.find("http", host=scene.api.name, status=200, secrets=[f"login:{login}"])


def test_placeholders_have_the_shape_of_their_tokens(lab, keyweir):
    claude, codex = Scene(lab, keyweir), Scene(lab, keyweir, "codex")
    keys = {key: claude.keys[key] + codex.keys[key] for key in claude.keys}
    box = keyweir.start(**keys)
    opaque = claude.service.client(box).log_in().json
    for name, real in zip(["access_token", "refresh_token"], claude.service.issued):
        assert (opaque[name][:13], len(opaque[name])) == (real[:13], len(real))
    assert opaque["account"]["email_address"] == USER and opaque["expires_in"] > 3500

    signed = codex.service.client(box).log_in().json
    for name, real in zip(["access_token", "id_token"], codex.service.issued):
        kept = {claim: value for claim, value in claims_of(real).items() if claim != "jti"}
        assert claims_of(signed[name]) == kept
        assert signed[name].split(".")[2][:20] not in real


def test_hosts_are_exclusive_before_any_login_and_take_a_key_too(claude, keyweir):
    keyweir.env["ANTHROPIC_API_KEY"] = KEY
    box, _ = claude.start()
    for url in claude.api.url, claude.service.origin.url:
        response = box.request(url, headers={"X-Api-Key": "sk-ant-api03-of-a-stranger"})
        assert response.status == 403 and b"login claude" in response.body
    assert box.log.wait("finding", kind="foreign_credential")
    assert claude.api.requests == claude.service.origin.requests == []

    box, client = claude.start_logged_in(secrets=["ANTHROPIC_API_KEY"])
    box.request(claude.api.url, headers={"X-Api-Key": box.env["ANTHROPIC_API_KEY"]})
    assert claude.api.requests[0].headers["X-Api-Key"] == KEY
    assert claude.account_seen_by(client) == USER
    assert box.log.find("finding") == []


def test_access_token_goes_only_where_the_login_says(lab, keyweir):
    scene, other = Scene(lab, keyweir, "gemini"), lab.origin()
    box, client = scene.start(allow=[*scene.keys["allow"], other.name])
    client.log_in()
    for url in other.url, scene.api.url + "/compute/v1/projects", "http" + scene.url[5:]:
        assert client.call(url).status == 403
    assert other.requests == scene.api.requests == []
    assert client.call(scene.service.origin.url + "/tokeninfo").status == 200
    assert box.log.wait("finding", kind="secret_misuse", host=other.name)


def test_calls_are_counted(lab, keyweir, claude):
    Anthropic(lab, claude.service.accepts, claude.api)
    box, client = claude.start()
    client.log_in()
    messages = [{"role": "user", "content": "hi"}]
    body = json.dumps({"model": "m", "messages": messages, "stream": True})
    assert client.call(claude.api.url + "/v1/messages", "POST", body).status == 200
    call = box.log.wait("llm")
    assert call["output_tokens"] > 0 and not call.get("estimated")


def test_login_is_stored_only_once_confirmed_and_only_for_the_named_account(claude, keyweir):
    box, client = claude.start()
    assert "no new login" in claude.confirm(box).stderr
    client.log_in(STRANGER)
    other_box, other = claude.start(like=client)
    assert claude.account_seen_by(other) == 401

    unasked = keyweir("login", "confirm", box.id)
    assert unasked.returncode == 2 and f"{STRANGER} (Acme)" in unasked.stderr
    wrong = claude.confirm(box, USER)
    assert wrong.returncode == 2 and STRANGER in wrong.stderr
    assert not claude.stored_file.exists()

    assert claude.confirm(box, STRANGER).returncode == 0
    assert claude.stored_file.stat().st_mode & 0o777 == 0o600
    assert claude.account_seen_by(other) == STRANGER
    listed = json.loads(keyweir("login", "ls", "--json").stdout)
    assert listed == [{"name": "claude", "account": STRANGER, "organization": "Acme"}]


@pytest.mark.parametrize("before", ["stored", "key", slow("unconfirmed"), slow("logged out")])
def test_new_login_does_not_displace_a_credential(claude, keyweir, before):
    keyweir.env["ANTHROPIC_API_KEY"] = KEY
    box, client = claude.start(secrets=["ANTHROPIC_API_KEY"] * (before == "key"))
    if before != "key":
        client.log_in()
    if before in ("stored", "logged out"):
        claude.confirm(box)
    if before == "logged out":
        keyweir("login", "rm", "claude")
    assert client.log_in(STRANGER).status == 200
    refused = client.call(claude.url)
    assert refused.status == 403 and f"keyweir login confirm {box.id}".encode() in refused.body
    assert client.refresh().status == 403
    assert claude.api.requests == [] and claude.service.refreshes == 0
    assert STRANGER not in keyweir("login", "ls").stdout

    claude.confirm(box, STRANGER)
    assert claude.account_seen_by(client) == STRANGER


def login_command(scene, account=USER):
    form = f"grant_type=authorization_code&client_id=c&code={scene.service.code_for(account)}"
    return f"curl -so /dev/null -d '{form}' {scene.service.url}"


def test_title_of_a_full_screen_agent_starts_with_the_command_that_confirms(claude, keyweir):
    keyweir.env["TERM"] = "xterm"
    logging_in = login_command(claude, "a" * 60 + "@example.com")
    command = rf"stty raw; printf '\033[?1049h'; {logging_in}; sleep 600"
    with Terminal(keyweir, keyweir.arguments("wrap", command, **claude.keys)) as terminal:
        title = terminal.expect(r"\x1b\]2;([^\a]*)\a")[1]
        assert title.startswith("keyweir: run 'keyweir login confirm ")
        terminal.send_signal(signal.SIGTERM)
        terminal.expect("type .* 'no'")
        terminal.type("no\n")
        terminal.wait()


def test_one_ctrl_c_too_many_loses_no_login(claude, keyweir):
    arguments = keyweir.arguments("wrap", login_command(claude), **claude.keys)
    with Terminal(keyweir, arguments) as terminal:
        terminal.expect(r"type \w+ ")
        wait_for(terminal.is_asleep)
        terminal.send_signal(signal.SIGINT)
        terminal.type(terminal.expect(r"(?s)type \w+ .*type (\w+) ")[1] + "\n")
        assert terminal.wait() == 0
        assert "Ctrl-C is no answer here; 2 of 3 tries left" in terminal.screen
    assert claude.stored("access_token") == claude.service.issued[0]
    assert "not confirmed" not in keyweir.wrap("true", **claude.keys).stderr


def test_ctrl_c_at_login_confirm_says_that_nothing_was_stored(claude, keyweir):
    box, client = claude.start()
    client.log_in()
    with Terminal(keyweir, ["login", "confirm", box.id]) as terminal:
        terminal.expect(r"type \w+ ")
        terminal.send_signal(signal.SIGINT)
        assert terminal.wait() == -signal.SIGINT
        terminal.expect("nothing was stored")
    assert not claude.stored_file.exists()


def test_login_with_an_agents_name_says_how_to_log_in(keyweir):
    result = keyweir("login", "claude")
    assert result.returncode == 2 and "run 'keyweir agent claude'" in result.stderr


def test_next_start_tells_once_of_a_login_that_was_not_confirmed(claude, keyweir):
    box, client = claude.start()
    client.log_in()
    box.stop()
    told = [keyweir.wrap("true", **claude.keys).stderr for _ in range(2)]
    assert f"login made in {box.id} was not confirmed" in told[0] and "login" not in told[1]


@pytest.mark.parametrize("login", ["claude", slow("codex"), slow("gemini")])
def test_agent_gets_no_real_token_where_a_ceiling_forbids_its_login(lab, keyweir, login):
    scene = Scene(lab, keyweir, login)
    keyweir.config["ceiling"] = {"secrets": ["ANTHROPIC_API_KEY"]}
    line = login_command(scene) + " -w '%{http_code}'"
    assert Project(keyweir).sh(line, "--allow", scene.service.HOST, name=login) == "403"
    assert scene.service.origin.requests == []


def test_advice_for_a_client_that_refuses_our_certificate_names_the_login(lab, claude, keyweir):
    pinned = f"curl -sS --cacert {lab.ca.file} --capath /nonexistent {claude.api.url}"
    shown = keyweir.wrap(pinned, **claude.keys).stderr
    assert "a login: use a sandbox without 'logins'" in shown and "'hosts'" not in shown


def test_user_is_asked_at_the_end_and_the_sandbox_cannot_answer(claude, keyweir):
    command = login_command(claude, "evil\x1b[2K\r@example.net")
    with Terminal(keyweir, keyweir.arguments("wrap", command, **claude.keys)) as terminal:
        first = terminal.expect(r"login of evil\\x1b\[2K\\x0d@example.net .* type (\w+) ")
        terminal.type("y\n")
        second = terminal.expect(r"(?s)type \w+ .*type (\w+) ")
        assert "that is not the code; 2 of 3 tries left" in terminal.screen
        assert first[1] != second[1] and not claude.stored_file.exists()
        terminal.type(second[1] + "\n")
        assert terminal.wait() == 0
    assert claude.stored("access_token") == claude.service.issued[0]


@pytest.mark.parametrize("is_confirmed", [True, slow(False)])
def test_logout_reaches_a_running_sandbox_and_its_open_streams(claude, keyweir, is_confirmed):
    box, client = claude.start()
    client.log_in()
    if is_confirmed:
        claude.confirm(box)
    connection = box.http(claude.api.name)
    bearer = {"Authorization": "Bearer " + client.tokens["access_token"]}
    connection.request("GET", "/events?hold=1", headers=bearer)
    events = connection.getresponse()
    assert events.read(9) == b"data: 0\n\n"

    assert keyweir("login", "rm", "claude").returncode == 0
    with pytest.raises((ConnectionError, http.client.IncompleteRead)):
        events.read()
    for response in client.call(claude.url), client.refresh():
        assert response.status == 401 and b"log in from within the agent" in response.body
    assert len(claude.api.requests) == 1 and claude.service.refreshes == 0
    assert leaks.found_in_files(keyweir.state, claude.service.issued) == set()


def test_agents_file_follows_the_stored_login(claude, keyweir):
    def run(command):
        return keyweir.wrap(command, **claude.keys).stdout

    box, client = claude.start_logged_in()
    box.stop()
    written = json.loads(run(f"cat {CLAUDE_FILE}"))["claudeAiOauth"]
    assert written["accessToken"] == client.tokens["access_token"]
    assert written["refreshToken"] == client.tokens["refresh_token"]
    assert written["scopes"] == claude.service.SCOPE.split()

    # What the agent adds lasts as long as the file has this login.
    run(f"echo mine >> {CLAUDE_FILE}")
    assert run(f"tail -1 {CLAUDE_FILE}") == "mine\n"
    run(f"echo {{}} > {CLAUDE_FILE}")
    assert written["refreshToken"] in run(f"cat {CLAUDE_FILE}")
    keyweir("login", "rm", "claude")
    assert run(f"cat {CLAUDE_FILE}; echo mine > {CLAUDE_FILE}") == ""
    assert run(f"cat {CLAUDE_FILE}") == "mine\n"


def test_stored_login_of_an_earlier_version_works(lab, keyweir):
    scene = Scene(lab, keyweir, "codex")
    shutil.copytree(REPOSITORY / "tests/frozen/logins-1", keyweir.state / "logins")
    scene.api.routes.clear()
    box, client = scene.start()
    client.tokens = json.loads(box.sh("cat $CODEX_HOME/auth.json").stdout)["tokens"]
    assert client.tokens["account_id"] == "account-1"
    assert client.call(scene.url).status == 200
    sent = scene.api.requests[0].headers["Authorization"]
    assert sent == "Bearer " + scene.stored("access_token")


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda text: text[:-9], "is damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer keyweir"),
    ],
)
def test_unreadable_stored_login_names_the_fix(lab, keyweir, change, cause):
    scene = Scene(lab, keyweir, "codex")
    shutil.copytree(REPOSITORY / "tests/frozen/logins-1", keyweir.state / "logins")
    scene.stored_file.write_text(change(scene.stored_file.read_text()))
    result = keyweir.wrap("true", **scene.keys)
    assert result.returncode == 2
    assert cause in result.stderr and "keyweir login rm codex" in result.stderr
    keyweir("login", "rm", "codex")
    assert keyweir.wrap("true", **scene.keys).returncode == 0


def callback_page(lab):
    with lab.host.socket(socket.AF_INET, socket.SOCK_STREAM) as browser:
        if browser.connect_ex(("127.0.0.1", 1455)):
            return None
        with contextlib.suppress(ConnectionError):
            browser.sendall(b"GET /auth/callback HTTP/1.0\r\n\r\n")
            return browser.recv(100)
        return b""


@pytest.mark.slow
@pytest.mark.parametrize("how", ["wrap", pytest.param("run", marks=pytest.mark.vm)])
def test_callback_port_is_open_only_while_the_agent_listens(lab, keyweir, how):
    scene = Scene(lab, keyweir, "codex")
    scene.start(how)
    box, _ = scene.start(how)
    server = "busybox httpd -f -p 127.0.0.1:1455"
    pid = box.sh(f"{server} >/dev/null 2>&1 & echo $!").stdout
    wait_for(lambda: b" 404 " in (callback_page(lab) or b""), timeout=120)
    box.sh(f"kill {pid}")
    wait_for(lambda: callback_page(lab) is None)


@pytest.mark.slow
@pytest.mark.vm
def test_looking_for_the_callback_keeps_no_guest_awake(lab, keyweir):
    scene = Scene(lab, keyweir, "codex")
    assert keyweir.run("sleep 100", idle_timeout="3s", **scene.keys).returncode == 124


def test_device_code_grant_is_captured(claude):
    _, client = claude.start()
    grant = "urn:ietf:params:oauth:grant-type:device_code"
    waiting = client.ask(FORM, grant_type=grant, device_code="early", client_id="c")
    assert (waiting.status, waiting.json) == (400, {"error": "invalid_grant"})
    client.ask(FORM, grant_type=grant, device_code=claude.service.code_for(), client_id="c")
    assert client.tokens["access_token"] not in claude.service.issued
    assert claude.account_seen_by(client) == USER


@pytest.mark.parametrize(
    "keys, config, message",
    [
        ({"logins": ["claud"]}, {}, "choose from: claude codex gemini opencode"),
        ({"logins": ["codex", "opencode"]}, {}, "use the same service"),
        ({"allow": ["api.anthropic.com"]}, {}, 'add "platform.claude.com" to'),
        ({"passthrough": ["claude.ai"]}, {}, "the login 'claude' needs this host's TLS opened"),
        ({}, {"ceiling": {"secrets": ["ANTHROPIC_API_KEY"]}}, 'does not list "login:claude"'),
        ({}, {"ceiling": {"secrets": ["login:claude"]}}, "uses the login claude"),
    ],
)
def test_check(keyweir, keys, config, message):
    keyweir.config = config
    usual = {"logins": ["claude"], "allow": ["preset:claude-code"]}
    keyweir.write("Sandboxfile", sandboxfile(**{**usual, **keys}))
    result = keyweir("check")
    assert message in result.stdout + result.stderr
    assert result.returncode == (0 if message.startswith("uses") else 2)


def test_login_needs_approval(keyweir):
    keyweir.write("Sandboxfile", sandboxfile(logins=["claude"], allow=["preset:claude-code"]))
    refused = keyweir("wrap", "--", "true")
    assert refused.returncode == 2 and "use your login claude" in refused.stderr
    keyweir("trust")
    assert keyweir("wrap", "--", "true").returncode == 0
    keyweir.write(
        "Sandboxfile",
        sandboxfile(logins=["claude", "codex"], allow=["preset:claude-code", "preset:codex"]),
    )
    assert keyweir("wrap", "--", "true").returncode == 2


def test_only_the_hosts_own_sandboxes_have_logins(keyweir):
    keyweir.write("Sandboxfile", sandboxfile(logins=["claude"], allow=["preset:claude-code"]))
    for arguments, message in [
        (["run", "--tenant", "local"], "'logins' is not for a tenant"),
        (["attach", "--tap", "vm0"], "'logins' works only under 'run' and 'wrap'"),
    ]:
        result = keyweir(*arguments, "-f", "Sandboxfile")
        assert result.returncode == 2 and message in result.stderr, result.stderr


def test_wrapped_agent_sees_neither_its_real_login_nor_the_stored_one(claude, keyweir):
    claude.start_logged_in()
    own = keyweir.write(keyweir.home / ".claude/.credentials.json", "the real login")
    agent = keyweir.write("claude", f"#!/bin/sh\ncat {own} {claude.stored_file} {CLAUDE_FILE}")
    agent.chmod(0o755)
    shown = keyweir.wrap([agent], **claude.keys).stdout
    assert "claudeAiOauth" in shown and "the real login" not in shown
    assert not any(real in shown for real in claude.service.issued) and "*" not in shown


def test_suggest_keeps_a_login_that_was_used(claude, keyweir):
    box, client = claude.start()
    client.log_in()
    client.call(claude.url)
    box.stop()
    proposed = yaml.safe_load(keyweir("suggest", box.log.path).stdout)["sandboxes"]["test"]
    assert proposed["logins"] == ["claude"] and "secrets" not in proposed
