"""Secrets from the host configuration's vault: commands, OAuth 2 and GitHub Apps."""
import base64
import concurrent.futures
import fcntl
import json
import os
import signal
import threading
import time
import urllib.parse

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from lab import wait_for

NAME = "api.example.com"
ROOT = "root-Canary/secret"
SECRET = {"name": "ACME", "from": "vault:acme"}


@pytest.fixture
def api(lab):
    return lab.origin(NAME)


def start(keyweir, secret=SECRET, **entry):
    keyweir.config["vault"] = {"acme": {"hosts": [NAME], **entry}}
    return keyweir.start(allow=[NAME], secrets=[secret])


def call(box):
    return box.request(f"https://{NAME}/", headers={"X-Api-Key": box.env["ACME"]})


def keys_seen(api):
    return [request.headers["X-Api-Key"] for request in api.requests]


class TokenService:
    """Mints Canary-token-1, -2 and so on. `gate` can hold it up, and `status` make it fail."""

    def __init__(self, lab, keyweir, lifetime=3600):
        self.origin = lab.origin("login.example.com")
        self.origin.routes["/token"] = self._mint
        self.lifetime, self.status, self.forms = lifetime, 200, []
        self.gate = threading.Event()
        self.gate.set()
        keyweir.env["CLIENT_SECRET"] = ROOT
        self.settings = {
            "token_url": self.origin.url + "/token",
            "client_id": "agent",
            "client_secret": "env:CLIENT_SECRET",
            "scopes": ["read", "write"],
        }

    def _mint(self, exchange, request):
        self.forms.append(dict(urllib.parse.parse_qsl(request.body.decode())))
        self.gate.wait(20)
        number = len(self.forms)
        exchange.reply(
            {
                "access_token": f"Canary-token-{number}",
                "expires_in": self.lifetime,
                "refresh_token": f"Canary-refresh-{number}",
            }
            if self.status == 200
            else {"error": "invalid_client", "error_description": ROOT},
            self.status,
        )


def test_a_command_runs_without_a_shell_and_again_after_refresh(api, keyweir):
    value = keyweir.write("a $file; name", "Canary-first\n")
    box = start(keyweir, command=["cat", str(value)], refresh="1s")
    call(box)
    value.write_text("Canary-second\n")
    time.sleep(1)
    call(box)
    value.unlink()
    time.sleep(1)
    assert call(box).status == 200, "a failed refresh keeps a value that is not known to be over"
    assert keys_seen(api) == ["Canary-first", "Canary-second", "Canary-second"]
    assert "exited with status 1" in box.log.text and "Canary" not in box.log.text


@pytest.mark.parametrize(
    "command, says",
    [
        (["sh", "-c", "echo Canary-out; echo Canary-err >&2; exit 3"], "status 3"),
        (["sleep", "30"], "longer than 1 s"),
        (["yes", "Canary"], "more than 64 KiB"),
        (["printf", r"Canary-one\nCanary-two"], "more than one line"),
        (["absent"], "No such file"),
    ],
)
def test_a_failing_command_starts_nothing_and_shows_no_value(keyweir, command, says):
    keyweir.config["vault"] = {"acme": {"command": command, "timeout": "1s", "hosts": [NAME]}}
    result = keyweir.wrap("touch ran", allow=[NAME], secrets=[SECRET])
    assert result.returncode == 2 and not (keyweir.folder / "ran").exists()
    assert "'ACME'" in result.stderr and says in result.stderr and "Canary" not in result.stderr


def test_an_entrys_hosts_bound_what_a_sandboxfile_may_bind(keyweir):
    keyweir.config = {
        "vault": {
            "acme": {"command": ["echo", "Canary-value"], "hosts": ["*.example.com"]},
            "other": {"command": ["echo", "Canary-value"], "hosts": [NAME]},
        },
        "ceiling": {"secrets": ["acme"]},
    }
    for secret, says in [
        ({"hosts": [NAME]}, ""),
        ({"hosts": [NAME, "evil.example"]}, "evil.example"),
        ({"hosts": [f"{NAME}:8443"]}, ":8443"),
        ({"from": "vault:absent"}, "no vault entry"),
        ({"from": "vault:other"}, "ceiling"),
        ({"command": ["id"]}, "unknown key"),
    ]:
        result = keyweir.wrap("true", allow=["*"], secrets=[{**SECRET, **secret}])
        assert result.returncode == (2 if says else 0) and says in result.stderr


