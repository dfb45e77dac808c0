"""Real clients, unchanged, through a gate that opens their TLS, against real servers."""
import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from lab import REPOSITORY, Keyweir, seeded_blocks, seeded_sha256, wait_for
from lab.unpacked import node_modules
from lab.web import Web

pytestmark = pytest.mark.clients
PROGRAMS = REPOSITORY / "tests/clients"
KEY = "canary-real-value"
SIZE = 5_000_000
FILES = "files.example.com"
PRESETS = ["preset:pypi", "preset:npm", "preset:debian"]


def with_host_tools(keyweir):
    keyweir.env.update(PATH=keyweir.env["PATH"] + ":" + os.environ["PATH"], TOKEN=KEY)
    return keyweir


@pytest.fixture(scope="module")
def web(shared_lab):
    web = Web(
        shared_lab,
        FILES,
        "pypi.org",
        "files.pythonhosted.org",
        "registry.npmjs.org",
        "deb.debian.org",
    )
    web.put("big", b"".join(seeded_blocks(SIZE)))
    web.put("hello", "hello")
    return web


@pytest.fixture(scope="module")
def box(shared_lab, web):
    with Keyweir(shared_lab) as keyweir:
        yield with_host_tools(keyweir).start(
            allow=[FILES, *PRESETS], inspect="all", secrets=[f"TOKEN@{FILES}"]
        )


@pytest.mark.parametrize(
    "client",
    [
        'curl -sS --http1.1 -H "Authorization: $TOKEN"',
        'curl -sS --http2 -H "Authorization: $TOKEN"',
        'wget -qO- --header "Authorization: $TOKEN"',
        """node -e 'fetch(process.argv[1], {headers: {authorization: process.env.TOKEN}})
        .then(r => r.arrayBuffer()).then(b => process.stdout.write(Buffer.from(b)))'""",
        f"""{sys.executable} -c 'if 1:
        import os, ssl, sys, requests, urllib3
        make = urllib3.connection.create_urllib3_context
        def strict(**options):
            context = make(**options)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            return context
        urllib3.connection.create_urllib3_context = strict
        reply = requests.get(sys.argv[1], headers=dict(Authorization=os.environ["TOKEN"]))
        sys.stdout.buffer.write(reply.content)'""",
    ],
    ids=["curl-http1", "curl-http2", "wget", "node-fetch", "requests-strict"],
)
def test_a_download_with_a_key(web, box, client, request):
    name = request.node.callspec.id
    result = box.sh(f"{client} https://{FILES}/big?{name} | sha256sum")
    assert seeded_sha256(SIZE) in result.stdout, result.stderr
    wait_for(lambda: f"HTTP/2.0 GET {FILES}/big?{name} 200 {KEY}" in web.log)


def test_pip(web, box):
    web.offer_wheel()
    assert (
        "installed"
        in box.sh(
            f"PIP_CONFIG_FILE=/dev/null {sys.executable} -m pip -q install --target site demo && "
            f"{sys.executable} site/demo.py",
            check=True,
        ).stdout
    )


def test_npm_with_a_scoped_package(web, box):
    web.offer_npm_package()
    npm = "npm --globalconfig=/dev/null --no-update-notifier"
    box.sh(f"{npm} install @acme/demo && test -e node_modules/@acme/demo", check=True)
    assert "GET registry.npmjs.org/@acme%2fdemo 200" in web.log
    publish = box.sh(
        f"cd node_modules/@acme/demo && {npm} publish --force "
        "--//registry.npmjs.org/:_authToken=theirs"
    )
    assert "403" in publish.stderr and "PUT" not in web.log


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_apt(web, box, scheme):
    package = b"".join(seeded_blocks(100000))
    web.put("debian/demo.deb", package)
    web.put(
        "debian/Packages",
        "Package: demo\nVersion: 1\nArchitecture: all\nFilename: demo.deb\n"
        f"Size: {len(package)}\nSHA256: {hashlib.sha256(package).hexdigest()}\n",
    )
    box.sh(
        f"""mkdir -p {scheme}/lists/partial && cd {scheme} && export APT_CONFIG=$PWD/config
        echo 'deb [trusted=yes] {scheme}://deb.debian.org/debian ./' >sources.list
        echo "Dir::Etc \\"$PWD\\"; Dir::State \\"$PWD\\"; Dir::Cache \\"$PWD\\";" >config
        apt-get -q update && apt-get -q download demo && test -s demo_1_all.deb""",
        check=True,
    )


def test_java(box):
    result = box.sh(
        ["java", PROGRAMS / "Fetch.java", f"https://{FILES}/hello", f"http://{FILES}/hello"]
    )
    assert result.stdout == "HTTP_2 hello\nHTTP_1_1 hello\n", result.stderr


