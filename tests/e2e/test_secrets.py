"""Where a placeholder is swapped, where it is not, and what a hostile sandbox can do with one."""
import base64
import json
import os
import select
import time
import urllib.parse

import psutil
import pytest

from lab import sandboxfile, wait_for

KEY = "acme+Canary/Real=Value0123456789"
NAME = "api.example.com"


@pytest.fixture
def api(lab):
    return lab.origin(NAME)


@pytest.fixture
def start(lab, keyweir):
    def start(**options):
        keyweir.env["ACME"] = KEY
        box = keyweir.start(
            allow=["*.example.com"],
            inspect="all",
            secrets=[{"name": "ACME", "hosts": [NAME], **options}],
        )
        return box, box.env["ACME"]

    return start


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def test_the_default_places_are_swapped_and_all_else_is_text(api, start):
    box, placeholder = start()
    for header, sent, expected in [
        ("Authorization", f"Bearer {placeholder}", f"Bearer {KEY}"),
        ("authorization", basic("git", placeholder), basic("git", KEY)),
        ("Authorization", basic(placeholder, ""), basic(KEY, "")),
        ("X-Api-Key", placeholder, KEY),
        ("Api-Key", placeholder, KEY),
        ("Authorization", "Bearer someone-elses", "Bearer someone-elses"),
        ("User-Agent", placeholder, placeholder),
    ]:
        box.request(
            f"{api.url}/{placeholder}?key={placeholder}", "POST", placeholder, {header: sent}
        )
        request = api.requests[-1]
        assert request.headers[header] == expected
        assert (request.path, request.body) == (
            f"/{placeholder}?key={placeholder}",
            placeholder.encode(),
        )


def test_other_places_are_swapped_on_request_and_the_log_sees_none_of_it(api, start):
    box, placeholder = start(**{"in": ["header:X-Acme", "query:key", "path", "form:token"]})
    encoded = urllib.parse.quote(KEY, safe="")
    response = box.request(
        f"{api.url}/bot{placeholder}/x?a={placeholder}&key={placeholder}&z",
        "POST",
        f"text={placeholder}&token={placeholder}",
        {
            "X-Acme": placeholder,
            "Authorization": placeholder,
            "Content-Type": "application/x-www-form-urlencoded",
        },
    )
    request = api.requests[0]
    assert request.path == f"/bot{KEY}/x?a={placeholder}&key={encoded}&z"
    assert request.body.decode() == f"text={placeholder}&token={encoded}"
    assert (request.headers["X-Acme"], request.headers["Authorization"]) == (KEY, placeholder)
    assert b"Canary" not in response.body and response.body.count(b"*" * len(KEY)) == 4
    assert (
        box.log.wait("http")["path"] == f"/bot{placeholder}/x?a=&key="
        and "Canary" not in box.log.text
    )


@pytest.mark.parametrize(
    "value, in_path",
    [("123456:ABC-def@1,2;3", "123456:ABC-def@1,2;3"), ("a?b#c%d e\"f", "a%3Fb%23c%25d%20e%22f")],
)
def test_only_what_a_path_cannot_hold_is_encoded(api, keyweir, value, in_path):
    keyweir.env["BOT"] = value
    box = keyweir.start(allow=[NAME], secrets=[{"name": "BOT", "hosts": [NAME], "in": ["path"]}])
    echoed = json.loads(box.request(f"{api.url}/bot{box.env['BOT']}/getMe").body)
    assert api.requests[0].path == f"/bot{in_path}/getMe"
    assert echoed["path"] == f"/bot{'*' * len(in_path)}/getMe"


def test_inject_sets_the_header_within_the_binding(api, start):
    box, _ = start(inject={"header": "X-Token", "value": "Key {}"}, paths=["/v2/*"])
    for path, headers in ("/v2/a", {}), ("/v2/a", {"x-token": "mine"}), ("/v1/a", {}):
        box.request(api.url + path, headers=headers)
    assert [r.headers.get_all("X-Token") for r in api.requests] == [[f"Key {KEY}"]] * 2 + [None]


