"""A user's first day from end to end: real packages, default settings, and a laptop with a VPN."""
import hashlib
import io
import json
import subprocess
import tarfile

import pytest

from lab import debian, wait_for
from lab.hosts import VPN, Etc, inherit_sysctls, set_sysctls

pytestmark = [pytest.mark.vm, pytest.mark.slow, pytest.mark.timeout(3600)]
KEY = "sk-proj-CanaryRealValue0123456789abcdefghijKLMNOP"
INSTALL = "DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends"
PROGRAM = """
    .globl _start
_start:
    mov $1, %eax; mov $1, %edi; mov $greeting, %esi; mov $7, %edx; syscall
    mov $60, %eax; xor %edi, %edi; syscall
    .data
    .fill 524288, 1, 42
greeting:
    .ascii "linked\\n"
"""


def npm_registry(lab):
    """It has one package, whose command `greet` prints a line."""
    registry, archive = lab.origin("registry.npmjs.org"), io.BytesIO()
    manifest = {"name": "greet", "version": "1.0.0", "bin": {"greet": "greet.js"}}
    files = {
        "package.json": json.dumps(manifest).encode(),
        "greet.js": b'#!/usr/bin/env node\nconsole.log("greetings")\n',
    }
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    path, package = "/greet/-/greet-1.0.0.tgz", archive.getvalue()
    manifest["dist"] = {"tarball": registry.url + path, "shasum": hashlib.sha1(package).hexdigest()}
    index = {"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    registry.routes["/greet"] = lambda exchange, _: exchange.reply(index)
    registry.routes[path] = lambda exchange, _: exchange.reply(package)
    return registry


@pytest.mark.as_ordinary_user
def test_a_first_day(lab, keyweir):
    mirror, registry, api = debian.mirror(lab), npm_registry(lab), lab.origin("api.openai.com")
    answer = {"model": "gpt-4.1", "usage": {"prompt_tokens": 9, "completion_tokens": 4}}
    api.routes["/v1/chat/completions"] = lambda exchange, _: exchange.reply(answer)
    keyweir.env["OPENAI_API_KEY"] = KEY
    project = keyweir.own(keyweir.write("project/program.s", PROGRAM).parent)
    etc = Etc(lab, keyweir)
    set_sysctls(lab.host, VPN)
    box = keyweir.detach(
        image=str(keyweir.reachable(debian.plain_root())),
        allow=["preset:debian", "preset:npm", api.name],
        secrets=["OPENAI_API_KEY"],
        volumes=["./project:/project"],
    )
    inherit_sysctls(box.supervisor.pid, VPN)

    box.sh("! dpkg -s ca-certificates && apt-get -qq update")
    box.sh(f"{INSTALL} ca-certificates curl git npm sudo binutils")
    assert any("/ca-certificates_" in request.path for request in mirror.requests)
    assert box.sh("git --version").startswith("git version")

    resolver = etc.switch_resolver()
    box.sh("useradd -m dev && echo 'dev ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/dev")
    box.sh("su - dev -c 'sudo npm install -g greet'")
    assert box.sh("greet") == "greetings\n"
    assert (registry.name, "A") in resolver.queries

    box.sh("cd /project && as -o program.o program.s && ld.gold -o program program.o")

    call = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "Hello"}]}
    reply = box.sh(
        f"curl -sS {api.url}/v1/chat/completions -H 'Content-Type: application/json' "
        f"-H \"Authorization: Bearer $OPENAI_API_KEY\" -d '{json.dumps(call)}'"
    )
    assert json.loads(reply) == answer
    assert [request.headers["Authorization"] for request in api.requests] == [f"Bearer {KEY}"]
    assert KEY not in box.sh("env; cat /etc/environment /etc/profile.d/*")

    box.stop()
    wait_for(lambda: not box.is_running())
    assert subprocess.check_output([project / "program"]) == b"linked\n"
    assert b"*" * 524288 in (project / "program").read_bytes()
    assert KEY not in box.log.path.read_text()
    assert keyweir("audit", "verify", box.log.path).returncode == 0
    assert box.log.find(verdict="deny") + box.log.find("finding") == []
