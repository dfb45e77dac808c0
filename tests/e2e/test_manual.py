"""The README and docs: their commands run in the lab as they stand, and their links hold."""
import json
import re
import shutil

import pytest
import yaml

from lab import REPOSITORY, frozen, guest_root, manual, sandboxfile, stand_in_agent
from lab.containers import APART, PODMAN, PRIVATE_STATE, Runners, guest_tar
from lab.images import Registry, python_layout
from lab.web import Web

KEY = frozen.KEY
# A page's blocks that start a line with `keyweir`, each by some words in it.
EXAMPLES = {
    "agent": ("README.md", "keyweir agent"),
    "agents": ("docs/coding-agent.md", "keyweir agent"),
    "first run": ("README.md", "export OPENAI_API_KEY"),
    "all day": ("README.md", "--detach"),
    "npm": ("README.md", "preset:npm"),
    "afterwards": ("README.md", "audit serve"),
    "podman": ("docs/attach.md", "podman"),
    "tap": ("docs/attach.md", "--tap"),
    "seals": ("docs/audit.md", "audit key"),
    "daemon": ("docs/daemon.md", "keyweir daemon"),
    "images": ("docs/images.md", "image pull"),
    "disks": ("docs/launcher.md", "disk fork"),
    "filters": ("docs/reading.md", "--follow"),
    "suggest": ("docs/reading.md", "suggest"),
    "private": ("docs/volumes.md", "keyweir discard"),
}
# tests/release installs the package, and test_selftest.py runs the selftest.
RUN_ELSEWHERE = "keyweir selftest"


def run_example(keyweir, name, replacing=(), before="", after="", input=""):
    """In a process namespace, so that what it leaves in the background ends with it."""
    page, words = EXAMPLES[name]
    script = manual.block(page, "sh", words)
    for old, new in dict(replacing).items():
        assert old in script
        script = script.replace(old, new)
    keyweir.env["PATH"] = f"{keyweir.build}:{keyweir.env['PATH']}"
    keyweir.prefix = [*APART[:-2], "bash", "-ec", f"{before}\n{script}{after}"]
    result = keyweir(input=input)
    keyweir.prefix = []
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_no_example_is_left_out():
    shown = {
        text
        for page in manual.PAGES
        for text in manual.blocks(page, "sh")
        if re.search("^keyweir ", text, re.M) and RUN_ELSEWHERE not in text
    }
    assert shown == {manual.block(page, "sh", words) for page, words in EXAMPLES.values()}


@pytest.mark.vm
def test_from_the_readme_to_a_forked_disk_and_the_daemon(lab, keyweir):
    api, stranger = lab.origin("api.openai.com"), lab.origin("example.com")
    Web(lab, "pypi.org", "files.pythonhosted.org").offer_wheel()
    registry = Registry(keyweir)
    for tag in "3.12", "3.12-slim":
        registry.push(python_layout(), f"library/python:{tag}")
    registry.stand_in_for_docker_hub(keyweir)
    del keyweir.env["KEYWEIR_STATE_DIR"]
    keyweir.env.update(keyweir.own_engines())
    first = manual.block("README.md", "yaml", "code-runner")
    keyweir.write("Sandboxfile", first)

    refused = {"example.com'": "example.com' || [ $? = 6 ]"}
    result = run_example(keyweir, "first run", {"sk-...": KEY, **refused})
    assert result.stdout.startswith("code-runner may\n  send the secret OPENAI_API_KEY")
    assert "\nsk-proj-" in result.stdout and KEY not in result.stdout
    assert [r.headers["Authorization"] for r in api.requests] == [f"Bearer {KEY}"]
    assert "Could not resolve host: example.com" in result.stderr and not stranger.connections
    assert '- "example.com"' in result.stderr and "/v1/models" in result.stdout

    readme = (REPOSITORY / "README.md").read_text()
    added = re.search(r"all day, add (.*?), and then", readme, re.S)[1]
    keys = "".join(f"    {key}\n" for key in re.findall("`(.*?)`", added))
    keyweir.write("Sandboxfile", first.replace("code-runner", "coder") + keys)
    keyweir.env["OPENAI_API_KEY"] = KEY
    run_example(keyweir, "all day", input="pwd >/tmp/report.txt\n")
    assert (keyweir.folder / "report.txt").read_text() == "/app\n"

    resumed = "keyweir exec $(keyweir ls | awk 'NR == 2 { print $1 }') -- python3 -m demo"
    result = run_example(keyweir, "disks", {"requests": "demo"}, after=resumed)
    assert result.stdout.endswith("installed\n") and (keyweir.folder / "coder.tar.zst").exists()

    shutil.copy(guest_tar(), keyweir.folder / "rootfs.tar")
    result = run_example(keyweir, "images", before="docker() { cat rootfs.tar; }")
    assert re.search(r"app.*base:1 .*python:3.12-slim ", result.stdout, re.S)

    keyweir.write("task.py", "print(6 * 7)")
    result = run_example(keyweir, "daemon")
    assert '"42\\n"' in result.stdout and '"event":"start"' in result.stdout
    assert '"error"' not in result.stdout