@pytest.mark.parametrize(
    "method, url, more",
    [
        ("GET", "https://other.example.com/v2/a", {}),
        ("GET", f"http://{NAME}/v2/a", {}),
        ("DELETE", f"https://{NAME}/v2/a", {}),
        ("GET", f"https://{NAME}/v1/a", {}),
        ("GET", f"https://{NAME}/v2/%2e%2e/v1", {}),
        ("GET", f"https://{NAME}/v2/a", {"X-HTTP-Method-Override": "DELETE"}),
    ],
)
def test_a_placeholder_outside_its_binding_is_blocked(lab, api, start, method, url, more):
    other = lab.origin("other.example.com")
    box, placeholder = start(methods=["GET"], paths=["/v2/*"])
    response = box.request(url, method, headers={"Authorization": basic("x", placeholder), **more})
    assert response.status == 403 and "ACME" in response.headers["X-Keyweir-Denied"]
    assert box.log.find("finding", kind="secret_misuse", secrets=["ACME"])
    assert not api.connections and not other.connections


@pytest.mark.parametrize(
    "action, misuse, next_use", [("log", 200, 200), ("block", 403, 200), ("revoke", 403, 403)]
)
def test_on_misuse(lab, api, start, action, misuse, next_use):
    other = lab.origin()
    box, placeholder = start(on_misuse=action)
    assert box.request(other.url, headers={"X-Api-Key": placeholder}).status == misuse
    assert box.request(api.url, headers={"X-Api-Key": placeholder}).status == next_use
    assert [r.headers["X-Api-Key"] for r in other.requests] == [placeholder] * (misuse == 200)


def test_codex_may_ask_for_its_models_with_a_placeholder_that_stays_one(lab, keyweir):
    chatgpt, other = lab.origin("chatgpt.com"), lab.origin()
    keyweir.env["OPENAI_API_KEY"] = KEY
    box = keyweir.start(allow=["preset:codex", other.name], secrets=["OPENAI_API_KEY"])
    headers = {"Authorization": f"Bearer {box.env['OPENAI_API_KEY']}"}
    path = "/backend-api/codex/models"
    assert box.request(f"{chatgpt.url}{path}?client_version=1", headers=headers).status == 200
    assert not box.log.find("finding")
    for method, url in [
        ("POST", chatgpt.url + path),
        ("GET", f"{chatgpt.url}{path}/more"),
        ("GET", other.url + path),
    ]:
        assert box.request(url, method, headers=headers).status == 403
    assert len(box.log.find("finding", kind="secret_misuse")) == 3 and not other.requests
    assert [r.headers["Authorization"] for r in chatgpt.requests] == [headers["Authorization"]]


def test_misuse_revokes_even_while_the_supervisor_is_held_up(lab, api, start):
    other = lab.origin()
    box, placeholder = start(on_misuse="revoke")
    stray, bound = box.http(other.name), box.http(NAME)
    box.log.wait("seal")  # netd needs the supervisor for the next one, two seconds after a record
    supervisor = psutil.Process(box.pid)
    supervisor.suspend()
    try:
        stray.request("GET", "/", headers={"X-Api-Key": placeholder})
        box.log.wait("finding", kind="secret_misuse")
        bound.request("GET", "/", headers={"X-Api-Key": placeholder})
        select.select([bound.sock], [], [], 1)
    finally:
        supervisor.resume()
    assert bound.getresponse().status == 403 and not api.requests


def test_on_misuse_kill_ends_the_sandbox(lab, keyweir):
    other = lab.origin()
    keyweir.env["ACME"] = KEY
    result = keyweir.wrap(
        f'curl http://{other.name} -H "X-Api-Key: $ACME"; sleep 30',
        allow=[NAME, other.name],
        secrets=[{"name": "ACME", "hosts": [NAME], "on_misuse": "kill"}],
    )
    assert result.returncode == 125 and "used the secret ACME outside" in result.stderr
    assert "killed" in keyweir.log.find("stop")[0]["reason"] and not other.connections


def test_exclusive_refuses_a_strangers_key(api, start):
    box, placeholder = start(exclusive=True)
    theirs = "ghp_aStrangersOwnKey0123456789"
    ours = {"Authorization": f"Bearer {placeholder}"}
    for path, headers in [
        ("/", {"Authorization": f"Bearer {theirs}"}),
        (f"/?api_key={theirs}", ours),
        ("/", {**ours, "X-Api-Key": theirs}),
        ("/", {"Authorization": f"Bearer {theirs} {placeholder}"}),
        ("/", {"Authorization": basic(theirs, placeholder)}),
        ("/", {"Authorization": basic(placeholder, theirs)}),
    ]:
        assert box.request(api.url + path, headers=headers).status == 403
    assert box.request(f"http://{NAME}/", headers={"Api-Key": theirs}).status == 403
    assert not api.connections and box.log.find("finding", kind="foreign_credential")
    for headers in (
        {},
        {**ours, "Cookie": "session=theirs"},
        {"Authorization": basic("git", placeholder)},
    ):
        assert box.request(api.url, headers=headers).status == 200
    assert "Cookie" not in api.requests[1].headers


