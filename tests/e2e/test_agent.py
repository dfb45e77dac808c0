"""`keyweir agent` and `agent:`: which sandbox, which keys, and what is refused."""
import re

import pytest

from lab import sandboxfile
from lab.stand_in_agent import KEY, Project
from lab.terminal import Terminal


@pytest.fixture
def project(keyweir):
    return Project(keyweir)


def test_with_no_file_the_agent_calls_its_model_with_a_placeholder(lab, keyweir, project):
    api, other = lab.origin("api.anthropic.com"), lab.origin("api.openai.com")
    keyweir.env["OPENAI_API_KEY"] = "sk-proj-CanaryOfAnotherService0123456789"
    output = project.sh(
        f'curl -so /dev/null {api.url} -H "x-api-key: $ANTHROPIC_API_KEY"; curl -s {other.url}; env'
    )
    assert api.requests[0].headers["X-Api-Key"] == KEY and not other.connections
    assert "ANTHROPIC_API_KEY=sk-ant-api03-" in output and "Canary" not in output


def test_an_agent_of_many_providers_reaches_those_whose_keys_are_exported(lab, keyweir, project):
    api, other = lab.origin("api.anthropic.com"), lab.origin("api.groq.com")
    project.sh(f"curl -s {api.url}; curl -s {other.url}; true", name="opencode")
    assert len(api.requests) == 1 and not other.connections


@pytest.mark.parametrize("how", ["agent", "wrap"])
def test_a_projects_placeholders_last_and_differ_from_anothers(keyweir, project, how):
    def placeholder(folder):
        line = "echo $ANTHROPIC_API_KEY"
        options = ["--allow", "api.anthropic.com", "--secret", "ANTHROPIC_API_KEY"]
        if how == "agent":
            return project.sh(line, cwd=folder).strip()
        return keyweir("wrap", *options, "--", "sh", "-c", line, cwd=folder).stdout.strip()

    first = placeholder(project.folder)
    keyweir.env["ANTHROPIC_API_KEY"] = KEY.replace("Canary", "Second")
    assert placeholder(keyweir.write("src/a", "").parent) == first
    assert len(first) == len(KEY) and first.startswith("sk-ant-api03-")
    assert placeholder(keyweir.scratch) not in (first, "")
    (keyweir.state / "keys/placeholders.key").unlink()
    assert placeholder(project.folder) not in (first, "")


def test_with_no_key_and_no_login_it_says_how_to_get_either(keyweir, project):
    del keyweir.env["ANTHROPIC_API_KEY"]
    result = keyweir("agent", "claude", "--", "-p", "hello")
    assert result.returncode == 2 and not (keyweir.state / "images").exists()
    assert re.search(r"Export ANTHROPIC_API_KEY.*https://.*log in.*/login", result.stderr)
    assert keyweir("agent", "claude", "--host", "--", "--version", "echo ran").stdout == "ran\n"
    with Terminal(keyweir, project.arguments("echo started", "--host")) as terminal:
        terminal.expect(r"(?s)no key and no login.*started")
        assert terminal.wait() == 0


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "name an agent.*claude codex gemini opencode"),
        (["cluade"], "no agent 'cluade'.*did you mean 'claude'"),
        (["claude@1;id"], "write an agent's version as in claude@"),
        (["claude", "fix it"], "put -- before the agent's own arguments"),
        (["claude", "--resume"], "unknown option --resume; put -- before the agent's own"),
        (["claude", "-p", "Fix test 2"], "for the agent's own -p, put -- before it"),
        (["claude", "--host", "--private"], "--private is for a microVM"),
        (["claude", "--tenant", "local"], "a tenant cannot have it"),
        (["logout", "cluade"], "no agent 'cluade'"),
    ],
)
def test_wrong_usage_names_the_fix(keyweir, project, arguments, message):
    result = keyweir("agent", *arguments)
    assert result.returncode == 2 and re.search(message, result.stderr), result.stderr


