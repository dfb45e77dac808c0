"""The daemon's API: sandboxes, tenants, and clients that behave badly."""
import concurrent.futures
import json
import os
import re
import signal
import socket
import ssl

import pytest

from lab import HOST_IPV4, REPOSITORY, echo, guest_root, wait_for
from lab.api import Client, Daemon, connect_tcp, documented_errors, token_hash
from lab.foreign import join

KEY, OTHER_KEY = "sk-proj-CanaryRealValue0123456789", "sk-proj-CanaryOtherValue987654321"
ALL = "/v1/sandboxes"


def attached(client, id, expect=201, values=None, attach=None, **keys):
    body = {"id": id, "sandbox": keys, "attach": attach or {}, "values": values}
    return client("POST", ALL, body, expect=expect).json


def call(box, origin):
    headers = {"Api-Key": box.env.get("OPENAI_API_KEY", "")}
    return box.request(origin.url, headers=headers).status


def events(answer):
    return [json.loads(line) for line in answer.body.splitlines()]


def test_a_sandboxs_life(lab, keyweir):
    api, other = lab.origin("api.openai.com"), lab.origin()
    client, path = Daemon(keyweir, red={}).of("red"), f"{ALL}/job"
    made = attached(
        client,
        "job",
        values={"OPENAI_API_KEY": KEY},
        network={"allow": [api.name]},
        secrets=["OPENAI_API_KEY"],
    )
    box = join(keyweir, made["attachment"])
    assert call(box, api) == 200 and api.requests[-1].headers["Api-Key"] == KEY
    assert [s["id"] for s in client("GET", ALL).json["sandboxes"]] == ["job"]

    policy = client("GET", f"{path}/policy", expect=200).json
    assert policy == {
        "revision": 1,
        "network": {"allow": [api.name]},
        "secrets": ["OPENAI_API_KEY"],
    }
    assert box.sh(f"curl {other.url}").returncode == 6
    change = {"revision": 1, "network": {"allow": [api.name, other.name]}}
    assert client("PUT", f"{path}/policy", change, expect=200).json == {
        **policy,
        **change,
        "revision": 2,
    }
    client("PUT", f"{path}/policy", {"revision": 1, "network": {}}, expect=409)
    client("PUT", f"{path}/policy", {"revision": 2, "network": {"alow": []}}, expect=400)
    box.sh(f"curl -f {other.url}", check=True)

    secret = f"{path}/secrets/OPENAI_API_KEY"
    client("DELETE", secret, expect=204)
    assert call(box, api) == 403 and len(api.requests) == 1
    assert client("GET", f"{path}/secrets").json["secrets"][0]["state"] == "revoked"
    client("PUT", secret, {"value": OTHER_KEY}, expect=204)
    client("POST", f"{secret}/renew", expect=204)
    assert call(box, api) == 200 and api.requests[-1].headers["Api-Key"] == OTHER_KEY

    metrics = client("GET", "/metrics").body.decode()
    assert (
        'keyweir_events_total{tenant="red",sandbox="job",event="http",verdict="deny"} 1\n'
        in metrics
    )
    shown = client("GET", path).body
    client("DELETE", path, expect=204)
    client("GET", path, expect=404)
    log = client("GET", f"{path}/events", expect=200)
    assert (events(log)[0]["tenant"], events(log)[-2]["event"]) == ("red", "stop")
    assert events(client("GET", f"{path}/events?after=3")) == events(log)[3:]
    assert keyweir("audit", "verify", "job").returncode == 0
    kept = b"".join(f.read_bytes() for f in keyweir.state.rglob("*") if f.is_file())
    assert b"Canary" not in shown + log.body + kept and not os.path.exists(
        made["attachment"]["netns"]
    )