def use(connection, placeholder):
    connection.request("GET", "/", headers={"X-Api-Key": placeholder})
    response = connection.getresponse()
    response.read()
    return response.status


def test_set_and_revoke_hold_on_an_open_connection(api, keyweir, start):
    box, placeholder = start()
    connection, rotated = box.http(NAME), "acme-TheSecondValue"
    api.routes["/old"] = lambda exchange, _: exchange.reply(f"{KEY} {rotated}".encode())
    assert use(connection, placeholder) == 200
    assert keyweir("secret", "set", box.id, "ACME", input=rotated + "\n").returncode == 0
    assert use(connection, placeholder) == 200
    assert set(box.request(api.url + "/old").body) == set(b"* "), "the old value is still masked"
    assert keyweir("secret", "revoke", box.id, "ACME").returncode == 0
    assert use(connection, placeholder) == 403
    assert [r.headers["X-Api-Key"] for r in api.requests] == [KEY, rotated, None]
    listing = keyweir("secret", "ls", box.id).stdout
    assert (
        listing.splitlines()[1].split() == ["ACME", "revoked", NAME] and placeholder not in listing
    )
    assert keyweir("secret", "renew", box.id, "ACME").returncode == 2
    refused = keyweir("secret", "set", box.id, "ACME", input="two\nlines-of-it")
    assert refused.returncode == 2 and "lines-of-it" not in refused.stderr


def test_a_ttl_runs_out_and_is_renewed(api, keyweir, start):
    box, placeholder = start(ttl="2s")
    connection = box.http(NAME)
    time.sleep(2)
    assert use(connection, placeholder) == 403 and not api.requests
    assert json.loads(keyweir("secret", "ls", "--json", box.id).stdout)[0]["state"] == "expired"
    keyweir("secret", "renew", box.id, "ACME")
    assert use(connection, placeholder) == 200


def test_one_sandboxs_placeholder_means_nothing_in_another(keyweir, api, start):
    box, ours = start()
    other = (keyweir.folder / "Sandboxfile").read_text().replace("test:", "other:")
    theirs = keyweir.start(file=other).env["ACME"]
    box.request(api.url, headers={"X-Api-Key": theirs})
    assert api.requests[0].headers["X-Api-Key"] == theirs != ours


def test_a_fixed_placeholder_is_kept(api, start):
    box, placeholder = start(placeholder="fixed-for-manifests")
    box.request(api.url, headers={"X-Api-Key": "fixed-for-manifests"})
    assert (placeholder, api.requests[0].headers["X-Api-Key"]) == ("fixed-for-manifests", KEY)


def test_the_sandboxs_output_is_masked(keyweir):
    keyweir.env["ACME"] = KEY
    keyweir.write("leaked", KEY)
    result = keyweir.wrap(
        "head -c 9 leaked; sleep 0.1; tail -c +10 leaked; cat leaked >&2; printf acme",
        allow=[NAME],
        secrets=[f"ACME@{NAME}"],
    )
    assert (result.stdout, result.stderr) == ("*" * len(KEY) + "acme", "*" * len(KEY))


def test_output_is_held_alike_for_any_guess_and_only_for_a_while(keyweir):
    keyweir.env["ACME"] = KEY
    keyweir.write("leaked", KEY)
    keyweir.write("Sandboxfile", sandboxfile(allow=[NAME], secrets=[f"ACME@{NAME}"]))
    script = "printf 'wrong guess'; read x; printf ' '; head -c 25 leaked; read x; tail -c 7 leaked"
    process = keyweir.popen("wrap", "-f", "Sandboxfile", "--", "sh", "-c", script)
    for expected in "wrong ", "guess", " ", "*" * 25, "*" * 7:
        assert os.read(process.stdout.fileno(), 99) == expected.encode()
        if expected in ("guess", "*" * 25):
            os.write(process.stdin.fileno(), b"\n")
    assert process.wait() == 0


