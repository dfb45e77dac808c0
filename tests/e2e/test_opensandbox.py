"""OpenSandbox's egress API. Each call is judged by what traffic then gets through."""
import base64
import json
import pathlib
import signal
import socket

import psutil
import pytest

from lab import HOST_IPV4, echo, wait_for
from lab.api import Client, connect_tcp
from lab.foreign import Pod, end
from lab.processes import find_named
from lab.program import sandboxfile
from lab.servers import PATIENCE
from lab.unpacked import node_modules

TOKEN, KEY, OTHER_KEY = "the-token", "Canary/Real+Value-1", "Canary/Real+Value-2"
PREFIX = "OPENSANDBOX_EGRESS_"
VAULT = "/credential-vault"
NODE_PROJECT = pathlib.Path(__file__).parent / "opensandbox"


def rules(*texts):
    return [dict(zip(["action", "target"], text.split())) for text in texts]


def credential(name="key", value=KEY):
    return {"name": name, "source": {"value": value}}


def binding(name="api", hosts=("api.example.com",), auth=None, **match):
    auth = auth or {"type": "bearer", "credential": "key"}
    return {"name": name, "match": {"hosts": list(hosts), **match}, "auth": auth}


class Egress(Pod):
    def __init__(self, lab, keyweir, *first_rules, sandboxfile=None, **settings):
        super().__init__(keyweir)
        settings = {
            "TOKEN": TOKEN,
            "RULES": json.dumps({"egress": rules(*first_rules)}),
            **settings,
        }
        keyweir.env.update({PREFIX + name: value for name, value in settings.items()})
        self.api = Client(
            lambda: connect_tcp(lab.internet, HOST_IPV4, 18080), {"OpenSandbox-Egress-Auth": TOKEN}
        )
        self.box = self.start(**(sandboxfile or {})).workload()

    def process(self, program):
        (found,) = find_named(self.sidecar.pid, program)
        return found

    def reaches(self, origin, url=None):
        before = len(origin.connections)
        has_worked = self.box.sh(["curl", "-sf", "-m", 20, url or origin.url]).returncode == 0
        assert has_worked == (len(origin.connections) > before)
        return has_worked

    def sends(self, origin, path="/", **options):
        """The request as the origin got it."""
        answer = self.box.request(origin.url + path, **options)
        assert answer.status == 200 and b"Canary" not in answer.body, answer.body
        return origin.requests[-1]


def test_policy_writes_change_what_gets_through(lab, keyweir):
    apex, a, b = (lab.origin(f"{name}example.com") for name in ("", "a.", "b."))
    egress = Egress(lab, keyweir, "allow *.example.com")

    def reached():
        return [egress.reaches(origin) for origin in (apex, a, b)]

    assert reached() == [False, True, True]
    answer = egress.api("PATCH", "/policy", rules("deny A.example.com"), expect=200)
    assert answer.json == {"status": "ok", "mode": "enforcing", "enforcementMode": "dns+nft"}
    assert reached() == [False, False, True]
    egress.api("PATCH", "/policy", rules("allow a.example.com", "deny *.example.com"), expect=200)
    assert reached() == [False, True, False]
    shown = egress.api("GET", "/policy").json["policy"]
    assert shown == {
        "defaultAction": "deny",
        "egress": rules("allow a.example.com", "deny *.example.com"),
    }
    assert "reason" not in egress.api("DELETE", "/policy", ["A.EXAMPLE.COM"], expect=200).json
    assert "reason" in egress.api("DELETE", "/policy", ["nothing.example"], expect=200).json
    assert reached() == [False, False, False]
    assert egress.api("PUT", "/policy", {"defaultAction": " Allow"}).json["mode"] == "allow_all"
    assert reached() == [True, True, True]
    egress.api("PATCH", "/policy", rules(f"deny {a.ipv4}", f"deny {a.ipv6}/128"), expect=200)
    assert reached() == [True, False, True] and egress.reaches(b, f"http://{b.ipv4}")
    assert egress.api("POST", "/policy", b"").json["mode"] == "deny_all"
    assert reached() == [False, False, False]


