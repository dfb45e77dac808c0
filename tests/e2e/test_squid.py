"""Behind Debian's Squid, whose stock rules allow CONNECT to port 443 alone."""
import base64
import json
import re
import shutil

import pytest

from lab import Keyweir, seeded_blocks, seeded_sha256, wait_for
from lab.http2 import Http2
from lab.unpacked import debian_package

pytestmark = pytest.mark.clients
CREDENTIALS = "agent:pass-word"


@pytest.fixture(scope="module")
def squid(shared_lab):
    """Where the stock file includes the site's own rules, ours let one user in."""
    site = shared_lab.site("proxy.corp.example", private=True)
    package, folder = debian_package("squid"), shared_lab.folder / "squid"
    # Squid gives up root, and can then read nothing in the cache.
    shutil.copytree(debian_package("squid-langpack") / "usr/share/squid-langpack/templates", folder)
    shutil.copy(package / "usr/lib/squid/basic_fake_auth", folder)
    folder.chmod(0o777)
    ours = f"""auth_param basic program {folder}/basic_fake_auth
        acl users proxy_auth agent
        http_access allow users"""
    stock = (package / "etc/squid/squid.conf").read_text()
    stock, count = re.subn(r"(?m)^include .*", ours, stock)
    assert count == 1
    (folder / "squid.conf").write_text(
        re.sub(r"(?m)^(http_port|coredump_dir) .*", "", stock)
        + f"""http_port {site.ipv4}:3128
        visible_hostname {site.name}
        dns_nameservers 192.0.2.53
        error_directory {folder}
        icon_directory {folder}
        access_log stdio:{folder}/access.log
        cache_log /dev/null
        mime_table /dev/null
        pid_filename none
        pinger_enable off
        unlinkd_program /bin/true
        logfile_daemon /bin/true
        """
    )
    start = f"mount -t tmpfs shm /dev/shm && exec {package}/usr/sbin/squid -Nd1 -f squid.conf"
    shared_lab.daemon(["unshare", "--mount", "sh", "-c", start], site.ipv4, 3128, cwd=folder)
    site.log = folder / "access.log"
    return site


@pytest.fixture
def keyweir(shared_lab, squid):
    with Keyweir(shared_lab) as program:
        program.config["upstream"]["proxy"] = f"http://{CREDENTIALS}@{squid.name}:3128"
        yield program


def test_plain_http_and_https_work(shared_lab, squid, keyweir):
    origin = shared_lab.origin()
    box = keyweir.start(allow=[origin.name])
    connection = box.http(origin.name, tls=False)
    for method, body in ("GET", None), ("POST", b"form"), ("LIST", None):
        connection.request(method, "/a?b=c", body)
        echo = json.load(connection.getresponse())
        assert (echo["method"], echo["path"]) == (method, "/a?b=c")
        assert (echo["headers"]["host"], echo["body"]) == (origin.name, (body or b"").decode())
        assert "proxy-authorization" not in echo["headers"]
    upload = box.request(f"http://{origin.name}/upload", "PUT", seeded_blocks(3 << 20))
    assert json.loads(upload.body)["sha256"] == seeded_sha256(3 << 20)
    assert box.request(origin.url).status == 200
    log = wait_for(lambda: (text := squid.log.read_text()).count(origin.name) == 4 and text)
    assert log.count(f"CONNECT {origin.ipv4}:80 ") == 1
    assert len(box.log.find("connect", verdict="allow", port=80)) == 5


def test_requests_at_once_each_get_their_own_reply(shared_lab, keyweir):
    origin = shared_lab.origin()
    client = Http2(keyweir.start(allow=[origin.name]).connect(origin.name, 80), origin.name)
    numbers = {size: client.request(f"/bytes/{size}") for size in range(1000, 1040)}
    client.connection.reset_stream(numbers.pop(1000))
    for size, number in numbers.items():
        assert client.whole(number).body == b"".join(seeded_blocks(size))


