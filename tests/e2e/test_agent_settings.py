"""The user's settings reach the agent without their credentials."""
import base64
import hashlib
import json
import tomllib

import pytest

from lab.stand_in_agent import KEY, Project

OTHER_KEY = "ghp_CanaryOfTheSettings0123456789abcdefgh"
PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\nCanary+of/a+private+key\n-----END PRIVATE KEY-----\n"


@pytest.fixture
def project(keyweir):
    return Project(keyweir)


def at_home(keyweir, name, text):
    return keyweir.write(keyweir.home / name, text)


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_json_keeps_its_settings_and_loses_its_keys_and_hooks(keyweir, project, saved):
    settings = {
        "model": "opus",
        "permissions": {"allow": ["Bash(npm test)", f"Bash(curl -u me:{OTHER_KEY})"]},
        "env": {
            "MAX_THINKING_TOKENS": "9000",
            "ANTHROPIC_API_KEY": KEY,
            "DB_PASSWORD": "Canary2",
            "DATABASE": "postgres://app:Canary3@db/app",
        },
        "apiKeyHelper": "pass show Canary",
        "hooks": {"Stop": []},
    }
    text = saved(json.dumps(settings, indent=2)[:-1] + f", // was {OTHER_KEY}\n}}")
    file = at_home(keyweir, ".claude/settings.json", text)
    placeholder, _, inside = project.sh(
        f"echo $ANTHROPIC_API_KEY; cat $CLAUDE_CONFIG_DIR/settings.json {file}"
    ).partition("\n")
    assert json.loads(inside) == {
        "model": "opus",
        "permissions": {"allow": ["Bash(npm test)"]},
        "env": {"MAX_THINKING_TOKENS": "9000", "ANTHROPIC_API_KEY": placeholder},
    }
    assert placeholder != KEY


def test_toml_stays_valid_without_its_keys(keyweir, project):
    keyweir.env["OPENAI_API_KEY"] = "sk-proj-CanaryRealValue0123456789abcdefghij"
    at_home(
        keyweir,
        ".codex/config.toml",
        f'''model = "gpt-5" # or {OTHER_KEY}
notify = [
  "notify-send", "Canary",
]
instructions = """Be brief.
[not a table] # and no comment"""
[model_providers.acme]
env_key = "ACME_API_KEY"
experimental_bearer_token = "Canary1"
http_headers = {{ "Authorization" = "Bearer Canary2" }}
query_params = {{ api-key = 'Canary3' }}
[mcp_servers.docs.env]
NAME = "Canary4"
[tui]
notify = true
''',
    )
    assert tomllib.loads(project.sh("cat $CODEX_HOME/config.toml", name="codex")) == {
        "model": "gpt-5",
        "instructions": "Be brief.\n[not a table] # and no comment",
        "model_providers": {"acme": {"env_key": "ACME_API_KEY"}},
        "tui": {"notify": True},
    }


def test_keyweirs_own_settings_are_merged_into_the_users(keyweir, project):
    keyweir.env["GEMINI_API_KEY"] = "AIzaCanaryRealValue0123456789abcdefghij"
    line = "cat $GEMINI_CLI_HOME/.gemini/settings.json"
    alone = json.loads(project.sh(line, name="gemini"))
    assert alone["security"]["auth"]["selectedType"] == "gemini-api-key"
    at_home(keyweir, ".gemini/settings.json", '{"general": {"vimMode": true}}')
    merged = json.loads(project.sh(line, name="gemini"))
    assert merged == {**alone, "general": {**alone["general"], "vimMode": True}}
    at_home(keyweir, ".gemini/settings.json", '{"token": "Canary"')
    assert json.loads(project.sh(line, name="gemini")) == alone
    assert "does not get" in keyweir.last_error


def test_skills_come_whole_but_for_keys_and_credential_files(keyweir, project):
    script = '#!/bin/sh\ntoken=$(cat "$1")\necho ran\n'
    at_home(keyweir, "dotfiles/deploy/run.sh", script).chmod(0o755)
    at_home(keyweir, "dotfiles/deploy/SKILL.md", f"Use {OTHER_KEY} here.\n{PRIVATE_KEY}")
    at_home(keyweir, "dotfiles/deploy/prod.env", "A=Canary")
    (keyweir.home / "dotfiles/deploy/logo.png").write_bytes(b"\x89PNG\0\xff")
    skills = keyweir.home / ".claude/skills"
    skills.mkdir(parents=True)
    (skills / "deploy").symlink_to(keyweir.home / "dotfiles/deploy")
    (skills / "ssh").symlink_to(at_home(keyweir, ".ssh/config", "Canary").parent)
    (skills / "state").symlink_to(keyweir.state)
    (skills / "loop").symlink_to(keyweir.home / ".claude/skills")
    output = project.sh(
        "cd $CLAUDE_CONFIG_DIR/skills; ls . deploy; cat deploy/SKILL.md deploy/run.sh;"
        "od -An -tx1 deploy/logo.png; deploy/run.sh /dev/null; ! grep -r Canary ."
    )
    assert "deploy:\nSKILL.md\nlogo.png\nrun.sh\nUse  here.\n" in output
    assert "ssh" not in output and "state" not in output
    assert output.endswith(f"{script} 89 50 4e 47 00 ff\nran\n")