@pytest.mark.parametrize("keys", [{}, {"inspect": "all"}])
def test_tls_is_opened_under_a_sandboxfiles_rules_but_not_the_apis(lab, keyweir, keys):
    of_api, of_file, of_both = origins = [lab.origin() for _ in range(3)]
    from_api = [f"allow {origin.name}" for origin in (of_api, of_both)]
    keys = {**keys, "allow": [of_file.name, of_both.name]}
    from_api += ["allow 2001:db8:9::/48", "allow 192.0.2.9"]
    egress = Egress(lab, keyweir, *from_api, sandboxfile=keys)
    fronted = [egress.box.request(o.url, headers={"Host": "other.example"}) for o in origins]
    are_relayed = ["inspect" not in keys, False, "inspect" not in keys]
    assert [answer.status for answer in fronted] == [200 if is_so else 421 for is_so in are_relayed]
    assert [len(origin.requests) for origin in origins] == are_relayed
    assert all(egress.reaches(origin) for origin in origins)
    of_api.site.tcp(7, echo)
    sock = egress.box.connect(of_api.name, 7)
    sock.sendall(b"hello")
    assert sock.recv(5) == b"hello"


def test_the_live_policy_outlasts_a_restart_but_not_new_rules(lab, keyweir):
    a, b = lab.origin(), lab.origin()
    egress = Egress(lab, keyweir, f"allow {a.name}")
    egress.api("PUT", "/policy", {"egress": rules(f"allow {b.name}")}, expect=200)
    egress.sidecar.kill()
    egress.sidecar.wait()
    wait_for(lambda: "18080" not in lab.host.run("ss", "-Hltn").stdout)
    egress.start()
    assert (egress.reaches(a), egress.reaches(b)) == (False, True)
    end(egress.sidecar)
    keyweir.env[PREFIX + "RULES"] = "{}"
    egress.start()
    assert (egress.reaches(a), egress.reaches(b)) == (False, False)


def test_a_policy_that_cannot_be_saved_is_not_applied(lab, keyweir):
    a, b = lab.origin(), lab.origin()
    file = keyweir.write("saved/policy.json", json.dumps({"egress": rules(f"allow {a.name}")}))
    egress = Egress(lab, keyweir, POLICY_FILE=str(file))
    egress.api("PATCH", "/policy", rules("deny c.example"), expect=200)
    assert len(json.loads(file.read_text())["egress"]) == 2
    file.parent.rename(keyweir.scratch / "gone")
    egress.api("PATCH", "/policy", rules(f"allow {b.name}"), expect=500)
    assert (egress.reaches(a), egress.reaches(b)) == (True, False)


def test_bad_requests_change_nothing(lab, keyweir):
    origin = lab.origin("api.example.com")
    egress = Egress(lab, keyweir, f"allow {origin.name}", MAX_RULES="2")
    api = egress.api
    api("POST", VAULT, {"credentials": [credential()], "bindings": [binding()]}, expect=201)
    before = api("GET", "/policy").body, api("GET", VAULT).body

    def adding(*bindings):
        return "PATCH", VAULT, {"bindings": {"add": list(bindings)}}

    for status, words, *request in [
        (400, "not JSON", "PUT", "/policy", b'{"egress": ['),
        (400, "not JSON", "PUT", "/policy", b"[" * 100000),
        (400, "at most", "PUT", "/policy", b" " * (1 << 20) + b"{}"),
        (400, "defaultAction", "PUT", "/policy", {"defaultAction": "maybe"}),
        (400, "target", "PATCH", "/policy", [{"action": "allow", "target": " "}]),
        (400, "not empty", "PATCH", "/policy", []),
        (400, "binding 'api'", "DELETE", "/policy", [origin.name]),
        (413, "at most 2", "PATCH", "/policy", rules("allow a.example", "allow b.example")),
        (405, "method", "OPTIONS", "/policy"),
        (404, "path", "GET", "/nothing"),
        (403, "never", "GET", VAULT + "/_active"),
        (404, "nothing", "GET", VAULT + "/bindings/nobody"),
        (409, "already", "POST", VAULT, {}),
        (409, "revision 1", "PATCH", VAULT, {"expectedRevision": 7}),
        (400, "no field", "PATCH", VAULT, {"credential": {}}),
        (400, "not JSON", "PATCH", VAULT, f'{{"credentials": "{KEY}'.encode()),
        (400, "lacks", "PATCH", VAULT, {"credentials": {"delete": ["key"]}}),
        (400, "already", "PATCH", VAULT, {"credentials": {"add": [credential()]}}),
        (400, "too short", "PATCH", VAULT, {"credentials": {"replace": [credential(value="abc")]}}),
        (400, "same requests", *adding(binding("second", paths=["/v1/*"]))),
        (400, "must allow", *adding(binding("second", ["other.example.com"]))),
        (400, "no address", *adding(binding("second", ["203.0.113.9"]))),
        (400, "without TLS", *adding(binding("second", schemes=["http"]))),
        (
            400,
            "may carry",
            *adding(
                binding("second", auth={"type": "apiKey", "name": "Host", "credential": "key"})
            ),
        ),
    ]:
        answer = api(*request, expect=status)
        assert words.encode() in answer.body and b"Canary" not in answer.body, answer.body
    assert api("OPTIONS", "/policy").headers["Allow"] == "GET, POST, PUT, PATCH, DELETE"
    for headers in {}, {"OpenSandbox-Egress-Auth": TOKEN + "x"}:
        api.having(headers)("DELETE", VAULT, expect=401)
        assert api.having(headers)("GET", "/healthz", expect=200).body == b"ok"
    assert (api("GET", "/policy").body, api("GET", VAULT).body) == before
    assert egress.sends(origin).headers["Authorization"] == f"Bearer {KEY}"


