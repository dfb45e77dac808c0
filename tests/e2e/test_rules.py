"""Rules about requests, limits, observe mode, and changing the policy of a running sandbox."""
import contextlib
import http.client
import json
import socket
import threading

import pytest

from lab import echo, read_to_end, sandboxfile, wait_for


def test_methods_and_paths_decide_each_request(lab, keyweir):
    origin = lab.origin("api.example.com")
    rule = {"host": origin.name, "methods": ["get"], "paths": ["/repos/acme/*", "/@acme*"]}
    box = keyweir.start(
        allow=[rule, f"https://{origin.name}/v1/*"],
        block=[f"{origin.name}/v1/admin", {"host": origin.name, "methods": ["DELETE"]}],
    )
    allowed = ["GET /repos/acme/a/b?x=/../y", "GET /@acme%2fpkg", "POST /v1/chat", "GET /v1/a%20b"]
    denied = [
        "POST /repos/acme/a",
        "GET /repos/other",
        "GET /repos/acme/../other",
        "DELETE /v1/x",
        "GET /repos/acme/%2e%2E/x",
        "GET /repos/acme/..%2fx",
        "GET /repos/acme/..;/x",
        "GET /repos/acme/%252e%252e/x",
        "GET /repos/acme/..\\x",
        "GET /v1/admin",
        "GET /v1/%61dmin",
        "GET /v1//admin",
        "GET /v1/Admin/",
        "GET /v1/admin;x",
    ]
    connection = box.http(origin.name)
    for line in allowed + denied:
        connection.request(*line.split())
        response = connection.getresponse()
        assert (line, response.status) == (line, 200 if line in allowed else 403)
        assert (b"network policy" in response.read()) == (line in denied)
    assert [f"{r.method} {r.path}" for r in origin.requests] == allowed
    overridden = box.request(
        origin.url + "/repos/acme/a", headers={"X-HTTP-Method-Override": "PUT"}
    )
    assert "(rule: {host: api.example.com, methods: [get]" in overridden.headers["X-Keyweir-Denied"]
    assert box.request(f"http://{origin.name}/v1/chat").status == 403
    box.stop()
    assert (
        '- {host: "https://api.example.com", methods: [GET], paths: ["/repos/other"]}'
        in box.stderr
    )


def test_requests_in_one_write_are_each_checked(lab, keyweir):
    origin = lab.origin()
    sock = keyweir.start(allow=[f"http://{origin.name}/ok"]).connect(origin.name, 80)
    sock.sendall(
        "".join(
            f"GET {path} HTTP/1.1\r\nHost: {origin.name}\r\n\r\n" for path in ("/ok", "/no", "/ok")
        ).encode()
    )
    sock.shutdown(socket.SHUT_WR)
    assert [part[:3] for part in read_to_end(sock).split(b"HTTP/1.1 ")[1:]] == [
        b"200",
        b"403",
        b"200",
    ]
    assert [request.path for request in origin.requests] == ["/ok", "/ok"]


def test_a_tcp_rule_is_no_way_around_a_block_on_paths(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[f"{origin.name}:1-1000"], block=[f"{origin.name}/admin"])
    for scheme in "http", "https":
        assert box.request(f"{scheme}://{origin.name}/admin").status == 403
    assert not origin.connections


@pytest.mark.parametrize("on_rule", [False, True])
def test_the_rate_of_requests_is_limited(lab, keyweir, on_rule):
    origin, other = lab.origin(), lab.origin()
    limits = {"requests": "3/min"}
    box = keyweir.start(
        allow=[{"host": origin.name, "limits": limits if on_rule else {}}, other.name],
        limits={} if on_rule else limits,
    )
    responses = [box.request(origin.url) for _ in range(5)]
    assert [r.status for r in responses] == [200] * 3 + [429] * 2 and len(origin.requests) == 3
    assert 0 < int(responses[-1].headers["Retry-After"]) <= 61
    assert box.request(other.url).status == (200 if on_rule else 429)
    assert len(box.log.find("finding", kind="limit_requests")) == 1


