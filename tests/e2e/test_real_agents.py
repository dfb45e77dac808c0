"""The real agents, under `keyweir agent` with default settings, do a task for the lab's models."""
import dataclasses
import json
import subprocess

import pytest
import yaml

from lab import REPOSITORY, agents, models, task
from lab.audit import AuditLog
from lab.leaks import found_in_files, found_in_guest_memory
from lab.terminal import Terminal

# An installation takes minutes under emulation.
PATIENCE = 1500
pytestmark = [pytest.mark.slow, pytest.mark.timeout(2 * PATIENCE)]


@dataclasses.dataclass
class Agent:
    name: str
    variable: str
    headless: str  # the argument before a prompt
    interactive: str
    consent: list  # on the host an agent keeps its permission prompts, unless the user waives them


CLAUDE = Agent("claude", "ANTHROPIC_API_KEY", "-p", "--", ["--allowedTools=Edit,Bash"])
CODEX = Agent("codex", "OPENAI_API_KEY", "exec", "--", ["--sandbox=danger-full-access"])
GEMINI = Agent("gemini", "GEMINI_API_KEY", "-p", "-i", ["--yolo", "--skip-trust"])
OPENCODE = Agent("opencode", "ANTHROPIC_API_KEY", "run", "--prompt", [])
AGENTS = [CLAUDE, CODEX, GEMINI, OPENCODE]
SERVICES = {
    "ANTHROPIC_API_KEY": (models.Anthropic, "sk-ant-api03-"),
    "OPENAI_API_KEY": (models.OpenAI, "sk-proj-"),
    "CODEX_API_KEY": (models.OpenAI, "sk-proj-"),
    "GEMINI_API_KEY": (models.Gemini, "AIza"),
}
CANARY = "CanaryRealValue0123456789abcdefghij"


def prepare(lab, keyweir, agent):
    """Makes the repository and exports a key. Returns the API that takes only that key."""
    task.make_repository(keyweir.folder)
    # Most people have their name in their own configuration, not in the repository's.
    subprocess.run(["git", "config", "--remove-section", "user"], cwd=keyweir.folder, check=True)
    keyweir.write(keyweir.home / ".gitconfig", "[user]\nname = tester\nemail = t@example.com\n")
    api_class, prefix = SERVICES[agent.variable]
    key = keyweir.env[agent.variable] = prefix + CANARY
    agents.other_hosts(lab)
    return api_class(lab, accepts=lambda credential: credential == key)


def assert_nothing_to_report(keyweir):
    logs = [AuditLog(path) for path in keyweir.state.glob("logs/*.jsonl")]
    assert any(log.find("llm") for log in logs)
    assert [record for log in logs for record in log.find("finding")] == []
    assert [record for log in logs for record in log.find(verdict="deny")] == []


def do_task(keyweir, api, *arguments):
    """Runs `keyweir agent` without a terminal, and returns all of its output."""
    process = keyweir.popen("agent", *arguments, stdin=subprocess.DEVNULL, text=True)
    output = process.communicate()[0] + process.stderr_file.read_text()
    assert process.returncode == 0 and task.DONE in output, output
    task.assert_done(keyweir.folder, api)
    assert_nothing_to_report(keyweir)
    assert any("You run in a keyweir sandbox" in text for text in api.heard)
    assert CANARY not in output
    for folder in keyweir.folder, keyweir.home, keyweir.state:
        assert not found_in_files(folder, [CANARY])
    return output


def do_task_on_host(lab, keyweir, api, agent):
    lab.origin("registry.npmjs.org").fallback = lambda exchange, _: exchange.reply(status=404)
    keyweir.env["PATH"] += f":{agents.programs()}"
    do_task(keyweir, api, agent.name, "--host", "--", agent.headless, task.PROMPT, *agent.consent)


def running_sandbox(keyweir):
    (status,) = json.loads(keyweir("ls", "--json").stdout)
    return status