def test_events_stream_as_they_happen_until_the_end(lab, keyweir):
    client = Daemon(keyweir).local
    box = join(keyweir, attached(client, "job")["attachment"])
    with client.open("GET", f"{ALL}/job/events?follow=true") as stream:
        assert json.loads(stream.readline())["event"] == "start"
        box.query("denied.example.com")
        assert any(b"denied.example.com" in line for line in stream)
        assert keyweir("stop", "job").returncode == 0
        assert json.loads(stream.read().splitlines()[-2])["event"] == "stop"


def test_traffic_survives_the_daemon_which_finds_its_sandboxes_again(lab, keyweir):
    site = lab.site()
    site.tcp(7, echo)
    daemon = Daemon(keyweir, red={"sandboxes": 1})
    client = daemon.of("red")
    box = join(
        keyweir, attached(client, "job", network={"allow": [f"{site.name}:7"]})["attachment"]
    )
    old = box.connect(site.name, 7)
    daemon.process.kill()
    daemon.process.wait()
    for sock in old, box.connect(site.name, 7):
        sock.sendall(b"x")
        assert sock.recv(1) == b"x"
    daemon.start()
    assert "may have 1" in attached(client, "more", expect=429)["error"]
    client("PUT", f"{ALL}/job/policy", {"revision": 1, "network": {}}, expect=200)
    with pytest.raises(ConnectionResetError):
        old.recv(1)


def test_tenants_neither_see_nor_reach_each_other(lab, keyweir):
    daemon = Daemon(keyweir, red={}, blue={})
    red, blue = daemon.of("red"), daemon.of("blue")
    ours = attached(red, "job", attach={"address": "10.1.0.2/24"})["attachment"]
    listener = join(keyweir, ours).socket()
    listener.bind(("0.0.0.0", 80))
    listener.listen()
    for method, tail, body in [
        ("GET", "", None),
        ("DELETE", "", None),
        ("GET", "/policy", None),
        ("PUT", "/policy", {"revision": 1, "network": {}}),
        ("GET", "/secrets", None),
        ("DELETE", "/secrets/A", None),
        ("POST", "/exec", {"command": ["true"]}),
        ("GET", "/files?path=/a", None),
        ("GET", "/events", None),
        ("GET", "/output", None),
    ]:
        for id in "job", "..%2F..%2Fred%2Frun%2Fjob":
            blue(method, f"{ALL}/{id}{tail}", body, expect=404)
    assert blue("GET", ALL).json == {"sandboxes": []} and b"red" not in blue(
        "GET", "/metrics"
    ).body.replace(b"answered", b"")
    assert b'sandbox_up{tenant="red",sandbox="job"} 1' in daemon.local("GET", "/metrics").body
    attached(blue, "thief", 403, attach={"netns": ours["netns"]})
    theirs = join(keyweir, attached(blue, "job", network={"allow": ["*"]})["attachment"])
    assert theirs.sh("curl -m 20 http://10.1.0.2").returncode == 7
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_a_tenant_has_nothing_of_the_host_but_its_grants(lab, keyweir):
    api = lab.origin("api.openai.com")
    keyweir.env.update(OPENAI_API_KEY=KEY, ANTHROPIC_API_KEY=OTHER_KEY, KEYWEIR_GIVEN_X=OTHER_KEY)
    marker, key_file = keyweir.scratch / "ran", keyweir.write("key", OTHER_KEY)
    keyweir.config["vault"] = {"entry": {"command": ["touch", str(marker)]}}
    ceiling = {
        "allow": ["*.example.com", api.name, "api.anthropic.com"],
        "secrets": ["OPENAI_API_KEY"],
    }
    daemon = Daemon(keyweir, red={"ceiling": ceiling}, blue={})
    red, blue = daemon.of("red"), daemon.of("blue")
    network = {"allow": ["a.example.com", api.name, "api.anthropic.com"]}

    def secret(name="X", **keys):
        return {"network": network, "secrets": [{"name": name, "hosts": ["a.example.com"], **keys}]}

    for client, keys in [
        (red, {"network": {"allow": ["elsewhere.org"]}}),
        (red, {"network": {"mode": "observe"}}),
        (red, {"network": network, "secrets": ["ANTHROPIC_API_KEY"]}),
        (red, secret()),
        (red, secret("OPENAI_API_KEY")),
        (red, secret(**{"from": "env:ANTHROPIC_API_KEY"})),
        (red, secret(**{"from": f"file:{key_file}"})),
        (red, secret(**{"from": "vault:entry"})),
        (red, secret(sigv4={"services": ["s3"], "regions": ["r"], "key_id": f"file:{key_file}"})),
        (blue, {"network": {"allow": ["host.internal:22"]}}),
        (blue, {"network": {"allow": ["10.99.0.0/24"]}}),
        (blue, {"network": {"allow": [{"host": "a.org", "private": True}]}}),
        (blue, {"image": "/"}),
        (blue, {"image": "alpine"}),
        (blue, {"volumes": ["/etc:/etc"]}),
        (blue, {"ports": ["8080:80"]}),
        (blue, {"memory": "64G"}),
        (blue, {"persist": True}),
    ]:
        error = attached(client, "job", 400, **keys)["error"]
        assert re.search("granted|ceiling|tenant", error) and str(keyweir.state) not in error, error
    attached(blue, "job", 403, attach={"tap": "tap0"})
    blue("POST", ALL, {"sandbox": {}, "disk": "mine"}, expect=403)
    assert not marker.exists() and not daemon.supervisors()
    assert not list(keyweir.state.glob("**/*.files"))

    box = join(
        keyweir, attached(red, "job", network=network, secrets=["OPENAI_API_KEY"])["attachment"]
    )
    for change in {"network": {"allow": ["*"]}}, secret("OPENAI_API_KEY"):
        red("PUT", f"{ALL}/job/policy", {"revision": 1, **change}, expect=400)
    assert call(box, api) == 200 and api.requests[-1].headers["Api-Key"] == KEY


