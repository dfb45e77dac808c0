"""ClientHellos, relaying, and the certificates that the gate makes."""
import contextlib
import datetime
import ssl
import time

import pytest
from cryptography import x509

from lab import echo

ACCESS_DENIED = b"\x15\x03\x03\x00\x02\x02\x31"
RETRY_RANDOM = bytes.fromhex("cf21ad74e59a6111be1d8c021e65b891c2a211167abb8c5e079e09e2c8a8339c")


def prefixed(data, width=2):
    return len(data).to_bytes(width, "big") + data


def extension(kind, data):
    return kind.to_bytes(2, "big") + prefixed(data)


def server_name(*names):
    return extension(0, prefixed(b"".join(b"\0" + prefixed(name.encode()) for name in names)))


def hello(*extensions, record_size=16384):
    body = (
        b"\3\3"
        + bytes(32)
        + b"\0"
        + prefixed(b"\x13\x01")
        + b"\1\0"
        + prefixed(b"".join(extensions))
    )
    message = b"\1" + prefixed(body, 3)
    return b"".join(
        b"\x16\3\1" + prefixed(message[at : at + record_size])
        for at in range(0, len(message), record_size)
    )


def answer_to(sock, data):
    sock.sendall(data)
    with contextlib.suppress(ConnectionResetError):
        return sock.recv(65536)
    return b""


def test_a_hello_may_span_records_and_segments(lab, keyweir):
    site = lab.site()
    site.tcp(443, echo)
    sock = keyweir.start(allow=[site.name], inspect="needed").connect(site.name, 443)
    data = hello(extension(21, bytes(6000)), server_name(site.name.upper()), record_size=700)
    for at in range(0, len(data), 999):
        sock.sendall(data[at : at + 999])
        time.sleep(0.005)
    assert sock.makefile("rb").read(len(data)) == data


@pytest.mark.parametrize(
    "make",
    [
        lambda name: hello(server_name("other.example.com")),
        lambda name: hello(server_name(name, "other.example.com")),
        lambda name: hello(server_name(name), server_name("other.example.com")),
        lambda name: hello(server_name(name + "\0.example.com")),
        lambda name: hello(server_name(name), extension(21, bytes(40000))),
        lambda name: b"SSH-2.0-OpenSSH\r\n",
        lambda name: f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode(),
    ],
    ids="other two-names two-extensions nul huge ssh http".split(),
)
def test_a_bad_opening_ends_that_connection_alone(lab, keyweir, make):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name])
    assert answer_to(box.connect(origin.name, 443), make(origin.name)) in (b"", ACCESS_DENIED)
    assert box.log.wait("connect", verdict="deny")["reason"] and not origin.connections
    assert box.request(origin.url).status == 200


def test_a_hello_without_a_name_is_never_relayed(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[origin.name], passthrough=[origin.name])
    assert answer_to(box.connect(origin.name, 443), hello()) in (b"", ACCESS_DENIED)
    assert "names no host" in box.log.wait("connect", verdict="deny")["reason"]
    assert not origin.connections


@pytest.mark.parametrize("second_name", ["site1.example.com", "other.example.com"])
def test_a_second_hello_is_checked_too(lab, keyweir, second_name):
    site, seen = lab.site(), []
    retry = b"\x16\3\3" + prefixed(b"\2" + prefixed(b"\3\3" + RETRY_RANDOM + bytes(6), 3))

    def serve(sock):
        sock.recv(65536)
        sock.sendall(retry)
        while data := sock.recv(65536):
            seen.append(data)
            if b"example" in data:
                sock.sendall(b"welcome")

    site.tcp(443, serve)
    sock = keyweir.start(allow=[site.name], inspect="needed").connect(site.name, 443)
    assert answer_to(sock, hello(server_name(site.name))) == retry
    reply = answer_to(sock, b"\x14\3\3\0\1\1" + hello(server_name(second_name)))
    assert (reply == b"welcome") == (second_name == site.name)
    assert b"other" not in b"".join(seen)