@pytest.mark.vm
@pytest.mark.slow
def test_an_agent_in_one_command(keyweir):
    stand_in_agent.Project(keyweir)
    image = stand_in_agent.image(keyweir.scratch / "image")
    assert keyweir("image", "import", image, "node:22").returncode == 0
    assert run_example(keyweir, "agent").stdout == "interactive\n"
    result = run_example(keyweir, "agents", {"Fix the failing test": "pwd; touch fix"})
    assert result.stdout == "interactive\n/workspace\n" and not (keyweir.folder / "fix").exists()


@pytest.mark.vm
def test_a_private_volume_is_applied_in_part(keyweir):
    keyweir.write("Sandboxfile", sandboxfile(image=str(guest_root()), volumes=[".:/app:private"]))
    work = "sh -c 'cd /app; mkdir src; echo a >src/a; echo b >b'"
    result = run_example(keyweir, "private", {"make format": work}, before="keyweir trust")
    assert "+b\n" in result.stdout
    assert (keyweir.folder / "src/a").exists() and not (keyweir.folder / "b").exists()
    assert json.loads(keyweir("diff", "--json").stdout) == []


@pytest.mark.clients
def test_npm_under_wrap(lab, keyweir):
    web = Web(lab, "registry.npmjs.org")
    web.offer_npm_package()
    keyweir.write("package.json", json.dumps({"dependencies": {"@acme/demo": "1.0.0"}}))
    keyweir.env["npm_config_globalconfig"] = "/dev/null"
    run_example(keyweir, "npm")
    assert (keyweir.folder / "node_modules/@acme/demo/package.json").exists()


@pytest.mark.release
def test_reading_a_log(lab, keyweir):
    keyweir.env["OPENAI_API_KEY"] = KEY
    frozen.make_logs(lab, keyweir)
    minute = json.loads(keyweir("audit", "ls", "--json").stdout)[0]["started"][11:16]
    keyweir.env["TZ"] = "UTC"
    serve = "read -r address < <(keyweir audit serve); curl -fsS $address | grep -c '<title>'"
    shown = run_example(keyweir, "afterwards", {"14:32": minute, "keyweir audit serve": serve})
    assert " start " in shown.stdout and "sandboxes:" in shown.stdout
    assert "secret_misuse" in run_example(keyweir, "filters", {"14:32": minute}).stdout
    run_example(keyweir, "seals", before='cp "$KEYWEIR_STATE_DIR"/logs/job.jsonl* .')


@pytest.mark.vm
def test_from_a_log_to_a_policy(lab, keyweir):
    origin = lab.origin()
    keys = {"image": str(guest_root()), "command": f"curl -f {origin.url}", "mode": "observe"}
    keyweir.write("Sandboxfile", sandboxfile(**keys))
    approve = {"keyweir run ": "keyweir run -f Sandboxfile "}
    run_example(keyweir, "suggest", approve)
    assert keyweir("explain", "-f", "Sandboxfile.new", origin.url).returncode == 0


@pytest.mark.clients
@pytest.mark.release
def test_attach_beside_podman(lab, keyweir):
    origin, cgroup = lab.origin(), Runners(keyweir).cgroup
    keyweir.write("Sandboxfile", sandboxfile(allow=[origin.name], inspect="all"))
    limits = "--ulimit nofile=1024:1024 --ulimit nproc=1024:1024"
    run_example(
        keyweir,
        "podman",
        {
            "podman run": f"{PODMAN} run --rm --cgroup-parent {cgroup} {limits}",
            "IMAGE": f"guest curl -f {origin.url}",
        },
        before=f"{PRIVATE_STATE}{PODMAN} import --quiet {guest_tar()} guest",
    )
    assert len(origin.requests) == 1


@pytest.mark.release
def test_attach_to_a_tap_device(keyweir):
    keyweir.write("Sandboxfile", sandboxfile())
    result = run_example(
        keyweir,
        "tap",
        {"keyweir attach": "keyweir attach --detach"},
        before="mount -t tmpfs run /run",
        after="ip -d link show vm0; ls /run/vm0",
    )
    assert '"gateway":"172.16.0.1"' in result.stdout.replace(" ", "")
    assert "type tap" in result.stdout and "ca.pem" in result.stdout


def test_every_other_yaml_example_is_valid(lab, keyweir):
    keyweir.write("corp-ca.pem", lab.ca.file.read_text())
    for name, text in manual.yaml_examples().items():
        tree = yaml.safe_load(text.replace("sha256:HEX", "sha256:" + "0" * 64))
        if "sandboxes" in tree:
            continue
        sandbox, config = (tree, {}) if "network" in tree else ({}, tree)
        keyweir.write("Sandboxfile", sandboxfile(**sandbox))
        result = keyweir("check", "--config", keyweir.write("host.yaml", yaml.safe_dump(config)))
        assert result.returncode == 0, (name, result.stderr)


def test_the_page_of_commands_has_each_and_invents_no_option(keyweir):
    rows = re.findall(r"^\| (`.*?) \|", (REPOSITORY / "docs/commands.md").read_text(), re.M)
    usages = [usage for row in rows for usage in re.findall("`(.*?)`", row)]
    for command in re.findall(r"^  (\w+) ", keyweir("--help").stdout, re.M):
        own = [usage for usage in usages if usage.split()[0] == command]
        assert own, command
        for usage in own:
            has_own_help = usage.startswith(("audit ", "image build "))
            words = usage.split()[: 2 if has_own_help else 1]
            for option in re.findall(r"--[a-z-]+", usage):
                assert f"{option} " in keyweir(*words, "--help").stdout, usage


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in manual.PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)