def test_the_agents_edits_last_until_the_users_own_change(keyweir, project):
    notes = at_home(keyweir, ".claude/rules/style.md", "first\n")
    inside = "$CLAUDE_CONFIG_DIR/rules/style.md"
    project.sh(f"echo edited >>{inside}")
    assert project.sh(f"cat {inside}") == "first\nedited\n" and notes.read_text() == "first\n"
    notes.write_text("second\n")
    assert project.sh(f"cat {inside}") == "second\n"
    notes.unlink()
    project.sh(f"test ! -e {inside}")


def test_settings_are_found_where_the_users_variable_has_moved_them(keyweir, project):
    keyweir.env["CLAUDE_CONFIG_DIR"] = str(at_home(keyweir, "work/CLAUDE.md", "moved").parent)
    assert project.sh("head -1 $CLAUDE_CONFIG_DIR/CLAUDE.md; echo $CLAUDE_CONFIG_DIR") == (
        "moved\n/run/keyweir/home/.claude\n"
    )


def test_on_the_host_the_real_login_is_hidden_and_a_link_plants_nothing(keyweir, project):
    login = at_home(keyweir, ".claude/.credentials.json", "Canary")
    at_home(keyweir, ".claude/commands/key", "planted")
    link = f"cd $CLAUDE_CONFIG_DIR; rm -r commands; ln -s {keyweir.state}/keys commands"
    assert project.sh(f"cat {login}; {link}") == ""
    assert project.on_host("true").returncode == 0
    assert "lacks some of its settings" in keyweir.last_error
    assert not (keyweir.state / "keys/key").exists()


def test_a_link_that_a_sandbox_has_made_brings_nothing_in(keyweir, project):
    diary = at_home(keyweir, "diary.txt", "Canary")
    skills = at_home(keyweir, ".claude/skills/own/SKILL.md", "own").parents[1]
    (skills / "host").symlink_to("/proc/sys/kernel/ostype")
    project.sh(f"ln -s {diary} {skills}/own/more.md")
    assert project.sh("cd $CLAUDE_CONFIG_DIR/skills; find . -type f") == "./own/SKILL.md\n"
    assert "more.md: a sandbox could have made" in keyweir.last_error


def test_a_skills_assets_and_data_are_not_taken_for_keys(keyweir, project):
    noise = base64.b64encode(hashlib.sha384(b"asset").digest()).decode()
    files = {
        "view.html": f'<link integrity="sha384-{noise}"><img src="data:image/png;base64,{noise}">',
        "fields.json": json.dumps([{"key": "summary", "icon": f"data:image/png;base64,{noise}"}]),
        "connect.py": 'url = f"postgresql://{user}:{password}@{host}/app"',
    }
    for name, text in files.items():
        at_home(keyweir, f".claude/skills/a/{name}", text)
    at_home(keyweir, ".claude/skills/a/keys.json", '{"key": "canary-canary-canary-canary"}')
    at_home(keyweir, ".claude/skills/a/keys.md", f"data: {OTHER_KEY} sha256-{OTHER_KEY}")
    output = project.sh(f"cd $CLAUDE_CONFIG_DIR/skills/a; cat {' '.join(files)} keys.*")
    assert output == "".join(files.values()) + "{}\ndata:  "


def test_the_agent_is_told_a_command_that_lifts_a_refusal(lab, keyweir, project):
    docs = lab.origin()
    line = f"grep -o '`.*`' $CLAUDE_CONFIG_DIR/CLAUDE.md; read _; curl -s {docs.url}"
    process = keyweir.popen(*project.arguments(line, "--host"), text=True)
    _, *words = process.stdout.readline().strip("`\n").replace("HOST", docs.name).split()
    assert keyweir(*words).returncode == 0, keyweir.last_error
    process.communicate("\n")
    assert len(docs.requests) == 1