def test_a_granted_vault_entry_goes_only_where_the_host_says(lab, keyweir):
    entry = {"command": ["echo", KEY], "hosts": ["a.example.com"], "in": ["query:key"]}
    keyweir.config["vault"] = {"acme": entry}
    client = Daemon(keyweir, red={"ceiling": {"secrets": ["acme"]}}).of("red")
    for id, status, keys in [
        ("a", 400, {"in": ["form:text"]}),
        ("b", 400, {"inject": {"header": "User-Agent"}}),
        ("c", 201, {"in": ["query:key"], "inject": {"header": "authorization"}}),
    ]:
        secrets = [{"name": "ACME", "from": "vault:acme", **keys}]
        attached(client, id, status, network={"allow": ["a.example.com"]}, secrets=secrets)


def test_text_arrives_as_it_was_sent(lab, keyweir):
    env = {"A": 'a\x85b \u2028 c\x7f\x90\uffff\ufeff \xa9 \U0001f600 # \\ " null'}
    assert attached(Daemon(keyweir).local, "job", env=env)["attachment"]["env"]["A"] == env["A"]


def test_a_wrapped_command_is_not_the_daemons_own_user(lab, keyweir):
    daemon, path = Daemon(keyweir), keyweir.scratch / "linked.sock"
    os.link(keyweir.state / "daemon.sock", path)
    assert "token" in keyweir.wrap(f"curl -sS --unix-socket {path} http://k{ALL}").stdout
    keyweir.config["oops"] = 1
    keyweir("--version")  # writes the configuration
    assert "oops" not in attached(daemon.local, "job", 503)["error"]


def test_the_cap_holds_against_requests_at_the_same_time(lab, keyweir):
    client = Daemon(keyweir, red={"sandboxes": 3}).of("red")
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: client("POST", ALL, {"sandbox": {}, "attach": {}}), range(8))
    assert sorted(answer.status for answer in answers) == [201] * 3 + [429] * 5


