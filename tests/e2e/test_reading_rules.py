"""A rule that only reads carries no upload, and presets let their clients read."""
import json

import pytest

from lab import sandboxfile
from lab.http2 import Http2

AUDIT = "/-/npm/v1/security/advisories/bulk"
BATCH = "/acme/app.git/info/lfs/objects/batch"
CURL = "curl -s -o /dev/null -w '%{http_code}'"
FRAMINGS = ["--http1.1", "--http1.1 -H 'Transfer-Encoding: chunked'", "--http2"]
OBJECT = "0123456789abcdef" * 4


def send(box, url, size, options=""):
    """The status. HTTP/2 states no length for what comes from a pipe through -T."""
    source = "-T -" if "--http2" in options else "--data-binary @-"
    return box.sh(f"head -c {size} /dev/zero | {CURL} {options} {source} {url}").stdout


def test_a_read_has_no_body(lab, keyweir):
    index = lab.origin("pypi.org")
    box = keyweir.start(allow=["preset:pypi"])
    for framing in FRAMINGS:
        for size in 1, 20_000:
            assert send(box, index.url + "/x", size, f"-X GET {framing}") == "403", framing
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    for refused in box.request(index.url, "HEAD", b"x"), box.request(index.url, headers=upgrade):
        assert refused.status == 403 and "only reads" in refused.headers["X-Keyweir-Denied"]
    send(box, index.url + "/x", 9_000_000, "-X GET")
    client = Http2(box.tls(index.name, alpn=["h2"]), index.name)
    client.send_body(client.request("/late", end=False), b"data", end=True)
    box.log.wait("http", verdict="deny", path="/late")
    assert not index.connections

    for framing in FRAMINGS:
        assert send(box, index.url + "/x", 0, f"-X GET {framing}") == "200", framing
    assert [request.size for request in index.requests] == [0] * len(FRAMINGS)


def test_a_rule_that_writes_or_states_a_size_allows_a_body(lab, keyweir):
    search, both, added = lab.origin(), lab.origin(), lab.origin()
    box = keyweir.start(
        allow=[
            {"host": search.name, "methods": ["GET"], "body": "1K"},
            {"host": both.name, "methods": ["GET", "POST"]},
            {"host": added.name, "methods": ["GET"]},
            {"host": added.name, "paths": ["/open"]},
        ]
    )
    for framing in FRAMINGS:
        get = f"-X GET {framing}"
        assert [send(box, search.url + "/x", size, get) for size in (1024, 1025)] == ["200", "403"]
        assert send(box, both.url + "/x", 100_000, get) == "200"
        assert [send(box, added.url + path, 9, get) for path in ("/open", "/x")] == ["200", "403"]
    assert [request.size for request in search.requests if request.sha256] == [1024] * 3
    assert len(added.requests) == 3


@pytest.mark.parametrize(
    "preset, host, path, cap",
    [
        ("npm", "registry.npmjs.org", AUDIT, 4 << 20),
        ("github", "github.com", "/acme/app.git/git-upload-pack", 8 << 20),
        ("huggingface", "huggingface.co", "/api/models/acme/m/paths-info/main", 1 << 20),
        ("docker", "auth.docker.io", "/token", 64 << 10),
    ],
)
def test_a_presets_post_is_capped(lab, keyweir, preset, host, path, cap):
    origin = lab.origin(host)
    origin.routes[path] = lambda exchange, _: exchange.reply()
    box = keyweir.start(allow=[f"preset:{preset}"])
    assert send(box, origin.url + path, cap + 1, "--http1.1") == "403" and not origin.connections
    for framing in FRAMINGS[1:]:
        assert send(box, origin.url + path, cap + 1, f"-X POST {framing}") != "200"
    assert all(request.size <= cap and not request.sha256 for request in origin.requests)
    assert send(box, origin.url + path, cap) == "200" and origin.requests[-1].size == cap


def test_observing_reports_a_body_and_lets_it_pass(lab, keyweir):
    index = lab.origin("pypi.org")
    box = keyweir.start(allow=["preset:pypi"], mode="observe")
    assert [send(box, index.url + "/x", 9, f"-X GET {f}") for f in FRAMINGS] == ["200"] * 3
    box.stop()
    assert len(box.log.find("http", verdict="observe")) == 3


def test_git_lfs_may_download_and_not_upload(lab, keyweir):
    forge, objects = lab.origin("github.com"), [{"oid": OBJECT, "size": 1}] * 2000
    box = keyweir.start(allow=[{"git": "github.com/acme/app"}])
    for body in [
        '{"operation": "upload"}',
        '{"operation": "download", "Operation": "upload"}',
        '{"operation": "upload", "operation": "download"}',
        '{"operation": "download"} {"operation": "upload"}',
        '{"operation": ["download"]}',
        '{"objects": [{"operation": "download"}]}',
        '{"operation": "download"',
        '{"operation": "download", "x": "%s"}' % ("x" * (1 << 20)),
    ]:
        assert send_json(box, forge.url + BATCH, body) == "403", body[:60]
    for path in "/acme/other.git/info/lfs/objects/batch", BATCH + "?operation=upload":
        assert send_json(box, forge.url + path, '{"operation": "download"}') == "403"
    assert box.request(f"{forge.url}/acme/app.git/info/lfs/objects/{OBJECT}", "PUT").status == 403
    assert not forge.connections

    download = json.dumps({"operation": "download", "objects": objects})
    assert send_json(box, forge.url + BATCH, download) == "200"
    assert forge.requests[0].body == download.encode()
    assert forge.requests[0].headers["Content-Type"].startswith("application/vnd.git-lfs+json")
    assert box.request(f"{forge.url}/acme/app.git/info/lfs/objects/{OBJECT}").status == 200