def test_a_token_that_expires_under_50_requests_is_minted_once_and_none_fails(lab, api, keyweir):
    service = TokenService(lab, keyweir, lifetime=1)
    box = start(keyweir, oauth=service.settings)
    connections = [box.http(NAME) for _ in range(50)]
    service.lifetime = 3600
    service.gate.clear()
    time.sleep(1)
    for connection in connections:
        connection.request("GET", "/", headers={"X-Api-Key": box.env["ACME"]})
    wait_for(lambda: len(service.forms) == 2)
    assert box.request(api.url).status == 200, "a slow source stalls only those that wait for it"
    service.gate.set()
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda c: c.getresponse().status, connections)) == {200}
    assert keys_seen(api) == [None] + ["Canary-token-2"] * 50
    assert service.forms == [{"grant_type": "client_credentials", "scope": "read write"}] * 2
    login = base64.b64decode(service.origin.requests[0].headers["Authorization"].split()[1])
    assert login == b"agent:root-Canary%2Fsecret" and "CLIENT_SECRET" not in box.env


@pytest.mark.parametrize("lifetime, status", [(3600, 200), (1, 502)])
def test_a_failed_refresh_keeps_a_valid_token_and_else_gives_502(
    lab, api, keyweir, lifetime, status
):
    service = TokenService(lab, keyweir, lifetime)
    box = start(keyweir, oauth=service.settings, refresh="1s")
    service.status = 401
    time.sleep(1)
    response = call(box)
    assert response.status == status and len(service.forms) == 2
    assert keys_seen(api) == ["Canary-token-1"] * (status == 200)
    assert (b"answered 401, with invalid_client" in response.body) == (status == 502)
    assert "Canary" not in response.body.decode() + box.log.text + box.stderr
    service.status = 200
    wait_for(lambda: call(box).status == 200, "the source to be asked again")


def test_a_refresh_token_is_rotated_kept_and_hidden(lab, api, keyweir):
    service, file = TokenService(lab, keyweir), keyweir.write("refresh", "Canary-refresh-0\n")
    box = start(
        keyweir,
        refresh="1s",
        oauth={**service.settings, "refresh_token": f"file:{file}", "client_auth": "body"},
    )
    time.sleep(1)
    call(box)
    assert [form["refresh_token"] for form in service.forms] == [
        "Canary-refresh-0",
        "Canary-refresh-1",
    ]
    assert service.forms[0]["client_secret"] == ROOT and file.read_text() == "Canary-refresh-2"
    assert box.sh("cat refresh").stdout == ""


def rotating(lab, keyweir, **entry):
    service, file = TokenService(lab, keyweir), keyweir.write("refresh", "Canary-refresh-0\n")
    settings = {**service.settings, "refresh_token": f"file:{file}"}
    keyweir.config["vault"] = {"acme": {"hosts": [NAME], "oauth": settings, **entry}}
    return service, file


def begin(keyweir, command="true", **options):
    arguments = keyweir.arguments("wrap", command, allow=[NAME], secrets=[SECRET])
    return keyweir.popen(*arguments, **options)


def test_sandboxes_that_share_a_refresh_token_never_send_a_spent_one(lab, api, keyweir):
    service, file = rotating(lab, keyweir, refresh="1s")
    box = keyweir.start(allow=[NAME], secrets=[SECRET])
    assert [process.wait() for process in [begin(keyweir) for _ in range(4)]] == [0] * 4
    wait_for(lambda: call(box).status == 200 and len(service.forms) >= 6, "a refresh")
    sent = [form["refresh_token"] for form in service.forms]
    assert sent == [f"Canary-refresh-{number}" for number in range(len(sent))]
    assert file.read_text() == f"Canary-refresh-{len(sent)}"


def test_a_refresh_token_that_stays_locked_is_not_sent(lab, keyweir):
    service, file = rotating(lab, keyweir, timeout="1s")
    with file.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert begin(keyweir).wait() == 2
    assert f"keeps the lock on {file}" in keyweir.errors[-1] and not service.forms


def test_an_interrupt_does_not_lose_the_next_refresh_token(lab, keyweir):
    service, file = rotating(lab, keyweir)
    service.gate.clear()
    process = begin(keyweir, start_new_session=True)
    wait_for(lambda: service.forms)
    os.killpg(process.pid, signal.SIGINT)
    service.gate.set()
    assert process.wait() != 0 and file.read_text() == "Canary-refresh-1"


@pytest.mark.as_ordinary_user
@pytest.mark.parametrize("is_mended", [False, True])
def test_a_refresh_token_that_cannot_be_kept_fails_the_run(lab, api, keyweir, is_mended):
    service, file = rotating(lab, keyweir, refresh="1s")
    file.chmod(0o400)
    box = keyweir.start(allow=[NAME], secrets=[SECRET])
    wait_for(lambda: call(box).status == 200 and len(service.forms) == 2, "a refresh")
    assert service.forms[1]["refresh_token"] == "Canary-refresh-1"
    if is_mended:
        file.chmod(0o600)
    assert box.stop() == (0 if is_mended else 125) and "Canary" not in box.stderr
    assert file.read_text().strip() == ("Canary-refresh-2" if is_mended else "Canary-refresh-0")
    assert is_mended != ("is spent" in box.stderr)