def test_bad_requests_change_nothing(lab, keyweir):
    daemon = Daemon(keyweir, red={})
    client = daemon.of("red")
    attached(client, "job")
    before = client("GET", ALL).body
    for status, words, *request in [
        (400, "needs a JSON body", "POST", ALL, b""),
        (400, "line 1", "POST", ALL, f'{{"values": {{"A": "{KEY}'.encode()),
        (400, "not JSON", "POST", ALL, b"[" * 100000),
        (400, "must be a JSON object", "POST", ALL, []),
        (400, 'no field "sandbx"', "POST", ALL, {"sandbx": {}}),
        (400, "is no ID", "POST", ALL, {"id": "--config=/etc/passwd", "sandbox": {}}),
        (400, "did you mean 'network'", "POST", ALL, {"sandbox": {"netwrk": {}}, "attach": {}}),
        (400, "too short", "POST", ALL, {"sandbox": {}, "values": {"A": "abc"}}),
        (400, "128 KiB", "POST", ALL, {"sandbox": {"env": {"A": "a" * 200000}}}),
        (400, "not among", "POST", ALL, {"sandbox": {}, "attach": {}, "values": {"TYPO": KEY}}),
        (413, "at most", "POST", ALL, b" " * (1 << 20) + b"{}"),
        (413, "at most", "POST", ALL, iter([b" " * 65536] * 17)),
        (409, "is running", "POST", ALL, {"id": "job", "sandbox": {}}),
        (404, "no such secret", "PUT", f"{ALL}/job/secrets/A", {"value": KEY}),
        (400, "no microVM", "POST", f"{ALL}/job/exec", {"command": ["true"]}),
        (400, "'follow'", "GET", f"{ALL}/job/events?follow=perhaps"),
        (404, "no such path", "GET", "/v2"),
        (405, "GET, POST", "DELETE", ALL),
        (431, "16 KiB", "GET", ALL, None, {"X": "a" * 20000}),
        (401, "token", "DELETE", f"{ALL}/job", None, {"Authorization": "Bearer wrong"}),
        (
            401,
            "token",
            "DELETE",
            f"{ALL}/job",
            None,
            {"Authorization": f"Bearer {token_hash('red')}"},
        ),
    ]:
        error = client(*request, expect=status).json["error"]
        assert words in error and "Canary" not in error, error
    with client.connect() as sock:
        sock.sendall(b"GET /healthz HTTP/1.1\r\n\r\n" * 3 + b"\x16\x03\x01 nonsense")
        assert re.findall(rb"HTTP/1.1 (\d+) ", sock.makefile("rb").read()) == [b"200"] * 3 + [
            b"400"
        ]
    assert client("GET", ALL).body == before


def test_slow_clients_and_a_stuck_sandbox_delay_nobody(lab, keyweir):
    daemon = Daemon(keyweir, red={}, blue={})
    red, blue = daemon.of("red"), daemon.of("blue")
    attached(red, "stuck"), attached(red, "well")
    daemon.supervisors()["red/stuck"].suspend()
    whole = f"GET {ALL}/stuck HTTP/1.1\r\nAuthorization: Bearer red\r\n\r\n"
    half = f"POST {ALL} HTTP/1.1\r\nAuthorization: Bearer red\r\nContent-Length: 9\r\n\r\n{{"
    unending = "GET /healthz HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    for text in [whole, half] + ["GET /hea", unending] * 1100:
        keyweir.enter_context(red.connect()).sendall(text.encode())
    states = {s["id"]: s["state"] for s in red("GET", ALL).json["sandboxes"]}
    assert states == {"stuck": "unresponsive", "well": "running"}
    for _ in range(260):
        keyweir.enter_context(red.connect()).sendall(half.encode())
    red("GET", ALL, expect=429)
    attached(blue, "job")