def send_json(box, url, text):
    (box.log.path.parent / "body").write_text(text)
    options = f"--http1.1 --data-binary @{box.log.path.parent}/body"
    return box.sh(f"{CURL} {options} {url}").stdout


def test_another_rule_can_let_git_lfs_upload(lab, keyweir):
    forge = lab.origin("github.com")
    box = keyweir.start(allow=["preset:github", f"https://github.com{BATCH}"])
    assert send_json(box, forge.url + BATCH, '{"operation": "upload"}') == "200"


READS = {
    "npm": [
        "GET https://repo.yarnpkg.com/4.5.0/packages/yarnpkg-cli/bin/yarn.js",
        "GET https://nodejs.org/download/release/v22.0.0/node-v22.0.0-headers.tar.gz",
        f"POST https://registry.yarnpkg.com{AUDIT}",
    ],
    "node-gyp": ["GET https://nodejs.org/download/release/v22.0.0/SHASUMS256.txt"],
    "conda": [
        "GET https://conda.anaconda.org/conda-forge/linux-64/repodata.json.zst",
        "GET https://repo.anaconda.com/pkgs/main/noarch/repodata.json",
    ],
    "gradle": [
        "GET https://services.gradle.org/distributions/gradle-8.10-bin.zip",
        "GET https://github.com/gradle/gradle-distributions/releases/download/v8.10.0/g.zip",
        "GET https://plugins-artifacts.gradle.org/a/b.jar",
        "HEAD https://repo.maven.apache.org/maven2/a/b.pom",
    ],
    "docker": ["GET https://index.docker.io/v2/library/debian/manifests/12"],
    "github": [
        f"POST https://github.com{BATCH}",
        "GET https://github-cloud.githubusercontent.com/alambic/media/1",
    ],
    "huggingface": [
        "POST https://huggingface.co/api/datasets/acme/d/paths-info/refs%2Fconvert%2Fparquet",
        "POST https://huggingface.co/api/models/gpt2/paths-info/main",
        "POST https://huggingface.co/acme/m/git-upload-pack",
        "POST https://huggingface.co/datasets/acme/d.git/info/lfs/objects/batch",
        "GET https://cdn-lfs-us-1.huggingface.co/repos/a",
    ],
}
WRITES = {
    "npm": ["PUT https://repo.yarnpkg.com/a", "PUT https://registry.yarnpkg.com/a"],
    "conda": ["POST https://conda.anaconda.org/a"],
    "gradle": ["POST https://plugins.gradle.org/api/v1/publish", "GET https://github.com/a/b"],
    "docker": ["PUT https://index.docker.io/v2/a/b/manifests/1"],
    "github": ["PUT https://github-cloud.s3.amazonaws.com/alambic/media/1"],
    "huggingface": [
        "POST https://huggingface.co/acme/m/git-receive-pack",
        "POST https://huggingface.co/api/models/acme/paths-info/commit/main",
        "POST https://huggingface.co/api/models/acme/m/branch/paths-info/main",
        "POST https://huggingface.co/api/models/acme/m/commit/git-upload-pack",
        "POST https://huggingface.co/api/models/acme/m%2Fcommit/paths-info/main",
    ],
}


@pytest.mark.parametrize("preset", READS)
def test_a_preset_allows_its_clients_reads_and_no_write(keyweir, preset):
    file = keyweir.write("Sandboxfile", sandboxfile(allow=[f"preset:{preset}"]))
    assert "warning" not in keyweir("check", "-f", file).stdout
    for status, requests in (0, READS[preset]), (1, WRITES.get(preset, [])):
        for method, url in map(str.split, requests):
            result = keyweir("explain", "-f", file, "--method", method, url)
            assert result.returncode == status, (method, url, result)


@pytest.mark.parametrize(
    "ceiling, rule, fits",
    [
        ("preset:npm", "preset:npm", True),
        ("preset:huggingface", "preset:huggingface", True),
        ("preset:huggingface", {"git": "huggingface.co/acme/m"}, True),
        ("preset:huggingface", {"git": "huggingface.co/acme/*"}, False),
        ("preset:npm", {"host": f"https://registry.npmjs.org{AUDIT}", "methods": ["POST"]}, False),
        ("preset:pypi", {"host": "https://pypi.org", "methods": ["GET"], "body": "1K"}, False),
        ("preset:github", {"git": "github.com/acme/app", "body": "1G"}, False),
        ("preset:github", {"git": "github.com/acme/app", "body": "1M"}, True),
        ({"host": "github.com", "body": "1G"}, {"git": "github.com/a/b", "push": ["x"]}, False),
    ],
)
def test_a_ceiling_bounds_bodies(keyweir, ceiling, rule, fits):
    keyweir.config = {"ceiling": {"allow": [ceiling]}}
    result = keyweir("check", "-f", keyweir.write("Sandboxfile", sandboxfile(allow=[rule])))
    assert result.returncode == (0 if fits else 2) and fits != ("ceiling" in result.stderr)