def test_a_service_with_a_bad_certificate_gets_no_root_credential(lab, keyweir):
    impostor = lab.origin(fault="wrong-name")
    keyweir.config["vault"] = {
        "acme": {
            "hosts": [NAME],
            "oauth": {**TokenService(lab, keyweir).settings, "token_url": impostor.url},
        }
    }
    result = keyweir.wrap("true", allow=[NAME], secrets=[SECRET])
    assert result.returncode == 2 and "certificate" in result.stderr and not impostor.requests


def test_a_github_app_token_is_narrowed_and_revoked_at_the_end(lab, keyweir):
    key, github = rsa.generate_private_key(65537, 2048), lab.origin("api.github.com")
    pem = keyweir.write(
        "app.pem",
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        ).decode(),
    )
    github.routes["/app/installations/7/access_tokens"] = lambda exchange, _: exchange.reply(
        {"token": "ghs_Canary-installation", "expires_at": "2100-01-01T00:00:00Z"}, 201
    )
    keyweir.config["vault"] = {
        "app": {
            "github_app": {
                "app_id": 12,
                "installation_id": 7,
                "private_key": f"file:{pem}",
                "repositories": ["acme/app"],
                "permissions": {"contents": "write"},
            }
        }
    }
    result = keyweir.wrap(
        f"cat app.pem; echo $GH_TOKEN; curl -so /dev/null {github.url} "
        '-H "Authorization: token $GH_TOKEN"',
        allow=[github.name],
        secrets=[{"name": "GITHUB_TOKEN", "from": "vault:app"}],
    )
    assert result.stdout.startswith("ghs_") and "Canary" not in result.stdout, result.stderr
    mint, use, revocation = github.requests
    assert json.loads(mint.body) == {"repositories": ["app"], "permissions": {"contents": "write"}}
    signed, _, signature = mint.headers["Authorization"].split()[1].rpartition(".")
    key.public_key().verify(
        base64.urlsafe_b64decode(signature + "=="),
        signed.encode(),
        padding.PKCS1v15(),
        hashes.SHA256(),
    )
    claims = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
    assert (
        claims["iss"] == "12" and claims["iat"] < time.time() < claims["exp"] <= claims["iat"] + 600
    )
    assert use.headers["Authorization"] == "token ghs_Canary-installation"
    assert (revocation.method, revocation.path, revocation.headers["Authorization"]) == (
        "DELETE",
        "/installation/token",
        "Bearer ghs_Canary-installation",
    )


def test_no_source_place_or_encoding_shows_a_canary_anywhere_but_at_the_origin(lab, api, keyweir):
    service = TokenService(lab, keyweir)
    values = {
        "FROM_ENV": "Canary+env/value=",
        "FROM_FILE": "Canary+file/value=",
        "FROM_COMMAND": "Canary+command/value=",
        "FROM_OAUTH": "Canary-token-1",
    }
    keyweir.env["FROM_ENV"] = values["FROM_ENV"]
    keyweir.write("token", values["FROM_FILE"])
    keyweir.config["vault"] = {
        "command": {"command": ["printf", r"Can\141ry+command/value="]},
        "oauth": {"oauth": service.settings},
    }
    sources = ["env:FROM_ENV", "file:token", "vault:command", "vault:oauth"]
    places = ["header:Authorization", "header:X-Own", "query:k", "path", "form:f"]
    box = keyweir.start(
        allow=[NAME],
        secrets=[
            {
                "name": name,
                "from": source,
                "hosts": [NAME],
                "in": places,
                "inject": {"header": f"X-{name}"},
            }
            for name, source in zip(values, sources)
        ],
    )
    seen = "".join(
        box.sh(
            f"curl -sSi {version} {api.url}/p/${name}?k=${name} -u me:${name} "
            f'-H "X-Own: ${name}" -d f=${name}',
            check=True,
        ).stdout
        for name in values
        for version in ("--http1.1", "--http2")
    )
    seen += (
        box.sh("env; cat token /proc/*/environ /proc/*/cmdline").stdout
        + keyweir("secret", "ls", box.id).stdout
    )
    box.stop()
    seen += box.stderr + box.log.text + keyweir("audit", "show").stdout
    for (name, value), request in zip(values.items(), api.requests[::2]):
        encoded, login = (
            urllib.parse.quote(value, safe=""),
            base64.b64encode(f"me:{value}".encode()).decode(),
        )
        assert (request.path, request.body.decode()) == (
            f"/p/{value}?k={encoded}",
            f"f={encoded}",
        )
        assert [request.headers[h] for h in ("Authorization", "X-Own", f"X-{name}")] == [
            f"Basic {login}",
            value,
            value,
        ]
        assert login[8:-4] not in seen
    assert "Canary" not in seen and len(api.requests) == 8