@pytest.mark.parametrize("content", [KEY + "\n", KEY + "\r\n", "\ufeff" + KEY, KEY + " \n\n"])
def test_a_file_is_read_as_its_editor_meant_it(api, keyweir, start, content):
    keyweir.write("token", content)
    box, placeholder = start(**{"from": "file:token"})
    box.request(api.url, headers={"X-Api-Key": placeholder})
    assert api.requests[0].headers["X-Api-Key"] == KEY


@pytest.mark.parametrize(
    "content, says",
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"Canary", "shorter than 8"),
        (b"Canary-one\nCanary-two", "more than one line"),
        ("Canary-wide".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_value_is_named_by_its_source_and_nothing_starts(keyweir, content, says):
    if content is not None:
        (keyweir.folder / "token").write_bytes(content)
    result = keyweir.wrap(
        "touch ran", allow=[NAME], secrets=[{"name": "ACME", "hosts": [NAME], "from": "file:token"}]
    )
    assert result.returncode == 2 and not (keyweir.folder / "ran").exists()
    assert (
        all(part in result.stderr for part in ("'ACME'", "/token", says))
        and "Canary" not in result.stderr
    )


def test_a_missing_variable_is_named(keyweir):
    result = keyweir.wrap("true", allow=["api.openai.com"], secrets=["OPENAI_API_KEY"])
    assert result.returncode == 2 and "OPENAI_API_KEY is not set" in result.stderr


def test_a_secret_bound_to_an_address_is_not_sent_under_another_name(api, keyweir):
    keyweir.env["ACME"] = KEY
    box = keyweir.start(allow=[api.ipv4], secrets=[f"ACME@{api.ipv4}"])
    call = 'curl -s -o /dev/null -w %{http_code} -H "Api-Key: $ACME"'
    assert box.sh(f"{call} --resolve {NAME}:443:{api.ipv4} {api.url}").stdout == "403"
    assert box.sh(f"{call} https://{api.ipv4}").stdout == "200"
    assert [request.headers["Api-Key"] for request in api.requests] == [KEY]


def test_misuse_revokes_again_after_a_new_value_on_the_same_connection(lab, keyweir, start):
    other = lab.origin()
    box, placeholder = start(on_misuse="revoke")
    connection = box.http(other.name)
    for _ in range(2):
        assert use(connection, placeholder) == 403
        assert "revoked" in keyweir("secret", "ls", box.id).stdout
        assert keyweir("secret", "set", box.id, "ACME", input=KEY).returncode == 0


@pytest.mark.parametrize("lapse", ["revoked", "expired"])
def test_a_request_is_not_tried_again_with_a_secret_that_has_lapsed(api, keyweir, start, lapse):
    def hang_up(exchange, _):
        api.proceed.acquire(timeout=20)
        exchange.close_connection = True

    api.routes["/"] = hang_up
    box, placeholder = start(**{"ttl": "3s"} if lapse == "expired" else {})
    connection = box.http(NAME)
    assert keyweir("secret", "renew", box.id, "ACME").returncode == 0 or lapse == "revoked"
    connection.request("GET", "/", headers={"X-Api-Key": placeholder})
    wait_for(lambda: api.requests)
    if lapse == "revoked":
        assert keyweir("secret", "revoke", box.id, "ACME").returncode == 0
    wait_for(lambda: lapse in keyweir("secret", "ls", box.id).stdout)
    api.proceed.release(2)
    assert connection.getresponse().status == 403 and len(api.requests) == 1


def test_a_secret_that_is_bound_while_a_request_waits_is_masked_in_its_reply(api, keyweir):
    def keys(late_host):
        secrets = [
            {"name": "FORM", "hosts": [NAME], "in": ["form:token"]},
            {"name": "LATE", "hosts": [late_host]},
        ]
        return {"allow": ["*.example.com"], "secrets": secrets}

    keyweir.env.update(FORM="another-real-value", LATE=KEY)
    box = keyweir.start(**keys("elsewhere.example.com"))
    connection = box.http(NAME)
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Content-Length": 3}
    connection.request(
        "POST", "/", headers={**headers, "X-Api-Key": box.env["LATE"], "Expect": "100-continue"}
    )
    assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")
    keyweir.write("Sandboxfile", sandboxfile(**keys(NAME)))
    assert keyweir("reload", box.id).returncode == 0
    connection.send(b"a=b")
    echoed = json.loads(connection.getresponse().read())["headers"]["x-api-key"]
    assert (api.requests[0].headers["X-Api-Key"], echoed) == (KEY, "*" * len(KEY))