def test_an_agent_that_the_host_lacks_is_named_with_its_package(keyweir, project):
    keyweir.env["PATH"] = "/nonexistent"
    result = keyweir("agent", "gemini", "--host")
    assert result.returncode == 2 and "npm install --global @google/gemini-cli" in result.stderr


def test_the_home_folder_is_no_project_even_as_a_repository(keyweir, project):
    project.git("init", "-q", keyweir.home)
    result = keyweir("agent", "claude", cwd=keyweir.home)
    assert result.returncode == 2 and "holds your home folder" in result.stderr
    notes = keyweir.write(keyweir.home / "notes/Sandboxfile", sandboxfile(agent="claude")).parent
    assert f"may change {notes} as /workspace\n" in keyweir("check", cwd=notes).stdout


@pytest.mark.parametrize(
    "volume, expected",
    [("..:/all:ro", "may change {} as /workspace"), (".:/app:ro", "may read {} as /app")],
)
def test_only_its_own_volume_makes_the_project_read_only(keyweir, project, volume, expected):
    keyweir.write("Sandboxfile", sandboxfile(agent="claude", volumes=[volume]))
    volumes = re.findall(f"  (may .* {project.folder} as .*)", keyweir("check").stdout)
    assert volumes == [expected.format(project.folder)]


def test_a_file_with_an_agent_needs_approval_and_then_adds_its_rules(lab, keyweir, project):
    docs = lab.origin()
    keyweir.write("Sandboxfile", sandboxfile(agent="claude", allow=[docs.name]))
    refused = project.on_host(f"curl -s {docs.url}", name=None)
    assert refused.returncode == 2 and "the agent claude" in refused.stderr
    assert not docs.connections and "the agent claude" in keyweir("trust").stdout
    for name in None, "claude", "test":
        project.sh(f"curl -s {docs.url}", name=name, cwd=keyweir.write("src/a", "").parent)
    assert len(docs.requests) == 3
    project.sh("true", name="opencode")
    keyweir.write("Sandboxfile", sandboxfile(agent="opencode"))
    other = project.on_host("true", name=None)
    assert other.returncode == 2 and "the agent opencode" in other.stderr


def test_trust_lets_an_agent_use_a_file_that_names_none(keyweir, project):
    keyweir.write("Sandboxfile", sandboxfile(env={"IN": "file"}))
    assert project.on_host("true").returncode == 2 and "keyweir trust" in keyweir.last_error
    assert keyweir("trust").returncode == 0
    assert project.sh("echo $IN") == "file\n"
    keyweir.write("Sandboxfile", sandboxfile(agent="claude"))
    assert keyweir("wrap").returncode == 2 and "the agent claude" in keyweir.last_error


def test_an_agent_keeps_its_home_when_its_project_gets_a_file(keyweir, project):
    def home(text, *options):
        file = keyweir.write(keyweir.scratch / "Sandboxfile", f"sandboxes: {text}")
        return project.sh("ls $CLAUDE_CONFIG_DIR | sed -n /history/p", "-f", file, *options)

    project.sh("touch $CLAUDE_CONFIG_DIR/history")
    assert home("{web: {}}") == home("{web: {}, coder: {agent: claude}}") == "history\n"
    assert home("{web: {}, coder: {agent: claude}}", "--sandbox", "web") == ""
    assert home("{a: {agent: claude}, b: {agent: claude}}", "--sandbox", "a") == ""


def test_check_and_explain_need_no_file_for_an_agent(keyweir, project):
    keyweir.write(".env", "DB_PASSWORD=hunter2hunter2\n")
    described = keyweir("check", "--agent", "codex").stdout
    assert "runs Codex" in described and "api.openai.com" in described and ".env" in described
    assert keyweir("explain", "--agent", "codex", "api.openai.com").returncode == 0
    assert keyweir("explain", "--agent", "codex", "api.anthropic.com").returncode == 1