def test_tcp_takes_tls_and_a_token_and_sighup_changes_both(lab, keyweir):
    assert keyweir("daemon", "--listen", ":8443").returncode == 2
    pem = keyweir.write("daemon.pem", lab.ca.issue("old.example").read_text())
    daemon = Daemon(keyweir, "--listen", ":8443", "--tls-cert", pem, "--tls-key", pem, red={})
    context = ssl.create_default_context(cafile=lab.ca.file)

    def client(name, token=None):
        return Client(
            lambda: context.wrap_socket(
                connect_tcp(lab.internet, HOST_IPV4, 8443), server_hostname=name
            ),
            {"Authorization": f"Bearer {token}"} if token else {},
        )

    client("old.example")("GET", "/healthz", expect=200)
    client("old.example")("GET", ALL, expect=401)
    client("old.example", "red")(
        "POST", ALL, b" " * 900000 + b'{"id": "job", "sandbox": {}, "attach": {}}', expect=201
    )
    assert events(client("old.example", "red")("GET", f"{ALL}/job/events"))[0]["event"] == "start"
    pem.write_text(lab.ca.issue("new.example").read_text())
    keyweir.config["tenants"]["red"]["tokens"] = [token_hash("next")]
    keyweir("--version")  # writes the configuration
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "read again" in daemon.process.stderr_file.read_text())
    client("new.example", "red")("GET", ALL, expect=401)
    client("new.example", "next")("GET", f"{ALL}/job", expect=200)


def test_systemd_is_told_of_readiness(keyweir):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        keyweir.env["NOTIFY_SOCKET"] = str(keyweir.scratch / "notify")
        systemd.bind(keyweir.env["NOTIFY_SOCKET"])
        systemd.settimeout(20)
        daemon = Daemon(keyweir)
        assert systemd.recv(64) == b"READY=1"
    assert "another program listens" in keyweir("daemon").stderr
    daemon.local("GET", "/healthz", expect=200)


def test_the_openapi_file_has_the_routes_that_are_served(keyweir):
    client = Daemon(keyweir).local
    paths = client("GET", "/v1/openapi.json", expect=200).json["paths"]
    source = (REPOSITORY / "api/daemon/routes/routes.def").read_text()
    described = 0
    for path, item in paths.items():
        allowed = client("OPTIONS", re.sub("{.*?}", "x", path), expect=405).headers["Allow"]
        assert set(allowed.lower().split(", ")) == set(item) - {"parameters"}
        described += len(allowed.split())
    assert described == len(re.findall(r"^ROUTE\(", source, re.M))


def test_the_manual_lists_every_error_code():
    codes = re.findall(r'\.word = "(\w+)"', (REPOSITORY / "base/error.c").read_text())
    assert set(documented_errors()) == set(codes)


def test_errors_with_one_status_differ_in_their_codes(keyweir):
    client = Daemon(keyweir).local
    attached(client, "box")
    assert attached(client, "box", expect=409)["code"] == "exists"
    stale = client("PUT", f"{ALL}/box/policy", {"revision": 7, "network": {}}, expect=409)
    assert stale.json["code"] == "stale_revision"


