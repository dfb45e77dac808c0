"""An agent's day in a microVM, from the README's Sandboxfile on."""
import json

import pytest

from lab import read_to_end, wait_for
from lab.images import Registry, python_layout
from lab.web import Web, git

pytestmark = pytest.mark.vm
KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
TOKEN = "ghp_CanaryRealValue0123456789abcdefghijkl"
FIRST_SANDBOXFILE = """\
sandboxes:
  code-runner:
    image: python:3.12-slim
    secrets:
      - OPENAI_API_KEY
    network:
      allow:
        - "api.openai.com"
        - "pypi.org"
      block:
        - "169.254.169.254/32"
"""
DAY = """\
sandboxes:
  coder:
    image: python:3.12-slim
    persist: true
    user: agent
    workdir: /app
    volumes: [".:/app"]
    ports: ["8080:8000"]
    secrets: [OPENAI_API_KEY, GITHUB_TOKEN]
    network:
      allow:
        - preset:pypi
        - api.openai.com
        - {git: github.com/acme/app, push: ["agent/*"]}
"""
ASK = """
import os, urllib.request
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
print(urllib.request.urlopen(urllib.request.Request("https://api.openai.com/", None, key)).status)
"""


@pytest.mark.as_ordinary_user
def test_an_agents_day(lab, keyweir):
    model, forge = lab.origin("api.openai.com"), Web(lab, "github.com", git_token=TOKEN)
    app = forge.repository("acme/app")
    Web(lab, "pypi.org", "files.pythonhosted.org").offer_wheel()
    registry = Registry(keyweir)
    registry.push(python_layout(), "library/python:3.12-slim")
    registry.stand_in_for_docker_hub(keyweir)
    keyweir.env.update(OPENAI_API_KEY=KEY, GITHUB_TOKEN=TOKEN)
    keyweir.lend_kernel()

    keyweir.write("Sandboxfile", FIRST_SANDBOXFILE)
    assert keyweir("trust").returncode == 0
    first = keyweir("run", input=ASK)
    assert first.stdout == "200\n" and "pulling python:3.12-slim" in first.stderr, first.stderr
    registry.stop()

    box = keyweir.detach(file=DAY)
    box.sh("git clone -q https://github.com/acme/app.git")
    box.sh("python3 -m pip -q install --user demo")
    assert box.sh(["python3", "-c", ASK]) == "200\n"
    assert [r.headers["Authorization"] for r in model.requests] == [f"Bearer {KEY}"] * 2
    keyweir.write("app/page.txt", "written on the host")
    box.sh("python3 -m http.server -b 127.0.0.1 -d app 8000 &")

    def page():
        with lab.host.socket() as sock:
            sock.connect(("127.0.0.1", 8080))
            sock.sendall(b"GET /page.txt HTTP/1.0\r\n\r\n")
            return read_to_end(sock)

    assert wait_for(lambda: box.exec("busybox netstat -ltn | grep 8000").stdout, timeout=120)
    assert page().endswith(b"written on the host")
    box.sh("cd app; git add .; git -c user.name=a -c user.email=a@example.com commit -qm page")
    assert box.exec("git -C app push origin HEAD:main").returncode
    box.sh("git -C app push origin HEAD:agent/page")
    assert (
        git("-C", app, "log", "--all", "--format=%s %D") == "page agent/page\nstart HEAD -> main\n"
    )
    box.stop()
    assert "Canary" not in box.log.text + box.output
    assert any(
        "git-remote-https" in record["argv"][0]
        for record in box.log.find("exec", reported_by="guest")
    )

    assert json.loads(keyweir("disk", "ls", "--json").stdout)[0]["state"] == "stopped"
    box = keyweir.detach(file=DAY)
    assert box.sh("python3 -m demo; git -C app log -1 --format=%s") == "installed\npage\n"
