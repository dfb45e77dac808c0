"""Slightly odd replies, fetched by real clients both directly and through the gate.

docs/clients.md lists the differences that are allowed, under "Odd replies".
"""
import hashlib
import http.client
import os
import random
import shutil
import sys

import pytest

from lab import REPOSITORY, Keyweir
from lab.odd_replies import odd_replies

pytestmark = pytest.mark.clients
NAME = "odd.example.com"
SEED = int(os.environ.get("KEYWEIR_ODD_SEED", 1))
ODD = odd_replies(SEED, int(os.environ.get("KEYWEIR_ODD_MIXES", 40)))
OK, CHUNKED = b"HTTP/1.1 200 OK\r\n", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
REFUSED = {
    "nothing": b"",
    "no status line": b"hello\r\n\r\n",
    "a line without a colon": OK + b"hello\r\nContent-Length: 2\r\n\r\nhi",
    "two lengths that differ": OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi",
    "a length that is no number": OK + b"Content-Length: 0x2\r\n\r\nhi",
    "a compressing transfer coding": OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
    "too many headers": OK + b"A: 1\r\n" * 1025 + b"\r\n",
}
BROKEN = {
    "a short body": OK + b"Content-Length: 3\r\n\r\nhi",
    "a short chunk": CHUNKED + b"3\r\nhi",
    "no last chunk": CHUNKED + b"2\r\nhi\r\n",
    "a chunk without a size": CHUNKED + b"2\r\nhi\r\nxyz\r\n0\r\n\r\n",
}
REPLIES = {**{name: bytes(reply) for name, reply in ODD.items()}, **REFUSED, **BROKEN}
CURL = """cd $(mktemp -d) && curl -s {} --remote-name-all "$@" \
    -w '%{{exitcode}} %{{http_code}} %{{filename_effective}}\\n' |
    while read error status file; do
        touch $file; [ $error = 0 ] && echo $status $(sha256sum <$file | cut -c-64) || echo failed
    done; rm -r $PWD"""
CLIENTS = {
    "curl-http1": ["sh", "-c", CURL.format("--http1.1"), "sh"],
    "curl-http2": ["sh", "-c", CURL.format("--http2"), "sh"],
    "python": [sys.executable, REPOSITORY / "tests/clients/fetch_each.py"],
    "node": [shutil.which("node"), REPOSITORY / "tests/clients/fetch_each.mjs"],
}


@pytest.fixture(scope="module")
def site(shared_lab):
    replies = list(REPLIES.values())

    def serve(sock):
        with sock.makefile("rb") as request:
            number = int(request.readline().split()[1][1:])
            http.client.parse_headers(request)
        cut = random.Random(number).randrange(80)
        for piece in replies[number][:cut], replies[number][cut:]:
            sock.sendall(piece)
        sock.unwrap()

    site = shared_lab.site(NAME)
    site.tls(serve)
    return site


@pytest.fixture(scope="module")
def box(shared_lab, site):
    with Keyweir(shared_lab) as keyweir:
        yield keyweir.start(allow=[NAME], inspect="all")


def fetch_all(run, client, host):
    urls, results = [f"https://{host}/{number}" for number in range(len(REPLIES))], []
    # After some errors curl skips the remaining URLs.
    while rest := urls[len(results) :]:
        result = run([*client, *rest])
        assert result.stdout, result.stderr
        results += result.stdout.splitlines()
    return dict(zip(REPLIES, results, strict=True))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_gets_through_the_gate_what_it_gets_directly(shared_lab, site, box, client):
    variables = "SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"
    trust = [f"{name}={shared_lab.ca.file}" for name in variables]
    direct = fetch_all(
        lambda argv: shared_lab.host.run("env", *trust, *argv), CLIENTS[client], site.ipv4
    )
    gated = fetch_all(box.sh, CLIENTS[client], NAME)
    meant = {n: f"{r.status} {hashlib.sha256(r.body).hexdigest()}" for n, r in ODD.items()}
    understood = [name for name in ODD if direct[name] == meant[name]]

    if client == "curl-http2":  # where curl's own limit on headers is lower than in HTTP/1.1
        understood = [name for name in understood if "200 KB of headers" not in name]
    assert len(understood) > len(ODD) / 5
    assert [name for name in understood if gated[name] != direct[name]] == []
    # What the client would refuse or misread, it may still refuse, but never gets wrong.
    assert [name for name in ODD if gated[name] not in (meant[name], "failed")] == []
    assert [name for name in REFUSED if not gated[name].startswith("502 ")] == []
    for name in BROKEN:
        assert direct[name] == "failed", name
        assert gated[name] == "failed" or gated[name].startswith("502 "), name
