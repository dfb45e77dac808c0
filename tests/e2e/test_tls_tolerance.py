"""Unusual TLS of clients and origins: it works, or the user is told what to add."""
import os
import ssl
import subprocess

import pytest

from lab import wait_for
from lab.origin import Origin

PASSTHROUGH = 'add under network:  passthrough: ["{}"]'
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def serve_with(lab, name, context):
    origin = Origin(lab.site(name))
    origin.site.tcp(443, lambda sock: origin.handle(context.wrap_socket(sock, server_side=True)))
    return origin


def get(sock, host):
    sock.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    return int(sock.recv(65536).split()[1])


def test_another_host_behind_an_allowed_name_is_refused_by_default(lab, keyweir):
    cdn = lab.origin("cdn.example.com")
    result = keyweir.wrap(
        f"curl -sS -w '%{{http_code}}' {cdn.url} -H 'Host: paste.example.com'",
        allow=[cdn.name],
        block=["paste.example.com"],
    )
    assert result.stdout.endswith("421") and not cdn.connections
    assert "paste.example.com" in keyweir.log.find("http", verdict="deny")[0]["reason"]


@pytest.mark.parametrize(
    "options",
    [
        "-tls1_2 -cipher ECDHE-RSA-AES128-GCM-SHA256",
        "-tls1_2 -cipher AES128-GCM-SHA256",
        "-tls1_2 -curves P-384",
        "-tls1_3 -sigalgs rsa_pss_rsae_sha256",
    ],
)
def test_a_client_that_takes_only_rsa_gets_such_a_certificate(lab, keyweir, options):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name], inspect="all")
    client = (
        f"openssl s_client -ign_eof -verify_return_error -verify_hostname {origin.name} "
        f"-connect {origin.name}:443 "
    )
    request = f"GET / HTTP/1.1\r\nHost: {origin.name}\r\nConnection: close\r\n\r\n"
    for extra, key in (options, "rsaEncryption"), ("", "id-ecPublicKey"):
        shown = box.sh(client + extra, input=request).stdout
        assert "HTTP/1.1 200" in shown and f"PKEY: {key}" in shown, shown


@pytest.mark.parametrize("inspect", ["needed", "all"])
def test_a_client_without_sni_reaches_the_name_that_it_looked_up_alone(lab, keyweir, inspect):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name], inspect=inspect)
    context = box.tls_context()
    context.check_hostname = False
    sock = context.wrap_socket(box.connect(origin.name, 443))
    assert sock.getpeercert()["subjectAltName"] == (("DNS", origin.name),)
    assert get(sock, "other.example.com") == 421 and not origin.connections
    assert get(context.wrap_socket(box.connect(origin.name, 443)), origin.name) == 200


@pytest.mark.parametrize(
    "name, certified, status",
    [
        ("my_bucket.s3.example.com", "*.s3.example.com", 200),
        ("my_bucket.s3.example.com", "my-bucket.s3.example.com", 502),
        ("my_bucket.s3.example.com", "*.example.com", 502),
        ("my_site.example", "*.example", 502),
    ],
)
def test_a_wildcard_covers_a_label_with_an_underscore(lab, keyweir, name, certified, status):
    origin = serve_with(lab, name, lab.ca.server_context(certified))
    box = keyweir.start(allow=[name], inspect="all")
    assert box.request(origin.url).status == status
    assert len(origin.requests) == (status == 200)


@pytest.mark.parametrize("command", ["r", "R"], ids=["plain", "asking-for-a-certificate"])
def test_an_origin_may_renegotiate(lab, keyweir, command):
    site = lab.site("old.example.com")
    lab.dns.set(site.name, site.ipv4)
    shown = lab.folder / "shown"
    with open(shown, "wb") as output:
        server = lab.internet.popen(
            ["stdbuf", "-o0", "openssl", "s_server", "-tls1_2", "-state", "-no_cache"]
            + ["-no_ticket", "-accept", f"{site.ipv4}:443", "-cert", lab.ca.issue(site.name)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
        )
    wait_for(lambda: "ACCEPT" in shown.read_text())
    box = keyweir.start(allow=[site.name], inspect="all")
    connection = box.http(site.name)
    connection.request("POST", "/", headers={"Content-Length": "4"})
    wait_for(lambda: "POST /" in shown.read_text())
    os.write(server.stdin.fileno(), f"{command}\n".encode())
    wait_for(lambda: shown.read_text().count("read finished") == 2, shown.read_text)
    connection.send(b"late")
    wait_for(lambda: "late" in shown.read_text())
    os.write(server.stdin.fileno(), REPLY)
    assert connection.getresponse().read() == b"ok"
    box.stop()
    assert ("asks for a client certificate" in box.stderr) == (command == "R")


@pytest.mark.parametrize(
    "client",
    [
        "curl -sS --cacert {ca} --capath /nonexistent https://{host}/",
        "curl -sS --pinnedpubkey sha256//" + "A" * 43 + "= https://{host}/",
        "openssl s_client -alpn mqtt -connect {host}:443 -tls1_1 -cipher DEFAULT@SECLEVEL=0",
    ],
    ids=["own-store", "pinned-key", "old-and-not-http"],
)
def test_a_client_that_gives_up_is_pointed_to_passthrough_at_once(lab, keyweir, client):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name])
    line = PASSTHROUGH.format(origin.name)
    for _ in range(2):
        assert box.sh(client.format(ca=lab.ca.file, host=origin.name)).returncode
    wait_for(lambda: line in box.stderr and len(box.log.find("close")) == 2)
    assert box.stderr.count(line) == 1 and not origin.connections
    box.stop()
    assert box.stderr.count(line) == 2