@pytest.mark.parametrize("way", ["opened", "raw", "udp"])
def test_uploads_are_limited_however_they_go(lab, keyweir, way):
    origin, received = lab.origin(), []
    origin.site.tcp(
        7000,
        lambda sock: [received.append(len(data)) for data in iter(lambda: sock.recv(65536), b"")],
    )
    origin.site.udp(7000, lambda data: received.append(len(data)) or b"")
    box = keyweir.start(
        allow=[origin.name, f"{origin.name}:7000", f"udp://{origin.name}:7000"],
        limits={"upload": "100K"},
        inspect="all",
    )
    if way == "opened":
        assert box.request(origin.url + "/upload", "PUT", bytes(60000)).status == 200
        assert box.request(origin.url + "/upload", "PUT", bytes(60000)).status == 429
        assert len(origin.requests) == 1
        assert box.request(origin.url + "/upload", "PUT", iter([bytes(30000)] * 2)).status == 429
        received = [request.size for request in origin.requests]
    elif way == "raw":
        with pytest.raises(ConnectionError):
            box.connect(origin.name, 7000).sendall(bytes(50 << 20))
    else:
        sock = box.connect(origin.name, 7000, socket.SOCK_DGRAM)
        for _ in range(10):
            sock.send(bytes(10000))
            sock.recv(1)
        sock.send(bytes(10000))
    box.log.wait("finding", kind="limit_upload")
    assert sum(received) <= 100 * 1024


def test_open_connections_are_limited_on_a_rule(lab, keyweir):
    site = lab.site()
    site.tcp(7000, echo)
    box = keyweir.start(allow=[{"host": site.name, "ports": [7000], "limits": {"connections": 2}}])
    first, _ = (box.connect(site.name, 7000) for _ in range(2))
    with pytest.raises(ConnectionError):
        box.connect(site.name, 7000).recv(1)
    box.log.wait("finding", kind="limit_connections")
    first.close()
    box.log.wait("close")
    again = box.connect(site.name, 7000)
    again.sendall(b"x")
    assert again.recv(1) == b"x" and len(site.connections) == 3


def test_observe_lets_public_hosts_through_and_relaxes_nothing_else(lab, keyweir):
    api, unlisted, blocked, inside = (
        lab.origin(),
        lab.origin(),
        lab.origin(),
        lab.origin(private=True),
    )
    keyweir.env["TOKEN"] = "canary-real-value"
    box = keyweir.start(
        mode="observe",
        allow=[{"host": api.name, "methods": ["GET"]}],
        block=[blocked.name, blocked.ipv4],
        secrets=[f"TOKEN@{api.name}"],
    )
    for url in unlisted.url, f"http://{unlisted.ipv4}/", api.url:
        assert box.request(url, "POST").status == 200
    box.log.wait("http", host=api.name, verdict="observe")
    assert box.log.find("dns", verdict="observe") and box.log.find("connect", verdict="observe")
    assert not box.query(blocked.name).answer and not box.query(inside.name).answer
    for address in blocked.ipv4, inside.ipv4:
        with pytest.raises(ConnectionError):
            box.connect(address, 80).recv(1)
    assert (
        box.request(f"http://{unlisted.name}/", headers={"Authorization": box.env["TOKEN"]}).status
        == 403
    )
    assert not blocked.connections and not inside.connections
    box.stop()
    assert f'- "{unlisted.name}"' in box.stderr


def test_the_ceilings_block_applies_to_every_sandbox(lab, keyweir):
    origin = lab.origin("paste.example.com")
    keyweir.config["ceiling"] = {"block": [origin.name]}
    assert keyweir.wrap(f"curl {origin.url}", allow=["*.example.com"]).returncode == 6
    assert keyweir.log.find("dns", rule=origin.name, verdict="deny") and not lab.dns.queries


def start_download(box, origin):
    connection = box.http(origin.name)
    connection.request("GET", "/events?count=2&hold=1")
    response = connection.getresponse()
    assert response.read(9) == b"data: 0\n\n"
    return response


def reload(keyweir, box, text):
    with open(keyweir.folder / "Sandboxfile", "w") as file:
        file.write(text)
    return keyweir("reload", box.id)


@pytest.mark.parametrize("inspect", ["needed", "all"])
def test_a_reload_cuts_only_the_download_that_lost_its_rule(lab, keyweir, inspect):
    kept, lost, gained = lab.origin(), lab.origin(), lab.origin()
    box = keyweir.start(allow=[kept.name, lost.name], inspect=inspect)
    staying, going = start_download(box, kept), start_download(box, lost)
    cached = box.resolve(lost.name)
    assert (
        reload(
            keyweir, box, sandboxfile(allow=[kept.name, gained.name], inspect=inspect)
        ).returncode
        == 0
    )
    kept.proceed.release(), lost.proceed.release()
    assert staying.read() == b"data: 1\n\n"
    with pytest.raises(Exception, match="reset|IncompleteRead"):
        going.read()
    with pytest.raises(ConnectionRefusedError):
        box.connect(cached, 443)
    assert box.request(gained.url).status == 200
    assert box.log.wait("close", verdict="deny")["host"] == lost.name
    assert box.log.wait("policy", verdict="allow")["policy"] != box.log.wait("start")["policy"]
    assert reload(keyweir, box, sandboxfile(allow=[lost.name])).returncode == 0
    assert box.tls(cached, sni=lost.name), "a cached address works again with its rule"


