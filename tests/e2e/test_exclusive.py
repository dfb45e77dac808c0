"""A catalogue secret keeps strangers' credentials from its hosts, but not the service's own."""
import base64
import gzip
import hashlib
import json

import pytest

from lab import wait_for, websocket

KEY = "CanaryQ7zp01mXw2Lk93TbeRu5Yc8Hn4"
THEIRS = "aStrangersOwnKey0123456789"
JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
GOOGLE = "generativelanguage.googleapis.com"


@pytest.fixture
def start(lab, keyweir):
    def start(name, *hosts, **options):
        keyweir.env[name] = KEY
        origins = [lab.origin(host) for host in hosts]
        box = keyweir.start(allow=list(hosts), secrets=[{"name": name, **options}])
        return box, box.env[name], *origins

    return start


def answer(origin, path, body=b"", **options):
    origin.routes[path] = lambda exchange, _: exchange.reply(body, **options)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def whole_requests(origin):
    return [request for request in origin.requests if request.sha256]


def test_a_strangers_key_is_refused_by_default(start):
    box, ours, api = start("OPENAI_API_KEY", "api.openai.com")
    for path, headers in [
        ("/v1/files", bearer(THEIRS)),
        ("/v1/files", {"X_Api_Key": THEIRS}),
        (f"/v1/files?a=1;api_key={THEIRS}", {}),
        (f"/v1/files?api_key%5B%5D={THEIRS}", {}),
        ("/v1/realtime", {"Sec-WebSocket-Protocol": f"realtime, openai-insecure-api-key.{THEIRS}"}),
    ]:
        assert box.request(api.url + path, "POST", "data", headers).status == 403
    assert box.log.find("finding", kind="foreign_credential", secrets=["OPENAI_API_KEY"])
    assert not api.connections
    assert box.request(api.url + "/v1/files", "POST", "data", bearer(ours)).status == 200


def test_exclusive_false_lets_it_pass(start):
    box, _, api = start("OPENAI_API_KEY", "api.openai.com", exclusive=False)
    assert box.request(api.url, headers=bearer(THEIRS)).status == 200


def test_githubs_links_work_where_they_lead(start):
    hosts = "api.github.com", "raw.githubusercontent.com", "codeload.github.com"
    box, ours, api, raw, archives = start("GITHUB_TOKEN", *hosts)
    one, listed = f"{raw.url}/a/b/main/f?token=ONE", f"{raw.url}/a/b/main/{'d' * 300}?token=T%3D"
    archive = f"{archives.url}/a/b/legacy.tar.gz/refs/heads/main?token=THREE"
    answer(api, "/repos/a/b/contents/d/f", {"content": "x" * 99999, "download_url": one})
    answer(api, "/repos/a/b/contents", [{"download_url": None}, {"download_url": listed}])
    answer(api, "/repos/a/b/tarball/main", status=302, headers={"Location": archive})
    for path, link in ("contents/d/f?ref=x", one), ("contents", listed), ("tarball/main", archive):
        assert box.request(link).status == 403
        box.request(f"{api.url}/repos/a/b/{path}", headers=bearer(ours))
        assert box.request(link).status == 200
    assert box.request(f"{api.url}/gists?token=ONE").status == 403
    assert box.request(raw.url, headers=bearer("ONE")).status == 403
    assert box.request(f"{api.url}/repos/a/b/actions/caches?key=npm").status == 200


def test_no_other_text_in_a_reply_makes_a_key_ours(start):
    box, ours, api, raw = start("GITHUB_TOKEN", "api.github.com", "raw.githubusercontent.com")
    link = f"{raw.url}/a/b/main/f?token={THEIRS}"
    planted, file = {"download_url": link}, "/repos/a/b/contents/f"
    for origin, path, body, sent, options in [
        (api, "/repos/a/b/issues/1", planted, {}, {}),
        (api, "/repos/a/b/git/blobs/contents/f", planted, {}, {}),
        (api, "/repos/a/b/contents/%2e%2e/issues/1", planted, {}, {}),
        (raw, file, planted, {}, {}),
        (api, file, {"content": link, "x": planted, "[]/download_url": link}, {}, {}),
        (api, file, {"content": json.dumps(planted)}, {}, {"headers": {"Location": link}}),
        (api, file, planted, {"Accept": "application/vnd.github.raw+json"}, {}),
        (api, file, planted, {}, {"headers": {"Content-Type": "text/plain"}}),
        (api, file, planted, {}, {"status": 422}),
    ]:
        answer(origin, path, body, **options)
        assert THEIRS.encode() in box.request(origin.url + path, headers=bearer(ours) | sent).body
        assert box.request(link).status == 403
    answer(api, file, planted)
    box.request(f"http://{api.name}{file}")
    assert box.request(link).status == 403