def test_a_session_on_a_terminal_ends_with_how_to_resume_it(keyweir, project):
    with Terminal(keyweir, project.arguments("true", "--host")) as terminal:
        assert terminal.wait() == 0 and "with: -- --continue" in terminal.screen
    assert "resume" not in project.on_host("true").stderr


def test_a_files_only_sandbox_keeps_what_it_hides_and_blocks(lab, keyweir, project):
    keyweir.write("notes.txt", "private")
    file = keyweir.write("Sandboxfile", sandboxfile(hide=["notes.txt"], block=["deb.debian.org"]))
    mirror = lab.origin("deb.debian.org")
    line = f"cat notes.txt; curl -so /dev/null {mirror.url}; true"
    refused = project.on_host(line)
    assert refused.returncode == 2 and "-f" in refused.stderr and "--no-file" in refused.stderr
    assert project.sh(line, "-f", file) == "" and not mirror.connections
    assert project.sh(line, "--no-file") == "private" and len(mirror.requests) == 1


def test_of_several_sandboxes_the_agents_is_chosen_or_one_must_be_named(keyweir, project):
    text = "sandboxes: {web: {env: {IN: web}}, coder: {agent: claude, env: {IN: coder}}}"
    file = keyweir.write("Sandboxfile", text)
    assert project.sh("echo $IN", "-f", file) == "coder\n"
    assert project.sh("echo $IN", "-f", file, "--sandbox", "web") == "web\n"
    result = project.on_host("true", "-f", file, name="opencode")
    assert result.returncode == 2 and "--sandbox with one of: web coder" in result.stderr


def test_a_sandbox_cannot_add_an_agent_or_drop_private_unseen(keyweir, project):
    file = keyweir.write("Sandboxfile", sandboxfile(agent="codex", volumes=[".:/app:private"]))
    keyweir.write("next", sandboxfile(agent="claude"))
    assert keyweir("wrap", "-f", file, "--", "cp", "next", "Sandboxfile").returncode == 0
    result = project.on_host("true", "-f", file)
    assert result.returncode == 2 and "run the agent claude" in result.stderr
    assert f"read and change {project.folder}" in result.stderr


def test_a_ceiling_drops_what_is_optional_and_refuses_the_rest(keyweir, project):
    keyweir.write("package.json", "{}")
    keyweir.write("go.mod", "")
    keyweir.config["ceiling"] = {"allow": ["preset:claude-code", "preset:go"]}
    assert project.rules() == ["preset:claude-code", "preset:go"]
    keyweir.config["ceiling"] = {"allow": ["preset:go"]}
    result = project.on_host("true")
    assert result.returncode == 2 and "'preset:claude-code' allows more than" in result.stderr


def test_a_reload_keeps_the_agents_key_and_reads_no_lock_file(lab, keyweir, project):
    api, modules = lab.origin("api.anthropic.com"), lab.origin("proxy.golang.org")
    line = f"""touch go.mod; echo ready; read _
        curl -s {modules.url}; curl -s {api.url} -H "x-api-key: $ANTHROPIC_API_KEY" """
    file = keyweir.write(keyweir.scratch / "Sandboxfile", sandboxfile(agent="claude"))
    process = keyweir.popen(*project.arguments(line, "--host", "--id", "one", "-f", file))
    assert process.stdout.readline() == b"ready\n"
    assert keyweir("reload", "one").returncode == 0, keyweir.last_error
    process.communicate(b"\n")
    assert api.requests[0].headers["X-Api-Key"] == KEY and not modules.connections


def test_in_a_submodule_it_says_that_git_will_not_work(keyweir, project):
    folder = keyweir.write("lib/Sandboxfile", sandboxfile(agent="claude")).parent
    (project.folder / ".git/modules").mkdir()
    project.git("init", "-q", "--separate-git-dir", project.folder / ".git/modules/lib", folder)
    assert "git will not work in /workspace" in keyweir("check", cwd=folder).stdout