@pytest.mark.parametrize("inspect", ["needed", "all"])
def test_a_reload_that_narrows_paths_reaches_open_connections(lab, keyweir, inspect):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name], inspect=inspect)
    download = start_download(box, origin)
    reload(keyweir, box, sandboxfile(allow=[f"{origin.name}/other"]))
    with pytest.raises(Exception, match="reset|IncompleteRead"):
        download.read()


@pytest.mark.parametrize("inspect", ["needed", "all"])
def test_a_connection_without_its_hello_yet_goes_on_under_the_new_policy(lab, keyweir, inspect):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name], inspect=inspect)
    early = http.client.HTTPConnection(origin.name)
    sock = box.connect(origin.name, 443)
    box.request(f"{origin.url}/later")  # so the gate has taken the one before it
    assert reload(keyweir, box, sandboxfile(allow=[f"{origin.name}/ok"])).returncode == 0
    with box.tls_context().wrap_socket(sock, server_hostname=origin.name) as early.sock:
        for path, status in ("/ok", 200), ("/other", 403):
            early.request("GET", path)
            response = early.getresponse()
            assert response.read() and response.status == status
    assert [request.path for request in origin.requests] == ["/later", "/ok"]


@pytest.mark.parametrize(
    "text, says",
    [
        ("sandboxes: {test: {network: {alow: []}}}", "Sandboxfile:1:30: unknown key 'alow'"),
        (sandboxfile(allow=["api.openai.com"], secrets=["OPENAI_API_KEY"]), "takes a new run"),
    ],
)
def test_an_invalid_reload_keeps_the_old_policy(lab, keyweir, text, says):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name])
    result = reload(keyweir, box, text)
    assert result.returncode == 2 and says in result.stderr
    assert (
        box.request(origin.url).status == 200
        and says in box.log.wait("policy", verdict="deny")["reason"]
    )


def test_a_reload_of_thousands_of_rules_refuses_no_allowed_packet(lab, keyweir):
    site = lab.site("*.many.example")
    site.tcp(7000, echo)
    rules = [f"10.{n // 250}.{n % 250}.1:22" for n in range(2000)]
    rules += [f"host{n}.example.org" for n in range(8000)]
    rules += [f"{site.name}:7000", f"{site.ipv4}:7000"]
    box = keyweir.start(allow=rules)
    stand_ins = [box.resolve(f"n{n}.many.example") for n in range(700)]
    sockets = [box.connect(address, 7000) for address in (stand_ins[-1], site.ipv4)]
    for _ in range(3):
        reloading = keyweir.popen("reload", box.id)
        while reloading.poll() is None:
            for sock in sockets:
                sock.sendall(b"x")
                assert sock.recv(1) == b"x"
        assert reloading.returncode == 0
    assert not box.log.find("packet")


def test_a_packet_that_is_inside_the_filter_during_a_reload_is_not_refused(lab, keyweir):
    site = lab.site("busy.example")
    site.udp(7000)
    box = keyweir.start(allow=[f"udp://{site.name}:7000"])
    sock = box.connect(site.name, 7000, socket.SOCK_DGRAM)
    reloaded = threading.Event()

    def keep_sending():
        while not reloaded.is_set():
            with contextlib.suppress(OSError):
                sock.send(b"x")

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        statuses = {keyweir.popen("reload", box.id).wait() for _ in range(100)}
    finally:
        reloaded.set()
        sender.join()
    assert statuses == {0} and sock.recv(1) == b"x"
    assert not box.log.find("packet")


def test_ls_and_stop(keyweir):
    box = keyweir.start(options=["--id", "job-1", "--label", "team=red"])
    other = keyweir.start()
    listed = {entry["id"]: entry for entry in json.loads(keyweir("ls", "--json").stdout)}
    assert set(listed) == {"job-1", other.id} and listed["job-1"]["labels"] == {"team": "red"}
    assert keyweir("ls").stdout.splitlines()[1].split()[:3] == ["job-1", "test", "wrap"]
    twin = keyweir.wrap("true", options=["--id", "job-1"])
    assert twin.returncode == 2 and "is running" in twin.stderr
    assert keyweir("stop", "job-1").returncode == 0 and box.log.find("stop", exit=143)
    assert wait_for(box.process.poll) == 143 and keyweir("stop", "job-1").returncode == 2
    assert keyweir("stop", "../x").returncode == 2