def test_bindings_set_headers_by_rank(lab, keyweir):
    api, other = lab.origin("api.example.com"), lab.origin("other.example.com")
    egress = Egress(lab, keyweir, "allow *.example.com")
    headers = [{"name": "x-one", "credential": "key"}, {"name": "x-two", "credential": "other"}]
    bindings = [
        binding("wide", ["*.example.com"], {"type": "customHeaders", "headers": headers}),
        binding(
            "key",
            auth={"type": "apiKey", "name": "x-api-key", "credential": "key"},
            paths=["/v1/*"],
            methods=["get"],
        ),
        binding("basic", auth={"type": "basic", "credential": "other"}, paths=["/login"]),
        binding("none", auth={"type": "passthrough"}, paths=["/open"]),
    ]
    vault = {"credentials": [credential(), credential("other", OTHER_KEY)], "bindings": bindings}
    state = egress.api("POST", VAULT, vault, expect=201)
    assert [b["name"] for b in state.json["bindings"]] == ["basic", "key", "none", "wide"]
    assert state.json["bindings"][1]["auth"] == {"type": "apiKey", "name": "X-Api-Key"}

    def given(*request, **options):
        return {k: v for k, v in egress.sends(*request, **options).headers.items() if "Canary" in v}

    wide = {"X-One": KEY, "X-Two": OTHER_KEY}
    assert given(other) == given(api) == given(api, "/v1/x", method="POST") == wide
    assert given(api, "/v1/x", headers={"X-Api-Key": "mine"}) == {"X-Api-Key": KEY}
    assert given(api, "/login") == {"Authorization": f"Basic {OTHER_KEY}"}
    assert given(api, "/open") == given(other, method="HEAD") == {}
    egress.api("DELETE", VAULT, expect=204)
    assert given(other) == {} and egress.api("GET", VAULT).status == 404
    kept = [f.read_text("latin-1") for f in keyweir.state.rglob("*") if f.is_file()]
    assert "Canary" not in "".join([state.body.decode(), keyweir.log.text, *kept])


def test_substitutions_are_encoded_for_their_place(lab, keyweir):
    origin, quoted = lab.origin("api.example.com"), 'Canary"quoted\\'
    egress = Egress(lab, keyweir, f"allow {origin.name}")
    substitutions = [
        {"credential": "key", "placeholder": "KEY", "in": ["query", "header", "body", "path"]},
        {"credential": "quoted", "placeholder": "KEY_2", "in": ["body"]},
    ]
    auth = {"type": "passthrough", "substitutions": substitutions}
    vault = {
        "credentials": [credential(), credential("quoted", quoted)],
        "bindings": [binding(auth=auth, paths=["/in*"])],
    }
    egress.api("POST", VAULT, vault, expect=201)
    origin.routes["/in"] = lambda exchange, request: exchange.reply(request.body)
    encoded = "Canary%2FReal%2BValue-1"

    def post(kind, body, path="/in"):
        return egress.sends(
            origin, path, method="POST", body=body, headers={"Content-Type": kind}
        ).body

    request = egress.sends(origin, "/in/KEY?a=KEY", headers={"X-Any": "a KEY"})
    assert (request.path, request.headers["X-Any"]) == (f"/in/{encoded}?a={encoded}", f"a {KEY}")
    assert json.loads(post("application/json", '["KEY", "KEY_2"]')) == [KEY, quoted]
    assert post("application/x-www-form-urlencoded", "a=KEY") == f"a={encoded}".encode()
    assert post("text/plain", "KEY") == KEY.encode()
    assert post("text/plain", "KEY", "/out") == post("multipart/mixed", "KEY") == b"KEY"