@pytest.mark.vm
def test_commands_and_files_in_a_microvm(lab, keyweir):
    api, image, path = lab.origin("api.openai.com"), str(guest_root()), f"{ALL}/vm"
    client = Daemon(keyweir, red={"images": [image]}).of("red")
    keys = {
        "image": image,
        "network": {"allow": [api.name]},
        "secrets": ["OPENAI_API_KEY"],
        "command": ["sh", "-c", "echo up; sleep 600"],
    }
    client(
        "POST", ALL, {"id": "vm", "sandbox": keys, "values": {"OPENAI_API_KEY": KEY}}, expect=201
    )

    def sh(line, **more):
        return client(
            "POST", f"{path}/exec", {"command": ["sh", "-c", line], **more}, expect=200
        ).json

    assert sh("cat; echo oh >&2; exit 3", stdin="é" * 99999) == {
        "exit": 3,
        "stdout": "é" * 99999,
        "stderr": "oh\n",
        "truncated": False,
        "timed_out": False,
    }
    assert sh("cat", stdin_base64="/wA=")["stdout_base64"] == "/wA="
    assert sh("yes | head -c 5000000")["truncated"]
    assert (
        sh("trap '' HUP; echo so far; sleep 77; :", timeout=3).items()
        >= {"exit": 124, "stdout": "so far\n"}.items()
    )
    wait_for(lambda: "sleep 77" not in sh("ps")["stdout"])
    records = map(json.loads, client("GET", f"{path}/events").body.splitlines())
    (timed_out,) = (record for record in records if record.get("exit") == 124)
    assert timed_out["reason_code"] == "command_timed_out"
    assert (
        sh(f'curl -sSf {api.url} -H "Api-Key: $OPENAI_API_KEY"', secrets=["OPENAI_API_KEY"])["exit"]
        == 0
    )
    assert api.requests[-1].headers["Api-Key"] == KEY

    content = os.urandom(3000000)
    for body in content, b"":
        client("PUT", f"{path}/files?path=/tmp/a%20b", body, expect=204)
        assert sh("wc -c <'/tmp/a b'")["stdout"] == f"{len(body)}\n"
        assert client("GET", f"{path}/files?path=/tmp/a+b", expect=200).body == body
    client("GET", f"{path}/files?path=/nothing", expect=404)
    for method in "GET", "PUT":
        assert "folder" in client(method, f"{path}/files?path=/tmp", expect=400).json["error"]
    assert client("GET", f"{path}/output").body.endswith(b"up\n")
    client("DELETE", path, expect=204)


@pytest.mark.vm
def test_a_tenants_disk_resumes_and_its_volume_hides_all_state(keyweir):
    image, top = str(guest_root()), str(keyweir.state.parent)
    grants = {"images": [image], "persist": True, "ceiling": {"volumes": [top]}}
    client = Daemon(keyweir, red=grants).of("red")
    keys = {
        "image": image,
        "persist": True,
        "volumes": [f"{top}:/top"],
        "command": ["sleep", "600"],
    }
    for expected in "x\n", "x\nx\n":
        path = client("POST", ALL, {"sandbox": keys}, expect=201).headers["Location"]
        command = ["sh", "-c", "echo x >>/kept; cat /kept; ls -A /top/state"]
        assert client("POST", f"{path}/exec", {"command": command}).json["stdout"] == expected
        client("DELETE", path, expect=204)


def test_a_query_filters_or_is_refused(lab, keyweir):
    client = Daemon(keyweir).local
    for id, labels in ("one", {"t": "1", "u": "a b"}), ("two", {"t": "2"}):
        client("POST", ALL, {"id": id, "sandbox": {}, "attach": {}, "labels": labels}, expect=201)
    for query, ids in [
        ("label=t=2", ["two"]),
        ("label=t", ["one", "two"]),
        ("label=t%3D1&label=u=a+b", ["one"]),
        ("label=t=2&label=u", []),
    ]:
        assert [s["id"] for s in client("GET", f"{ALL}?{query}").json["sandboxes"]] == ids
    for method, target, word in [
        ("GET", "?labels=t=2", "'labels'"),
        ("GET", "?label=", "KEY=VALUE"),
        ("GET", "?label*=t", "'label*'"),
        ("DELETE", "/one?dry_run=true", "'dry_run'"),
        ("GET", "/one/events?since=3", "follow after"),
        ("GET", "/one/events?after=1&after=2", "twice"),
        ("PUT", "/one/files?path=/a&mode=755", "'mode'"),
    ]:
        assert word in client(method, ALL + target, expect=400).json["error"]
    client("GET", f"{ALL}/one", expect=200)