def test_apt(shared_lab, keyweir):
    mirror, package = shared_lab.origin("deb.debian.org"), b"".join(seeded_blocks(100000))
    index = (
        "Package: demo\nVersion: 1\nArchitecture: all\nFilename: demo.deb\n"
        f"Size: {len(package)}\nSHA256: {seeded_sha256(len(package))}\n"
    )
    compressed = [f"Packages.{ending}" for ending in ("xz", "bz2", "lzma", "gz", "lz4", "zst")]
    for name in "InRelease", "Release", *compressed:
        mirror.routes[f"/debian/./{name}"] = lambda exchange, _: exchange.reply(status=404)
    mirror.routes["/debian/./Packages"] = lambda exchange, _: exchange.reply(index.encode())
    mirror.routes["/debian/demo.deb"] = lambda exchange, _: exchange.reply(package)
    keyweir.start(allow=["preset:debian"]).sh(
        """mkdir -p apt/lists/partial && cd apt && export APT_CONFIG=$PWD/config
        echo 'deb [trusted=yes] http://deb.debian.org/debian ./' >sources.list
        echo "Dir::Etc \\"$PWD\\"; Dir::State \\"$PWD\\"; Dir::Cache \\"$PWD\\";" >config
        echo 'Acquire::Languages "none";' >>config
        apt-get -q update && apt-get -q download demo && test -s demo_1_all.deb""",
        check=True,
    )


def test_the_sandbox_never_sees_the_proxys_password(shared_lab, keyweir):
    origin, down = shared_lab.origin(), shared_lab.site()
    box = keyweir.start(allow=[origin.name, down.name])
    replies = [
        box.request(f"http://{down.name}/"),
        box.request(f"http://{origin.name}/", "TRACE", headers={"Max-Forwards": "0"}),
        box.request(f"http://{origin.name}/", "OPTIONS", headers={"Max-Forwards": "0"}),
    ]
    assert b"ERR_CONNECT_FAIL" in replies[0].body
    for reply in replies:
        assert reply.status == 502 and b"the upstream proxy" in reply.body
        assert base64.b64encode(CREDENTIALS.encode())[:12] not in reply.body
    assert not origin.requests


def test_wrong_credentials_are_named(shared_lab, squid, keyweir):
    origin = shared_lab.origin()
    keyweir.config["upstream"]["proxy"] = f"http://{squid.name}:3128"
    reply = keyweir.start(allow=[origin.name]).request(f"http://{origin.name}/")
    assert reply.status == 502 and b"407; check the credentials" in reply.body


def test_the_proxy_gets_no_name_that_could_lead_it_inside(shared_lab, squid, keyweir):
    unnamed, mixed, listed = (shared_lab.origin() for _ in range(3))
    inside = shared_lab.origin(private=True)
    shared_lab.dns.set(mixed.name, inside.ipv4, mixed.ipv4)
    box = keyweir.start(allow=["*", mixed.name, listed.ipv4])
    for origin in unnamed, mixed:
        reply = box.request(f"http://{origin.name}/")
        assert reply.status == 403 and b"only by name" in reply.body
    assert box.request(f"http://{listed.ipv4}/", headers={"Host": inside.name}).status == 200
    assert f"keyweir allow {box.id} {unnamed.name}" in keyweir("allow", box.id).stdout
    assert box.stop() == 0 and f'- "{unnamed.name}"' in box.stderr
    assert not (unnamed.connections or mixed.connections or inside.connections)


def test_advice_to_name_a_host_does_not_undo_a_wildcards_restrictions(shared_lab, squid, keyweir):
    origin = shared_lab.origin()
    box = keyweir.start(allow=[{"host": "*", "methods": ["GET"]}])
    assert box.request(f"http://{origin.name}/").status == 403
    assert box.stop() == 0 and f"allow {box.id} {origin.name}" not in box.stderr
    assert "copy the rule for '*'" in box.stderr
