"""The real agents log in by their own flows, with a scripted browser, and then do a task."""
import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import urllib.parse

import pytest

from lab import agents, models, task, wait_for
from lab.audit import AuditLog
from lab.leaks import found_in_files, found_in_guest_memory
from lab.oauth import USER, ChatGPTService, ClaudeService, GoogleService
from lab.terminal import Terminal

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

AUTHORIZE_URL = r"(https://[^\s\x1b\x07]*(?:authorize|/auth)\?[^\s\x1b\x07]+)[\s\x1b\x07]"
PATIENCE = 900  # for an installation under emulation


def visit(lab, url):
    """Follows redirects on the host's loopback, as a browser does. False if nothing listens."""
    while url:
        parts = urllib.parse.urlsplit(url)
        assert parts.hostname in ("localhost", "127.0.0.1")
        with contextlib.closing(http.client.HTTPConnection(parts.netloc)) as browser:
            browser.sock = lab.host.socket(socket.AF_INET, socket.SOCK_STREAM)
            if browser.sock.connect_ex(("127.0.0.1", parts.port)):
                return False
            browser.request("GET", f"{parts.path}?{parts.query}")
            response = browser.getresponse()
            assert response.status < 400, response.read()
            url = response.headers["Location"]
    return True


def return_by_callback(lab, terminal, address, query):
    wait_for(lambda: visit(lab, f"{address}?{urllib.parse.urlencode(query)}"), timeout=PATIENCE)


class Claude:
    name = "claude"
    logging_in, working = ["auth", "login"], ["-p", task.PROMPT, "--allowedTools=Edit,Bash"]

    def __init__(self, lab):
        self.service = ClaudeService(lab)
        self.api = models.Anthropic(lab, self.service.accepts)
        self.service.serve_profile(self.api)

    @staticmethod
    def come_back(lab, terminal, address, query):
        terminal.expect("Paste code", PATIENCE)
        terminal.type(f"{query['code']}#{query['state']}\r")


class Codex:
    name = "codex"
    logging_in, working = ["login"], ["exec", task.PROMPT, "--sandbox=danger-full-access"]
    come_back = staticmethod(return_by_callback)

    def __init__(self, lab):
        self.service = ChatGPTService(lab)
        self.api = models.ChatGPT(lab, self.service.accepts)
        self.service.serve_profile(self.api)
        self.api.websocket = False  # an open one would outlast its token


class Opencode(Codex):
    name = "opencode"
    logging_in = ["auth", "login", "--provider=openai", "--method=ChatGPT Pro/Plus (browser)"]
    working = ["run", task.PROMPT]


class Gemini:
    name = "gemini"
    logging_in, working = [], ["-p", task.PROMPT, "--yolo", "--skip-trust"]

    def __init__(self, lab):
        self.service = GoogleService(lab)
        self.api = models.CodeAssist(lab, self.service.accepts)
        self.service.serve_profile(self.api)

    @staticmethod
    def come_back(lab, terminal, address, query):
        terminal.expect("authorization code:", PATIENCE)
        terminal.type(query["code"] + "\r")


def use_host(keyweir):
    keyweir.env["PATH"] += f"{os.pathsep}{agents.programs()}"
    return ["--host"]


def confirm(terminal):
    """Returns keyweir's exit status."""
    terminal.type(terminal.expect(rf"login of {USER}.* type (\w+) ", PATIENCE)[1] + "\n")
    terminal.expect("the login is stored")
    return terminal.wait()


def log_in(lab, keyweir, agent, options):
    arguments = ["agent", agent.name, *options, "--", *agent.logging_in]
    with Terminal(keyweir, arguments, columns=2000) as terminal:
        url = terminal.expect(AUTHORIZE_URL, PATIENCE)[1]
        agent.come_back(lab, terminal, *agent.service.approve(url))
        if not agent.logging_in:  # it goes on to its prompt
            wait_for(lambda: agent.api.credentials, timeout=PATIENCE)
            keyweir("stop", json.loads(keyweir("ls", "--json").stdout)[0]["id"])
        assert confirm(terminal) == 0 or not agent.logging_in, terminal.screen
        return terminal.screen