def test_vault_writes_can_demand_a_private_way(lab, keyweir):
    egress = Egress(
        lab,
        keyweir,
        CREDENTIAL_VAULT_REQUIRE_TLS="yes",
        CREDENTIAL_VAULT_TRUSTED_PROXY_CIDRS="192.0.2.0/24",
    )
    egress.api("POST", VAULT, {}, expect=426)
    egress.api("POST", VAULT, {}, {"X-Forwarded-Proto": "https"}, expect=201)
    Client(lambda: connect_tcp(lab.host, "127.0.0.1", 18080), egress.api.headers)(
        "DELETE", VAULT, expect=204
    )


def test_the_workload_cannot_keep_the_operator_from_the_api(lab, keyweir):
    egress = Egress(lab, keyweir)
    front = egress.process("keyweir-front")
    status = pathlib.Path(f"/proc/{front.pid}/status").read_text()
    assert "CapPrm:\t0000000000000000" in status and "Seccomp:\t2" in status and not front.environ()
    for _ in range(1100):
        egress.box.connect("127.0.0.1", 18080).sendall(b"PUT /policy HTTP/1.1\r\n")
    egress.api("GET", "/policy", expect=200)
    front.send_signal(signal.SIGKILL)
    wait_for(lambda: not front.is_running())
    egress.api("GET", "/policy", expect=200)


def test_the_sidecar_ends_if_the_apis_program_dies(lab, keyweir):
    origin = lab.origin()
    egress = Egress(lab, keyweir, f"allow {origin.name}")
    assert egress.reaches(origin)
    egress.process("keyweir-opensandbox").kill()
    assert egress.sidecar.wait(PATIENCE) == 125
    why = "keyweir-opensandbox ended with status 137"
    assert why in egress.sidecar.stderr_file.read_text() and why in keyweir.log.text
    assert not egress.reaches(origin)


def test_the_supervisor_holds_the_apis_port_too(lab, keyweir):
    """Else the workload could take the port, and the token, when the API's program dies."""
    egress = Egress(lab, keyweir)
    assert f"pid={egress.sidecar.pid}," in lab.host.run("ss", "-Hltnp", "sport = :18080").stdout
    assert end(egress.sidecar) == 0
    assert not lab.host.run("ss", "-Hltn", "sport = :18080").stdout


def test_no_process_shows_the_token(lab, keyweir):
    supervisor = psutil.Process(Egress(lab, keyweir).sidecar.pid)
    for process in supervisor, *supervisor.children(recursive=True):
        for file in "environ", "cmdline":
            assert TOKEN.encode() not in pathlib.Path(f"/proc/{process.pid}/{file}").read_bytes()


def test_the_control_socket_takes_no_overlay(lab, keyweir):
    origin = lab.origin()
    egress = Egress(lab, keyweir)
    overlay = json.dumps({"network": {"allow": [origin.name]}})
    (path,) = keyweir.state.glob("run/*.sock")
    for command, code in ("overlay", "not_granted"), ("abort", "not_granted"), ("start", "usage"):
        request = {"command": command, "rules": base64.b64encode(overlay.encode()).decode()}
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(str(path))
            sock.sendall(json.dumps(request).encode() + b"\n")
            assert json.loads(sock.makefile().readline())["code"] == code
    assert not egress.reaches(origin)
    egress.api("GET", "/healthz", expect=200)


def test_a_reload_keeps_the_apis_rules_and_credentials(lab, keyweir):
    origin, added = lab.origin("api.example.com"), lab.origin()
    egress = Egress(lab, keyweir, SANDBOX_ID="seven")
    egress.api("PATCH", "/policy", rules(f"allow {origin.name}"), expect=200)
    egress.api("POST", VAULT, {"credentials": [credential()], "bindings": [binding()]}, expect=201)
    keyweir.write("Sandboxfile", sandboxfile(allow=[added.name]))
    (path,) = keyweir.state.glob("run/*.sock")
    assert keyweir("reload", path.stem).returncode == 0
    assert egress.reaches(added)
    assert egress.sends(origin).headers["Authorization"] == f"Bearer {KEY}"
    assert '"labels":{"sandbox_id":"seven"}' in keyweir.log.text
    answer = egress.api("PATCH", VAULT, {"bindings": {"delete": [KEY]}}, expect=400)
    assert b"not among" in answer.body and b"Canary" not in answer.body