def test_chromium_whose_dummy_encrypted_hello_opens_tls_by_itself(shared_lab, web):
    web.put(
        "page",
        "<script>fetch('/hello').then(r => r.text()).then(t => document.write(t + '!'))</script>",
    )
    with Keyweir(shared_lab) as keyweir:
        result = keyweir.wrap(
            [
                "chromium",
                "--headless",
                "--no-sandbox",
                "--disable-gpu",
                "--dump-dom",
                "--virtual-time-budget=5000",
                f"https://{FILES}/page",
            ],
            allow=[FILES],
        )
        assert "hello!" in result.stdout, result.stderr
        assert keyweir.log.find("http", path="/page", inspected=True)


def test_the_model_sdks_stream(lab, keyweir):
    def stream(origin, make_event):
        def events():
            for word in "one", "two":
                yield make_event(word).encode()
                origin.proceed.acquire(timeout=20)

        return lambda exchange, _: exchange.reply(
            events(), headers={"Content-Type": "text/event-stream"}
        )

    openai, anthropic = lab.origin("api.openai.com"), lab.origin("api.anthropic.com")
    openai.routes["/v1/chat/completions"] = stream(
        openai, lambda word: f"data: {json.dumps({'choices': [{'delta': {'content': word}}]})}\n\n"
    )
    anthropic.routes["/v1/messages"] = stream(
        anthropic,
        lambda word: "event: content_block_delta\n"
        f"data: {json.dumps({'delta': {'text': word}})}\n\n",
    )
    with_host_tools(keyweir).env.update(
        OPENAI_API_KEY=f"sk-{KEY}", ANTHROPIC_API_KEY=f"sk-ant-{KEY}"
    )
    process = keyweir.popen(
        *keyweir.arguments(
            "wrap",
            ["node", PROGRAMS / "sdks.mjs", node_modules(PROGRAMS)],
            allow=["preset:codex", "preset:claude-code"],
            secrets=["OPENAI_API_KEY", "ANTHROPIC_API_KEY"],
        )
    )
    for origin in openai, anthropic:
        for word in b"one\n", b"two\n":
            assert process.stdout.readline() == word, process.stderr_file.read_text()
            origin.proceed.release()
    assert process.wait() == 0
    assert openai.requests[0].headers["Authorization"] == f"Bearer sk-{KEY}"
    assert anthropic.requests[0].headers["Authorization"] == f"Bearer sk-ant-{KEY}"


@pytest.mark.parametrize(
    "program, output",
    [
        (
            "grpc_peer.py",
            f"{'*' * len(KEY)} {KEY[::-1]} 7 True True UNIMPLEMENTED PERMISSION_DENIED",
        ),
        ("websocket_peer.py", "True True 1000"),
    ],
)
def test_grpc_and_websocket(lab, keyweir, program, output):
    site = lab.site()
    lab.daemon(
        [sys.executable, PROGRAMS / program, "serve", site.ipv4, lab.ca.issue(site.name)],
        site.ipv4,
        443,
    )
    result = with_host_tools(keyweir).wrap(
        [sys.executable, PROGRAMS / program, "call", site.name],
        allow=[site.name],
        block=[f"{site.name}/admin/*"],
        secrets=[f"TOKEN@{site.name}"],
    )
    assert result.stdout.split() == output.split(), result.stderr


def test_ssh_over_a_tcp_rule(lab, keyweir):
    site, home = lab.site(), lab.folder / "root"
    subprocess.run(
        f"mkdir -p {home}/.ssh && ssh-keygen -qt ed25519 -N '' -f id && "
        f"cp id.pub {home}/.ssh/authorized_keys && dropbearkey -t ed25519 -f host-key",
        shell=True,
        check=True,
        cwd=lab.folder,
        capture_output=True,
    )
    (lab.folder / "passwd").write_text(f"root:x:0:0::{home}:/bin/sh\n")
    lab.daemon(
        [
            "unshare",
            "--mount",
            "sh",
            "-c",
            "mount --bind passwd /etc/passwd && exec "
            f"{shutil.which('dropbear')} -FE -r host-key -p {site.ipv4}:22",
        ],
        site.ipv4,
        22,
        cwd=lab.folder,
    )
    result = keyweir.wrap(
        [
            "ssh",
            "-F/dev/null",
            "-oStrictHostKeyChecking=no",
            "-i",
            lab.folder / "id",
            "-oUserKnownHostsFile=/dev/null",
            site.name,
            "wc",
            "-c",
        ],
        "x" * SIZE,
        allow=[f"{site.name}:22"],
        inspect="all",
    )
    assert result.stdout == f"{SIZE}\n", result.stderr
