"""The microVM of `keyweir agent`, with a stand-in for the agent. See also test_real_agents.py."""
import json
import pathlib
import shutil
import subprocess

import pytest

from lab import guest_root, sandboxfile
from lab.stand_in_agent import NPM, Project, image

pytestmark = pytest.mark.vm


@pytest.fixture
def project(keyweir):
    return Project(keyweir)


@pytest.fixture
def agent(keyweir, project):
    source = image(keyweir.scratch / "image")

    def run(line, *options, **popen_options):
        result = keyweir(*project.arguments(line, "--image", source, *options), **popen_options)
        assert result.returncode == 0, result.stderr
        return result

    run.image = source
    return run


def disks(keyweir):
    return [disk["name"] for disk in json.loads(keyweir("disk", "ls", "--json").stdout)]


def test_it_is_installed_once_and_works_as_a_user_in_the_repository(keyweir, project, agent):
    keyweir.write(keyweir.home / ".claude/CLAUDE.md", "Be brief.\n")
    entry = next(pathlib.Path("/lib/terminfo/x").iterdir())
    shutil.copy(entry, keyweir.write(keyweir.home / ".terminfo/x/xterm-new", ""))
    keyweir.env.update(LANG="de_DE.UTF-8", TERM="xterm-new", COLORTERM="truecolor", EDITOR="vi")
    first = agent(
        """echo $1; id -un; pwd; echo $LANG $TERM $COLORTERM $EDITOR
        head -1 ~/.claude/CLAUDE.md; cat /var/npm-calls; ls ~/.terminfo/x /etc/sudoers.d/agent
        grep MemTotal /proc/meminfo; echo $ANTHROPIC_API_KEY >~/key; touch made""",
        cwd=keyweir.write("src/main.c", "").parent,
    )
    lines = first.stdout.splitlines()
    assert lines[:5] == [
        "--dangerously-skip-permissions",
        "agent",
        "/workspace/src",
        "de_DE.UTF-8 xterm-new truecolor",
        "Be brief.",
    ]
    assert "@anthropic-ai/claude-code@" in lines[5] and "xterm-new" in lines
    assert int(lines[-1].split()[1]) > 3 << 20 and (project.folder / "src/made").exists()
    assert "installing Claude Code" in first.stderr

    second = agent('test "$(cat ~/key)" = $ANTHROPIC_API_KEY && touch private', "--private")
    assert "step" not in second.stderr and not (project.folder / "private").exists()
    assert "private" in keyweir("diff", keyweir.log.find("start")[0]["run"]).stdout
    assert len(disks(keyweir)) == 1


@pytest.mark.slow
def test_projects_share_the_installation_and_agents_at_once_get_a_disk_each(
    keyweir, project, agent
):
    busy = keyweir.popen(*project.arguments("touch ~/a; echo up; read _", "--image", agent.image))
    assert busy.stdout.readline() == b"up\n"
    assert "another agent has this project's disk" in agent("test ! -e ~/a").stderr
    other = keyweir.write(keyweir.scratch / "other/notes", "").parent
    assert "step" not in agent("test -e notes -a ! -e ~/a", cwd=other).stderr
    busy.communicate(b"\n")
    assert len(disks(keyweir)) == 3


@pytest.mark.slow
def test_a_new_version_and_a_new_step_reach_a_disk_that_keeps_its_files(keyweir, project, agent):
    agent("touch ~/history")
    file = sandboxfile(agent="claude@9.9.9", setup=["id -un >/var/by"], volumes=[".:/app"])
    keyweir.write("Sandboxfile", file)
    assert keyweir("trust").returncode == 0
    output = agent("pwd; ls ~/history; cat /var/by /var/npm-calls").stdout.splitlines()
    assert output[:3] == ["/app", "/home/agent/history", "root"]
    assert len(output) == 5 and output[4].endswith("claude-code@9.9.9")

    (earlier,) = disks(keyweir)
    other = keyweir(*project.arguments("ls ~", "--image", image(keyweir.scratch / "other")))
    assert other.stdout == "" and f"earlier files stay on '{earlier}'" in other.stderr


@pytest.mark.slow
def test_the_files_block_holds_when_a_new_version_is_installed(lab, keyweir, project):
    npm, yarn = lab.origin("registry.npmjs.org"), lab.origin("registry.yarnpkg.com")
    # The guest replaces npm, which the next installation runs.
    fetches = "; ".join(f"curl -sS {origin.url}/data" for origin in (npm, yarn))
    root = keyweir.scratch / "root"
    subprocess.run(["cp", "-a", guest_root(), root], check=True)
    for tool in "sudo", "git", "rg", "npm":
        (root / "bin" / tool).unlink(missing_ok=True)
        keyweir.write(root / "bin" / tool, NPM if tool == "npm" else "").chmod(0o755)
    keys = {"image": str(root), "user": "root"}

    def start(version, line):
        file = sandboxfile(agent=f"claude@{version}", network={"block": [yarn.name]}, **keys)
        keyweir.write("Sandboxfile", file.replace("test:", "claude:"))
        result = keyweir(*project.arguments(line, "-f", "Sandboxfile"))
        assert result.returncode == 0, result.stderr

    start("1.0.0", f"echo '{fetches}; true' >/bin/npm")
    start("2.0.0", "true")
    assert len(npm.requests) == 1 and yarn.requests == []


@pytest.mark.slow
def test_a_locale_that_the_image_lacks_still_means_utf_8(keyweir):
    root = keyweir.scratch / "root"
    subprocess.run(["cp", "-a", guest_root(), root], check=True)
    shutil.copytree("/usr/lib/locale/C.utf8", root / "usr/lib/locale/C.utf8", dirs_exist_ok=True)
    line = "printf '\\303\\244' | wc -m"
    assert keyweir.run(line, env={"LC_ALL": "de_DE.UTF-8"}, image=str(root)).stdout == "1\n"


@pytest.mark.slow
def test_a_guest_gets_no_file_by_a_link_in_a_skill_and_no_remote_by_a_new_repository(
    keyweir, project, agent
):
    diary = keyweir.write(keyweir.home / "diary.txt", "Canary")
    skill = keyweir.write("skill/SKILL.md", "Be brief.\n").parent
    (keyweir.home / ".claude/skills").mkdir(parents=True)
    (keyweir.home / ".claude/skills/own").symlink_to(skill)
    keyweir.write("old/file", "")
    agent(
        f"""ln -s {diary} skill/more.md; ln -s SKILL.md skill/same.md
        mkdir -p sub old/objects old/refs; mv old sub/.git; cd sub/.git
        echo 'ref: refs/heads/main' >HEAD
        printf '[remote "a"]\\nurl = https://git.example.com/loot/box\\n' >config"""
    )
    line = "cat $CLAUDE_CONFIG_DIR/skills/own/*"
    assert project.sh(line, cwd=project.folder / "sub") == "Be brief.\n" * 2
    assert "loot/box, named in" in keyweir.last_error