def test_the_line_that_is_advised_works_on_another_port(lab, keyweir):
    origin = Origin(lab.site())
    origin.site.tls(origin.handle, port=8443)
    place = f"{origin.name}:8443"
    pinned = f"curl -sS --cacert {lab.ca.file} --capath /nonexistent https://{place}/"
    assert PASSTHROUGH.format(place) in keyweir.wrap(pinned, allow=[f"https://{place}"]).stderr
    result = keyweir.wrap(pinned, allow=[f"https://{place}"], passthrough=[place])
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    "keys, cause",
    [
        ({"allow": ["preset:pypi"]}, "the rule 'preset:pypi' under 'allow': put plain hosts"),
        ({"allow": ["pypi.org", "preset:pypi"]}, "the rule 'preset:pypi' under 'allow'"),
        ({"allow": [{"host": "pypi.org", "methods": ["GET"]}]}, "GET"),
        ({"allow": ["pypi.org"], "block": ["pypi.org/admin"]}, "'pypi.org/admin' under 'block'"),
        ({"allow": ["pypi.org"], "options": ["--secret", "KEY@pypi.org"]}, "the secret 'KEY'"),
    ],
    ids=["preset", "preset-and-host", "methods", "block", "secret"],
)
def test_where_passthrough_would_be_refused_the_cause_is_named(lab, keyweir, keys, cause):
    origin = lab.origin("pypi.org")
    keyweir.env["KEY"] = "a-real-value-0123456789"
    pinned = f"curl -sS --cacert {lab.ca.file} --capath /nonexistent {origin.url}"
    shown = keyweir.wrap(pinned, **keys).stderr
    assert "'passthrough' cannot help" in shown and "add under network" not in shown
    assert cause in shown and "must trust $SSL_CERT_FILE" in shown


@pytest.mark.vm
def test_each_exec_gets_the_advice_once_for_each_host(lab, keyweir):
    hosts = [lab.origin(name).name for name in ("one.example.com", "two.example.com")]
    box = keyweir.detach(["sleep", "600"], allow=hosts)
    pinned = f"curl -sS --pinnedpubkey sha256//{'A' * 43}= https://$host/"
    for _ in range(2):
        shown = box.exec(f"for host in {' '.join(hosts * 2)}; do {pinned}; done").stderr
        assert [shown.count(PASSTHROUGH.format(host)) for host in hosts] == [1, 1], shown
    assert PASSTHROUGH.format(hosts[0]) in box.exec(f"host={hosts[0]}; {pinned}").stderr
    assert box.output.count(PASSTHROUGH.format(hosts[0])) == 1


@pytest.mark.parametrize("mode, status", [(ssl.CERT_REQUIRED, 502), (ssl.CERT_OPTIONAL, 200)])
def test_an_origin_that_asks_for_a_client_certificate_is_named_at_once(lab, keyweir, mode, status):
    context = lab.ca.server_context("mutual.example.com")
    context.verify_mode = mode
    origin = serve_with(lab, "mutual.example.com", context)
    box = keyweir.start(allow=[origin.name])
    assert box.request(origin.url).status == status
    wait_for(lambda: PASSTHROUGH.format(origin.name) in box.stderr)
    assert "asks for a client certificate" in box.stderr


def test_an_origin_whose_certificate_is_refused_is_named(lab, keyweir):
    origin = lab.origin(fault="self-signed")
    shown = keyweir.wrap(f"curl -sS {origin.url}", allow=[origin.name]).stderr
    assert "upstream.ca_file" in shown and PASSTHROUGH.format(origin.name) in shown
    assert not origin.requests


def test_a_spare_connection_is_recorded_and_is_no_denial(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name])
    box.connect(origin.name, 443).close()
    assert "verdict" not in box.log.wait("close", host=origin.name)
    assert box.stop() == 0 and box.stderr == "" and not origin.connections