def test_a_policy_of_the_most_rules_outlasts_a_restart(lab, keyweir):
    origin = lab.origin()
    egress = Egress(lab, keyweir, MAX_RULES="0")
    many = rules(*(f"allow host{n}.example.org" for n in range(16383)), f"allow {origin.name}")
    egress.api("PUT", "/policy", {"egress": many}, expect=200)
    assert end(egress.sidecar) == 0
    egress.start()
    assert egress.api("GET", "/policy").json["policy"]["egress"] == many
    assert egress.reaches(origin)


@pytest.mark.slow
def test_a_vault_write_that_fails_halfway_is_undone(lab, keyweir):
    origin = lab.origin("api.example.com")
    egress = Egress(lab, keyweir, f"allow {origin.name}")

    def filler(number, count):
        headers = [{"name": f"x-{number}-{n}", "credential": "other"} for n in range(count)]
        auth = {"type": "customHeaders", "headers": headers}
        return binding("filler", auth=auth, paths=["/filler"], methods=["HEAD"])

    vault = {
        "credentials": [credential(), credential("other", "Canary/Filler")],
        "bindings": [binding(), filler(0, 200)],
    }
    egress.api("POST", VAULT, vault, expect=201)
    for number in range(1, 5):
        egress.api("PATCH", VAULT, {"bindings": {"replace": [filler(number, 200)]}}, expect=200)
    new_value = {"credentials": {"replace": [credential(value=OTHER_KEY)]}}
    too_many = {**new_value, "bindings": {"replace": [filler(5, 200)]}}
    assert b"1024 different" in egress.api("PATCH", VAULT, too_many, expect=400).body
    assert egress.sends(origin).headers["Authorization"] == f"Bearer {KEY}"
    egress.api("PATCH", VAULT, new_value, expect=200)
    assert egress.sends(origin).headers["Authorization"] == f"Bearer {OTHER_KEY}"


def test_it_needs_a_token_and_valid_rules(lab, keyweir):
    result = keyweir("sidecar", "--listen", ":18080")
    assert result.returncode == 2 and PREFIX + "TOKEN" in result.stderr
    keyweir.env.update({PREFIX + "TOKEN": TOKEN, PREFIX + "RULES": "{oops"})
    result = keyweir("sidecar")
    assert result.returncode == 2 and PREFIX + "RULES" in result.stderr


@pytest.mark.clients
def test_the_real_client(lab, keyweir):
    origin = lab.origin("api.example.com")
    egress = Egress(lab, keyweir)
    (keyweir.folder / "node_modules").symlink_to(node_modules(NODE_PROJECT))
    script = keyweir.write("call.mjs", (NODE_PROJECT / "call.mjs").read_text())

    def call(*words):
        url = f"http://{HOST_IPV4}:18080"
        return json.loads(lab.internet.run("node", script, url, TOKEN, json.dumps(words)).stdout)

    assert not egress.reaches(origin)
    call("patchRules", rules(f"allow {origin.name}"))
    assert egress.reaches(origin) and call("getPolicy")["egress"] == rules(f"allow {origin.name}")
    assert call("get") == {"statusCode": 404}
    assert call("create", {"credentials": [credential()], "bindings": [binding()]})["revision"] == 1
    assert egress.sends(origin).headers["Authorization"] == f"Bearer {KEY}"
    change = {"expectedRevision": 1, "credentials": {"replace": [credential(value=OTHER_KEY)]}}
    assert call("patch", change)["revision"] == 2 and call("patch", change) == {"statusCode": 409}
    assert egress.sends(origin).headers["Authorization"] == f"Bearer {OTHER_KEY}"
    assert call("listCredentials") == [call("getCredential", "key")] == call("get")["credentials"]
    assert call("listBindings") == [call("getBinding", "api")] == call("get")["bindings"]
    call("delete")
    assert "Authorization" not in egress.sends(origin).headers
    call("deleteRules", [origin.name])
    assert not egress.reaches(origin)
