"""`suggest` is never wider than the run's own policy, and `replay` sees a file that is."""
import json

import pytest
import yaml

from lab import sandboxfile
from lab.web import Web

KEY = "real-value-0123456789"
FETCH = "info/refs?service=git-upload-pack"
TOKEN = {"name": "GITHUB_TOKEN", "hosts": ["github.com"], "in": ["header:X-Token"], "ttl": "1h"}
GIT = {"git": "github.com/acme/app"}
POLICY = {
    "allow": [
        GIT,
        {"host": "*.docs.example", "methods": ["GET"], "paths": ["/v1/*"]},
        "https://secure.example",
        "*.plain.example",
        "unused.example",
    ],
    "block": ["a.plain.example/admin/*"],
    "limits": {"upload": "5M"},
    "secrets": [TOKEN, {"name": "OTHER", "hosts": ["secure.example"], "exclusive": True}],
}
VERDICTS = {
    f"GET https://github.com/acme/app.git/{FETCH}": True,
    f"GET https://github.com/acme/other.git/{FETCH}": False,
    "GET https://a.docs.example/v1/x": True,
    "GET https://a.docs.example/v2/x": False,
    "PUT https://a.docs.example/v1/x": False,
    "GET https://b.docs.example/v1/x": False,
    "GET https://secure.example/": True,
    "GET http://secure.example/": False,
    "PUT https://a.plain.example/": True,
    "GET https://a.plain.example/admin/x": False,
    "GET https://b.plain.example/": False,
    "GET https://unused.example/": False,
}


def suggested(keyweir, *arguments):
    result = keyweir("suggest", *arguments)
    assert result.returncode == 0, result.stderr
    keyweir.write("New", result.stdout)
    assert keyweir("check", "-f", "New").returncode == 0, result.stdout
    return yaml.safe_load(result.stdout)["sandboxes"]["test"]


def decide(keyweir, requests):
    return {
        request: keyweir("explain", "-f", "New", "--method", *request.split()).returncode == 0
        for request in requests
    }


def replay(keyweir, *options, **keys):
    keyweir.write("Other", sandboxfile(**keys))
    return keyweir("audit", "replay", "-f", "Other", *options).stdout


@pytest.fixture
def narrow_run(lab, keyweir):
    for name in "github.com", "a.docs.example", "secure.example", "a.plain.example":
        lab.origin(name)
    keyweir.env.update(GITHUB_TOKEN=KEY, OTHER=KEY[::-1])
    urls = [request.split()[1] for request in VERDICTS if request.startswith("GET https")]
    script = f'curl -H "X-Token: $GITHUB_TOKEN" "{urls[0]}"; curl https://a.plain.example/ '
    keyweir.wrap(script + " ".join(f'"{url}"' for url in urls[1:]), **POLICY)


def test_a_suggestion_keeps_every_restriction(keyweir, narrow_run):
    sandbox = suggested(keyweir)
    assert decide(keyweir, VERDICTS) == VERDICTS
    assert sandbox["secrets"] == POLICY["secrets"]
    assert sandbox["network"]["limits"] == POLICY["limits"]
    differences = keyweir("audit", "replay", "-f", "New").stdout
    assert "Unlike" not in differences and "github.com" not in differences