@pytest.mark.parametrize("sent", [3, 20])
def test_half_a_second_hello_does_not_hold_the_connection(lab, keyweir, sent):
    site = lab.site()
    retry = b"\x16\3\3" + prefixed(b"\2" + prefixed(b"\3\3" + RETRY_RANDOM + bytes(6), 3))
    site.tcp(443, lambda sock: (sock.recv(65536), sock.sendall(retry)))
    box = keyweir.start(allow=[site.name], inspect="needed")
    sock, first = box.connect(site.name, 443), hello(server_name(site.name))
    assert answer_to(sock, first) == retry
    sock.sendall(first[:sent])
    sock.close()
    assert "second ClientHello" in box.log.wait("close", verdict="deny")["reason"]


@pytest.mark.parametrize("passthrough", [False, True])
def test_an_encrypted_hello_is_never_relayed(lab, keyweir, passthrough):
    site = lab.site()
    site.tcp(443, echo)
    box = keyweir.start(allow=[site.name], inspect="needed", passthrough=[site.name] * passthrough)
    answer_to(
        box.connect(site.name, 443), hello(server_name(site.name), extension(0xFE0D, bytes(99)))
    )
    record = box.log.wait("connect", verdict="deny") if passthrough else box.log.wait("close")
    assert record["inspected"] != passthrough and not site.connections


@pytest.mark.parametrize("name", ["short.example.com", "a" * 60 + ".long.example.com"])
def test_a_leaf_is_strict_backdated_and_for_one_host(lab, keyweir, name):
    lab.origin(name)
    box = keyweir.start(allow=[name], inspect="all")
    leaf = x509.load_der_x509_certificate(box.tls(name).getpeercert(True))
    authority = x509.load_pem_x509_certificate(
        box.ca_bundle[box.ca_bundle.rindex("-----BEGIN") :].encode()
    )
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [entry.value for entry in names] == [name] and leaf.issuer == authority.subject
    assert authority.extensions.get_extension_for_class(x509.BasicConstraints).critical
    assert (
        authority.not_valid_before
        <= leaf.not_valid_before
        < datetime.datetime.utcnow() - datetime.timedelta(2)
    )
    assert leaf.not_valid_after <= authority.not_valid_after


def test_each_run_has_its_own_authority(lab, keyweir):
    origin = lab.origin()
    first, second = (keyweir.start(allow=[origin.name], inspect="all") for _ in range(2))
    with pytest.raises(ssl.SSLCertVerificationError):
        first.tls_context().wrap_socket(
            second.connect(origin.name, 443), server_hostname=origin.name
        )


def test_a_client_that_pins_is_pointed_to_passthrough_which_then_works(lab, keyweir):
    origin = lab.origin()
    pinned = f"curl -sS --cacert {lab.ca.file} --capath /nonexistent {origin.url}"
    assert keyweir.wrap(pinned, allow=[origin.name], inspect="all").returncode == 60
    assert "passthrough" in keyweir.log.find("close")[0]["reason"]
    assert (
        keyweir.wrap(
            pinned, allow=[origin.name], inspect="all", passthrough=[origin.name]
        ).returncode
        == 0
    )


@pytest.mark.parametrize("inspect", ["needed", "all"])
def test_a_bare_address_is_no_way_to_a_blocked_name(lab, keyweir, inspect):
    origin = lab.origin("blocked.example.com")
    box = keyweir.start(allow=[origin.ipv4], block=[origin.name], inspect=inspect)
    with pytest.raises(OSError):
        box.tls(origin.ipv4, sni=origin.name)
    assert box.request(f"http://{origin.ipv4}/", headers={"Host": origin.name}).status == 403
    assert not origin.connections
    assert box.request(f"https://{origin.ipv4}/").status == 200


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_an_origin_that_wants_a_client_certificate_points_to_passthrough(lab, keyweir, version):
    site = lab.site()
    context = lab.ca.server_context(site.name)
    context.verify_mode, context.maximum_version = ssl.CERT_REQUIRED, version
    site.tcp(443, lambda sock: context.wrap_socket(sock, server_side=True))
    box = keyweir.start(allow=[site.name], inspect="all")
    assert box.request(f"https://{site.name}/").status == 502
    assert "'passthrough'" in box.log.wait("http")["reason"]
