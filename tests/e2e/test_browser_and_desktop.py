"""conf/browser and conf/desktop, with real clients on the host."""
import contextlib
import http.client
import json
import re

import pytest
import yaml

from lab import REPOSITORY, debian, wait_for
from lab.browser import Browser, Tab
from lab.unpacked import node_modules

pytestmark = [pytest.mark.vm, pytest.mark.slow, pytest.mark.timeout(3600)]
PATIENCE = 600
PLAYWRIGHT = REPOSITORY / "tests/clients/playwright"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def start(keyweir, name):
    """The file as it stands, except that its `setup` runs on the host, once for all runs."""
    file = yaml.safe_load((REPOSITORY / "conf" / name / "Sandboxfile").read_text())
    sandbox = file["sandboxes"][name]
    sandbox["image"] = str(debian.plain_root(steps=sandbox.pop("setup")))
    return keyweir.detach(file=yaml.safe_dump(file))


def get(lab, port, path, **headers):
    """The status and the body, or (None, b"") if the connection is closed."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, PATIENCE)) as client:
        with lab.host.entered():
            client.connect()
        try:
            client.request("GET", path, headers=headers)
            reply = client.getresponse()
            return reply.status, reply.read()
        except ConnectionError:
            return None, b""


def test_playwright_on_the_host_drives_the_guests_browser(lab, keyweir):
    site, other = lab.origin("example.com"), lab.origin()
    html = {"Content-Type": "text/html"}
    site.routes["/"] = lambda exchange, _: exchange.reply(
        b"<form action=/search><input name=q><button>Go</button></form>", headers=html
    )
    site.routes["/search"] = lambda exchange, request: exchange.reply(
        f"<h1>{request.path}</h1>".encode(), headers=html
    )
    box = start(keyweir, "browser")
    wait_for(lambda: "DevTools listening" in box.output, lambda: box.output, PATIENCE)

    driven = lab.host.run(
        "node", PLAYWRIGHT / "drive.mjs", node_modules(PLAYWRIGHT), site.url, other.url
    )
    seen = json.loads(driven.stdout)
    assert (seen["answer"], seen["screenshot"]) == ("/search?q=weir", "PNG")
    assert seen["sandbox"] == "You are adequately sandboxed."
    assert "ERR_NAME_NOT_RESOLVED" in seen["refusal"] and not other.connections
    assert {record.get("host") for record in box.log.find(verdict="deny")} == {other.name}

    # What a page in the user's own browser could send, also after DNS rebinding.
    socket = json.loads(get(lab, 9222, "/json/version")[1])["webSocketDebuggerUrl"]
    path = socket.removeprefix("ws://127.0.0.1:9222")
    assert get(lab, 9222, path, **UPGRADE)[0] == 101
    assert get(lab, 9222, path, **UPGRADE, Origin=other.url)[0] == 403
    assert get(lab, 9222, "/json/version", Host=f"{other.name}:9222")[0] == 500


def test_a_browser_shows_the_desktop_and_types_there(lab, keyweir):
    box = start(keyweir, "desktop")
    url = wait_for(lambda: re.search(r"http://\S+", box.output), lambda: box.output, PATIENCE)[0]
    wait_for(lambda: get(lab, 6080, "/vnc.html")[0] == 200, lambda: box.output, PATIENCE)

    with Browser(lab.host) as browser:
        tab = Tab(browser)
        tab.visit(url)

        def count(colour):
            return tab.evaluate(
                """{
                const canvas = document.querySelector("#noVNC_container canvas");
                const image = canvas?.width && canvas.getContext("2d")
                    .getImageData(0, 0, canvas.width, canvas.height);
                new Uint32Array(image ? image.data.buffer : 0).filter(p => p == %d).length
                }"""
                % colour
            )

        white, red = 0xFFFFFFFF, 0xFF0000FF
        wait_for(lambda: count(white) > 50_000, "the terminal's window", PATIENCE)
        assert count(red) == 0
        tab.click("#noVNC_container canvas")
        tab.press(*"xterm -bg red", "Enter")
        wait_for(lambda: count(red) > 50_000, "a red window", PATIENCE)

    # A page in the user's own browser does not know the secret.
    def greeting(query):
        with lab.host.socket() as sock:
            sock.settimeout(PATIENCE)
            sock.connect(("127.0.0.1", 6080))
            fields = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
            sock.sendall(f"GET /{query} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n".encode())
            received = b""
            while b"RFB" not in received and (piece := sock.recv(4096)):
                received += piece
            return received

    assert b"RFB" in greeting(url.partition("path=")[2])
    for query in "", "?token=", "?token=guess":
        assert b"RFB" not in greeting(query)
    assert not box.log.find(verdict="deny")