def test_a_log_without_rules_gets_no_more_than_it_shows(keyweir, narrow_run):
    records = [{key: r[key] for key in r if key != "rules"} for r in keyweir.log.find()]
    old = keyweir.write("old.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    sandbox = suggested(keyweir, old)
    assert decide(keyweir, VERDICTS) == VERDICTS
    assert sandbox["secrets"] == [
        {"name": "GITHUB_TOKEN", "hosts": ["github.com"], "methods": ["GET"]}
    ]
    wide = replay(keyweir, old, allow=["github.com"])
    assert "deny    -> allow    GET github.com:443/acme/other.git" in wide


def test_replay_names_what_a_file_allows_beyond_the_run(keyweir, narrow_run):
    assert replay(keyweir, **POLICY).startswith("0 of ")
    many_names = {"host": "*.plain.example", "limits": {"names": 5000}}
    for change, words in [
        ({"allow": [*POLICY["allow"], "github.com"]}, "use GITHUB_TOKEN in what 'github.com'"),
        ({"allow": [*POLICY["allow"], {**GIT, "push": ["main"]}]}, "push: [main]"),
        ({"block": []}, "do without the block rule"),
        ({"limits": {}}, "beyond the limits"),
        ({"limits": {"upload": "5M", "names": 5000}}, "more names under '*.plain.example'"),
        ({"allow": [*POLICY["allow"], many_names]}, "more names"),
        ({"secrets": [TOKEN]}, "any key to the hosts of OTHER"),
        ({"secrets": [{**TOKEN, "exclusive": False}]}, "send the secret GITHUB_TOKEN"),
        ({"secrets": [{**TOKEN, "in": ["header:*"]}]}, "send the secret GITHUB_TOKEN"),
        ({"inspect": "needed"}, "unopened"),
        ({"mode": "observe"}, "every public host"),
    ]:
        assert words in replay(keyweir, **{**POLICY, **change}), change
    (line,) = replay(keyweir, "--json", **{**POLICY, "limits": {}}).splitlines()
    assert json.loads(line)["event"] == "policy"


def test_no_policy_is_wider_than_itself(keyweir):
    presets = keyweir("explain", "--allow", "preset:", "a.example").stderr.split(": ")[-1].split()
    limited = {"host": "*.a.example", "limits": {"tokens": 9, "requests": "1/s"}}
    keys = {
        "allow": ["*", GIT, limited, "10.0.0.0/8:22", *(f"preset:{name}" for name in presets)],
        "block": [{"host": "*.b.example", "except": ["a.b.example"]}, "10.1.0.0/16", GIT],
        "passthrough": ["c.example"],
    }
    assert len(presets) > 10 and keyweir.wrap("true", **keys).returncode == 0
    assert replay(keyweir, **keys) == "0 of 0 decisions would differ\n"


def test_shared_limits_git_rules_and_private_ranges_stay(lab, keyweir):
    origins = [lab.origin(name) for name in ("a.api.example", "git.example", "pypi.org")]
    origins.append(lab.origin("db.corp.example", private=True))
    limited = {"host": "*.api.example", "limits": {"upload": "1M"}}
    git = {"git": "git.example/acme/app"}
    allow = [limited, git, "git.example", "pypi.org", "*.corp.example", "10.99.0.0/16"]
    keyweir.wrap(f"curl -4 {' '.join(origin.url for origin in origins)}", allow=allow)
    assert suggested(keyweir)["network"]["allow"] == [
        limited,
        git,
        f"{origins[3].site.ipv4}:443",
        "db.corp.example",
        "https://git.example",
        "pypi.org",
    ]


def test_what_a_reload_withdrew_is_left_out(lab, keyweir):
    kept, lost = lab.origin(), lab.origin()
    box = keyweir.start(allow=[kept.name, lost.name])
    box.request(kept.url), box.request(lost.url)
    keyweir.write("Sandboxfile", sandboxfile(allow=[kept.name]))
    assert keyweir("reload", box.id).returncode == 0
    box.stop()
    assert suggested(keyweir) == {"network": {"allow": [kept.name]}}
    assert "a reload withdrew it" in (keyweir.folder / "New").read_text()


def test_a_secret_does_not_gain_another_runs_rules(lab, keyweir):
    api = lab.origin("api.openai.com")
    keyweir.env["OPENAI_API_KEY"] = KEY
    script = f'curl {api.url}/v1/models -H "Api-Key: $OPENAI_API_KEY"'
    keyweir.wrap(script, allow=[f"{api.url}/v1/models"], secrets=["OPENAI_API_KEY"])
    assert suggested(keyweir)["secrets"] == ["OPENAI_API_KEY"]
    keyweir.wrap(f"curl {api.url}", allow=[api.name])
    assert not suggested(keyweir, "--all")["secrets"]


def test_the_rules_on_record_have_no_placeholder_and_no_key(keyweir):
    keyweir.env["A"] = KEY
    secret = {"name": "A", "hosts": ["a.example"]}
    keyweir.wrap("true", allow=["a.example"], secrets=[{**secret, "placeholder": "fixed-one"}])
    assert keyweir.log.find("start")[0]["rules"]["secrets"] == [secret]
    keyweir.wrap("true", allow=[f"a.example/{KEY}"], secrets=[secret])
    assert "rules" not in keyweir.log.find("start")[0]


def test_a_preset_is_chosen_only_for_what_it_allows(lab, keyweir):
    index, other = lab.origin("pypi.org"), lab.origin()
    keyweir.wrap(f"curl -X GET -d query {index.url}", mode="observe")
    assert suggested(keyweir)["network"]["allow"] == [index.name]
    assert "allows no body" in replay(keyweir, allow=["preset:pypi"])

    # A run that is killed in the midst of a request has a record of its connection alone.
    keyweir.wrap(f"curl {other.url}", allow=["preset:pypi", other.name])
    records = [record for record in keyweir.log.find() if record["event"] != "http"]
    cut = keyweir.write("cut.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    assert suggested(keyweir, cut)["network"]["allow"] == [other.name]


def test_a_host_whose_client_refused_opened_tls_is_named(lab, keyweir):
    origin = lab.origin()
    keyweir.wrap(f"curl --pinnedpubkey sha256//AAAA {origin.url}", mode="observe")
    assert not suggested(keyweir)["network"]["allow"] and not origin.requests
    assert f'"{origin.name}"  # it never got through' in (keyweir.folder / "New").read_text()


def test_an_upgrade_counts_as_a_body(lab, keyweir):
    site = lab.site("pypi.org")
    accept = b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n"
    site.tls(lambda sock: sock.recv(4096) and sock.sendall(accept))
    upgrade = "--http1.1 -H 'Connection: Upgrade' -H 'Upgrade: SPDY/3.1'"
    keyweir.wrap(f"curl {upgrade} https://{site.name}", mode="observe")
    assert keyweir.log.find("http", status=101)
    assert suggested(keyweir)["network"]["allow"] == [site.name]
    assert "allows no body" in replay(keyweir, allow=["preset:pypi"])


def test_of_presets_that_share_a_host_the_narrowest_is_chosen(lab, keyweir):
    central, plugins = lab.origin("repo.maven.apache.org"), lab.origin("plugins.gradle.org")
    keyweir.wrap(f"curl {central.url}", mode="observe")
    assert suggested(keyweir)["network"]["allow"] == ["preset:maven"]
    keyweir.wrap(f"curl {central.url} {plugins.url}", mode="observe")
    assert suggested(keyweir)["network"]["allow"] == ["preset:gradle"]


@pytest.mark.clients
def test_an_observed_request_does_not_open_a_host_that_has_a_narrower_rule(lab, keyweir):
    Web(lab, "github.com", git_token=KEY).repository("acme/app")
    docs, other = lab.origin("docs.example"), lab.origin("other.example")
    keyweir.env["GITHUB_TOKEN"] = KEY
    allow = [{**GIT, "push": ["agent/*"]}, {"host": f"https://{docs.name}", "methods": ["GET"]}]
    keys = {"allow": allow, "secrets": ["GITHUB_TOKEN"]}
    result = keyweir.wrap(
        "set -e; git clone -q https://github.com/acme/app.git; cd app; "
        "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m x; "
        f"git push -q origin HEAD:main; curl -d x {docs.url}/edit http://{docs.name} {other.url}",
        mode="observe",
        **keys,
    )
    assert result.returncode == 0, result.stderr
    assert suggested(keyweir)["network"]["allow"] == [*allow, "http://docs.example", other.name]
    text = (keyweir.folder / "New").read_text()
    assert "was only observed: no git rule allows a push to refs/heads/main" in text
    assert "# POST docs.example/edit was only observed" in text
    assert "only 'network' and 'secrets'" in text

    push = "POST github.com:443/acme/app.git/git-receive-pack"
    same = keyweir("audit", "replay", "-f", "New").stdout
    assert f"observe -> deny     {push}" in same and "Unlike" not in same
    assert f"observe -> allow    {push}" in replay(keyweir, allow=[{**GIT, "push": ["main"]}])
    wide = replay(keyweir, **{**keys, "allow": [*allow, "github.com"]})
    assert "do what 'github.com' allows, where the run had a narrower rule" in wide