def records(keyweir, *event, **fields):
    logs = [AuditLog(path) for path in keyweir.state.glob("logs/*.jsonl")]
    return [record for log in logs for record in log.find(*event, **fields)]


def work(keyweir, agent, options, before_step):
    """Has the agent do the task, and returns its output."""
    if options:  # as in another repository, where it has only the file that keyweir writes
        shutil.rmtree(keyweir.state / "homes")
    task.make_repository(keyweir.folder)
    arguments = ["agent", agent.name, *options, "--", *agent.working]
    agent.api.before_step = lambda step: before_step(step, process.pid)
    process = keyweir.popen(*arguments, stdin=subprocess.DEVNULL, text=True)
    output = process.communicate()[0] + keyweir.last_error
    assert process.returncode == 0 and task.DONE in output, output
    task.assert_done(keyweir.folder, agent.api)
    assert records(keyweir, "finding") == []
    assert records(keyweir, verdict="deny") == []
    assert len(records(keyweir, "llm", output_tokens=40)) > len(agent.api.steps)
    return output


@pytest.mark.parametrize("where", ["host", pytest.param("microvm", marks=pytest.mark.vm)])
@pytest.mark.parametrize("kind", [Claude, Codex], ids=lambda kind: kind.name)
def test_agent_logs_in_and_refreshes_in_mid_run(lab, keyweir, kind, where):
    agents.other_hosts(lab)
    agent = kind(lab)
    service = agent.service
    options = use_host(keyweir) if where == "host" else []
    if where == "microvm":
        agents.offer_in_microvm(lab, keyweir)
    output = log_in(lab, keyweir, agent, options)
    stored = json.loads((keyweir.state / "logins" / agent.name / "login.json").read_text())
    placeholder = stored["refresh_token"]["placeholder"]
    in_memory = []

    def before_step(step, pid):
        if step == 1:
            assert service.refreshes == 0
            service.expire_access_tokens()
        if step == len(agent.api.steps) and where == "microvm":
            in_memory.append(found_in_guest_memory(pid, [*service.issued, placeholder]))

    output += work(keyweir, agent, options, before_step)
    assert service.refreshes == 1 and len(set(agent.api.credentials)) == 2
    assert in_memory == [{placeholder}] * (where == "microvm")
    own_files = keyweir.state / ("disks" if where == "microvm" else "homes")
    assert found_in_files(own_files, [*service.issued, placeholder]) == {placeholder}
    for folder in keyweir.folder, keyweir.home, keyweir.state / "logs":
        assert not found_in_files(folder, service.issued)
    assert not any(real in output for real in service.issued)


def test_codex_logs_in_with_a_device_code(lab, keyweir):
    agents.other_hosts(lab)
    agent = Codex(lab)
    options = use_host(keyweir)
    arguments = ["agent", "codex", *options, "--", "login", "--device-auth"]
    with Terminal(keyweir, arguments) as terminal:
        assert confirm(terminal) == 0
    work(keyweir, agent, options, lambda *_: None)


@pytest.mark.parametrize("kind", [Gemini, Opencode], ids=lambda kind: kind.name)
def test_other_agents_log_in_and_refresh_an_expired_token(lab, keyweir, kind):
    agents.other_hosts(lab)
    agent = kind(lab)
    lab.origin("registry.npmjs.org").fallback = lambda exchange, _: exchange.reply(status=404)
    options = use_host(keyweir)
    agent.service.lifetime = 1
    output = log_in(lab, keyweir, agent, options)
    agent.service.lifetime = 3600
    agent.service.expire_access_tokens()
    refreshes = agent.service.refreshes
    output += work(keyweir, agent, options, lambda *_: None)
    assert agent.service.refreshes > refreshes
    assert not found_in_files(keyweir.state / "homes", agent.service.issued)
    assert not any(real in output for real in agent.service.issued)
