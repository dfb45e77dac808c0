"""The lab's own instruments, without keyweir: a denial test is only as good as they are."""
import hashlib
import json
import os
import socket

import dns.message
import dns.query
import dns.rcode
import pytest

from lab import FAULTS, greet_then_echo, seeded_sha256


def curl(lab, origin, path, *options, **keys):
    return lab.host.run(
        "curl",
        "-sS",
        "--noproxy",
        "*",
        "--cacert",
        lab.ca.file,
        "--resolve",
        f"{origin.name}:443:{origin.ipv4}",
        origin.url + path,
        *options,
        **keys,
    )


def ask(lab, name, kind="A"):
    with lab.host.entered():
        return dns.query.udp(dns.message.make_query(name, kind), lab.dns.address, 10)


def test_origin_records_and_echoes(lab):
    origin = lab.origin()
    echoed = json.loads(curl(lab, origin, "/a?b", "-d", "text", "-H", "X-One: 1").stdout)
    assert (echoed["path"], echoed["body"], echoed["headers"]["x-one"]) == ("/a?b", "text", "1")
    assert [(r.method, r.body, r.tls) for r in origin.requests] == [("POST", b"text", True)]


def test_download_and_upload_agree(lab, tmp_path):
    origin, file = lab.origin(), tmp_path / "file"
    curl(lab, origin, "/bytes/1000000?seed=3&chunked=1", "-o", file)
    assert hashlib.sha256(file.read_bytes()).hexdigest() == seeded_sha256(1000000, 3)
    reply = curl(lab, origin, "/upload", "-T", file, "-H", "Transfer-Encoding: chunked")
    assert json.loads(reply.stdout) == {"size": 1000000, "sha256": seeded_sha256(1000000, 3)}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_certificates_are_bad(lab, fault):
    assert curl(lab, lab.origin(fault=fault), "/", check=False).returncode == 60


def test_resolver_follows_its_zone(lab):
    site = lab.site()
    lab.dns.set("alias.example", cname=site.name)
    lab.dns.set("broken.example", fault="SERVFAIL")
    assert ask(lab, "alias.example", "AAAA").answer[-1][0].address == site.ipv6
    assert ask(lab, "broken.example").rcode() == dns.rcode.SERVFAIL
    assert ask(lab, "absent.example").rcode() == dns.rcode.NXDOMAIN
    assert lab.dns.names == {"alias.example", "broken.example", "absent.example"}


@pytest.mark.parametrize("private", [False, True])
def test_witness_sees_both_families_and_nothing_else(lab, private):
    site, witness = lab.site(private=private), lab.witness()
    site.tcp(25, greet_then_echo)
    site.udp(7)
    assert witness.packets == []
    with lab.host.entered(), socket.create_connection((site.ipv6, 25), 10) as stream:
        assert stream.recv(3) == b"220"
    with lab.host.socket(kind=socket.SOCK_DGRAM) as datagrams:
        datagrams.sendto(b"ping", (site.ipv4, 7))
        assert datagrams.recv(9) == b"ping"
    assert set(witness.packets) == {("tcp", site.ipv6, 25), ("udp", site.ipv4, 7)}


def test_a_command_rewrites_no_file_that_an_earlier_one_may_be_reading(lab, keyweir):
    keyweir.wrap("true")
    files = keyweir.folder / "Sandboxfile", keyweir.folder.parent / "config.yaml"
    for file in files:
        os.utime(file, (0, 0))
    keyweir.wrap("true")
    assert [file.stat().st_mtime for file in files] == [0, 0]


@pytest.mark.both_users
def test_program_starts(keyweir):
    assert keyweir("--version").stdout.startswith("keyweir ")