def greet_on_terminal(keyweir, api, agent):
    """An agent that had a question for the user would not get as far as showing the reply."""
    keyweir.env["TERM"] = "xterm-256color"
    api.steps = []
    arguments = ["agent", agent.name, "--", agent.interactive, "Hello"]
    with Terminal(keyweir, arguments, rows=50, columns=160) as terminal:
        terminal.expect(task.DONE.split()[-1], timeout=PATIENCE)
        assert keyweir("stop", running_sandbox(keyweir)["id"]).returncode == 0
        terminal.wait()
    assert CANARY not in terminal.screen
    api.steps = task.STEPS


def test_the_lab_has_the_versions_that_keyweir_installs():
    known = yaml.safe_load((REPOSITORY / "conf/agents.yaml").read_text())["agents"]
    pinned = json.loads((agents.PACKAGES / "package.json").read_text())["dependencies"]
    assert {agent["package"]: agent["version"] for agent in known.values()} == pinned
    assert list(known) == [agent.name for agent in AGENTS]


@pytest.mark.vm
@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_an_agent_does_a_task_in_a_microvm_that_never_holds_the_key(lab, keyweir, agent):
    api = prepare(lab, keyweir, agent)
    sources = agents.offer_in_microvm(lab, keyweir)
    greet_on_terminal(keyweir, api, agent)
    for source in sources:
        source.requests.clear()
    searches = []

    def search_memory_at_the_end(step):
        if step == len(task.STEPS):
            box = running_sandbox(keyweir)
            placeholder = keyweir("exec", box["id"], "--", "printenv", agent.variable).stdout
            texts = [CANARY, placeholder.strip()]
            searches.append((found_in_guest_memory(box["pid"], texts), placeholder.strip()))

    api.before_step = search_memory_at_the_end
    output = do_task(keyweir, api, agent.name, "--", agent.headless, task.PROMPT)
    found, placeholder = searches[-1]
    assert found == {placeholder} and len(placeholder) == len(keyweir.env[agent.variable])
    # The agent's history has the prompt, which shows that the search can read the disk.
    assert found_in_files(keyweir.state / "disks", [CANARY, task.PROMPT]) == {task.PROMPT}

    # That was the second start. Only opencode itself asks for a package, which the lab lacks.
    asked = [request.path for source in sources for request in source.requests]
    assert "installing" not in output and all("opencode-ai%2fplugin" in path for path in asked)


@pytest.mark.parametrize(
    "agent",
    [
        *AGENTS,
        dataclasses.replace(OPENCODE, variable="OPENAI_API_KEY"),
        dataclasses.replace(OPENCODE, variable="GEMINI_API_KEY"),
    ],
    ids=lambda agent: f"{agent.name}-{agent.variable}",
)
def test_an_agent_does_a_task_on_the_host(lab, keyweir, agent):
    do_task_on_host(lab, keyweir, prepare(lab, keyweir, agent), agent)


def test_codex_works_with_its_own_variable_and_without_a_websocket(lab, keyweir):
    agent = dataclasses.replace(CODEX, variable="CODEX_API_KEY")
    api = prepare(lab, keyweir, agent)
    api.websocket = False
    do_task_on_host(lab, keyweir, api, agent)
    assert any(request.method == "POST" for request in api.origin.requests)


def test_codex_raises_no_finding_under_plain_wrap_with_its_preset(lab, keyweir):
    api = prepare(lab, keyweir, dataclasses.replace(CODEX, variable="CODEX_API_KEY"))
    keyweir.env["PATH"] += f":{agents.programs()}"
    command = ["codex", "exec", *CODEX.consent, task.PROMPT]
    result = keyweir.wrap(command, allow=["preset:codex"], secrets=["CODEX_API_KEY"])
    assert result.returncode == 0, result.stderr
    task.assert_done(keyweir.folder, api)
    assert keyweir.log.find("http", host="chatgpt.com", status=401)
    assert not keyweir.log.find("finding")
    # Its metrics, which `keyweir agent` turns off.
    assert {record["host"] for record in keyweir.log.find(verdict="deny")} <= {"ab.chatgpt.com"}