def test_lfs_actions_work_unless_the_sandbox_wrote_them(start):
    box, ours, forge = start("GITLAB_TOKEN", "gitlab.com")
    batch, href = "/a/b/c.git/info/lfs/objects/batch", f"{forge.url}/a/b/c.git/gitlab-lfs/objects/1"
    lfs = {"Content-Type": "application/vnd.git-lfs+json"}

    def objects(login):
        header = {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
        return {"objects": [{"actions": {"upload": {"href": href, "header": header}}}]}, header

    for login, is_echo in (f"them:{THEIRS}", True), ("me:" + "jwt." * 200, False):
        reply, header = objects(login)
        answer(forge, batch, reply, headers=lfs)
        sent = reply if is_echo else {"operation": "upload", "objects": [{"oid": "1"}]}
        box.request(forge.url + batch, "POST", json.dumps(sent), bearer(ours) | lfs)
        assert box.request(href, "PUT", "data", header).status == (403 if is_echo else 200)


def test_git_lfs_pushes_and_fetches_with_the_services_own_tokens(start):
    box, _, forge = start("GITHUB_TOKEN", "github.com")
    content = b'{"access_token": "part of a large file"}\n'
    object_id = hashlib.sha256(content).hexdigest()

    def batch(exchange, request):
        if not request.headers["Authorization"]:
            return exchange.reply(b"", 401, {"LFS-Authenticate": "Basic"})
        asked = json.loads(request.body)
        action = {"href": forge.url + "/object", "header": {"Authorization": "RemoteAuth one"}}
        actions = {"authenticated": True, "actions": {asked["operation"]: action}}
        exchange.reply({"objects": [item | actions for item in asked["objects"]]})

    forge.routes["/a/b.git/info/lfs/objects/batch"] = batch
    answer(forge, "/object", content)
    box.sh(f"git init -q app && git -C app remote add origin {forge.url}/a/b.git", check=True)
    pointer = box.sh("git -C app lfs clean", content.decode(), check=True).stdout
    box.sh(f"git -C app lfs push --object-id origin {object_id} && rm -r app/.git/lfs", check=True)
    assert box.sh("git -C app lfs smudge", pointer, check=True).stdout == content.decode()
    transfers = [request for request in forge.requests if request.path == "/object"]
    assert [(request.method, request.body) for request in transfers] == [
        ("PUT", content),
        ("GET", b""),
    ]


def test_any_github_login_may_stand_beside_the_placeholder_but_no_token(start):
    box, ours, forge = start("GITHUB_TOKEN", "github.com")
    for user, status in ("a" * 39, 200), ("ghp_" + "a" * 36, 403):
        login = base64.b64encode(f"{user}:{ours}".encode()).decode()
        assert box.request(forge.url, headers={"Authorization": f"Basic {login}"}).status == status


def test_xet_tokens_work_at_a_bound_host(start):
    hosts = ["huggingface.co", "cas-server.xethub.hf.co"]
    box, ours, hub, store = start("HF_TOKEN", *hosts, hosts=hosts)
    path = "/api/models/a/b/xet-read-token/main"
    answer(hub, path, {"accessToken": "in-body"}, headers={"X-Xet-Access-Token": "in-header"})
    for expected in 403, 200:
        for token in "in-body", "in-header":
            assert box.request(store.url, headers=bearer(token)).status == expected
        box.request(hub.url + path, headers=bearer(ours))


def test_only_an_upload_that_the_sandbox_began_can_be_resumed(start):
    box, ours, api = start("GEMINI_API_KEY", GOOGLE)
    path = "/upload/v1beta/files"
    answer(api, path, headers={"X-Goog-Upload-URL": f"{api.url}{path}?key={KEY}&upload_id=OURS"})
    link = box.request(f"{api.url}{path}?key={ours}", "POST", "{}").headers["X-Goog-Upload-URL"]
    assert link == f"{api.url}{path}?key={ours}&upload_id=OURS"
    assert box.request(link, "POST", "data").status == 200
    assert api.requests[-1].path == f"{path}?key={KEY}&upload_id=OURS"
    assert box.request(f"{api.url}{path}?upload_id=THEIRS", "POST", "data").status == 403
    assert len(api.requests) == 2


def multipart(disposition, value):
    parts = ['name="file"\r\n\r\n--\r\nname=token\r\n\r\nx', f"{disposition}\r\n\r\n{value}"]
    return "".join(f"--b\r\nContent-Disposition: form-data; {p}\r\n" for p in parts) + "--b--\r\n"


def test_a_strangers_key_in_a_body_is_refused_where_the_service_takes_one(start):
    box, ours, api = start("SLACK_BOT_TOKEN", "slack.com")
    long, parts = "x" * 100_000, {"Content-Type": "multipart/form-data; boundary=b"}

    def bodies(token):
        return [
            (f"text={long}&token={token}", FORM),
            (iter([f"text={long}&%74oken={token}".encode()]), FORM),
            (json.dumps({"text": long, "token": token}), JSON),
            ('{"\\u0074oken": "%s"}' % token, {}),
            (f"text=a&token={token}", {}),
            (f"text=a&token={token}", {"Content-Type": ""}),
            (f"text=a&token={token}", {"Content-Type": "text/plain"}),
            (multipart('name="token"', token), parts),
            (multipart("NAME*=UTF-8''%74oken", token), parts),
        ]

    unreadable = [
        ("{/**/}", JSON),
        ("{/**/}", {}),
        ("{}", {**JSON, "Content-Encoding": "gzip"}),
        (gzip.compress(f"token={THEIRS}".encode()), {**FORM, "Content-Encoding": "gzip"}),
        (json.dumps({"token": THEIRS}), {**FORM, "content-type": "application/json"}),
    ]
    refused = bodies(THEIRS) + unreadable
    statuses = [box.request(api.url + "/upload", "POST", *sent).status for sent in refused]
    assert statuses == [403] * len(refused)
    assert len(box.log.find("finding", kind="foreign_credential")) == len(bodies(THEIRS))
    assert not whole_requests(api)
    harmless = [(json.dumps({"blocks": [{"token": THEIRS}]}), JSON), (f"text={long}", FORM)]
    for body, headers in bodies(ours) + harmless:
        assert box.request(api.url + "/upload", "POST", body, headers | bearer(ours)).status == 200


def test_curl_uploads_files_that_only_begin_like_json(start):
    box, _, forge = start("GITLAB_TOKEN", "gitlab.com")
    upload = f'curl -fsS -H "Private-Token: $GITLAB_TOKEN" -T - {forge.url}/packages/generic/f'
    for content in "[INFO] done\n", "[core]\na=1&private_token=x\n":
        box.sh(upload, content, check=True)
        assert forge.requests[-1].body == content.encode()


@pytest.mark.parametrize("is_odd", [False, True], ids=["plain", "after a reserved bit"])
def test_a_strangers_key_in_a_websocket_message_is_refused(start, is_odd):
    box, _, api = start("ELEVENLABS_API_KEY", "api.elevenlabs.io")
    sock, heard = websocket.connect_to_recorder(box, api)

    def frame(message):
        text = json.dumps(message).encode()
        return bytes([0x81, 0x80 | len(text)]) + bytes(4) + text

    sock.sendall(frame({"text": "hello"}))
    wait_for(lambda: heard)
    sock.sendall(b"\x91\x80\0\0\0\0" * is_odd + frame({"xi_api_key": THEIRS}))
    box.log.wait("http", verdict="deny")
    assert is_odd or box.log.find("finding", kind="foreign_credential")
    assert heard == [frame({"text": "hello"})]
