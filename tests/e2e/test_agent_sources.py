"""What an agent may reach because of its project's lock files and remotes."""
import json

import pytest

from lab import sandboxfile
from lab.stand_in_agent import Project
from lab.terminal import Terminal
from lab.web import Web

TOKEN = "ghp_CanaryRealValue0123456789abcdefghijkl"
USUAL = ["preset:claude-code", "preset:debian"]
NPM_LOCK = json.dumps(
    {
        "packages": {
            "node_modules/a": {
                "resolved": "https://registry.npmjs.org/a/-/a-1.0.0.tgz",
                "funding": {"url": "https://sponsors.example.com/a"},
                "deprecated": "see https://blog.example.com/a",
            },
            "node_modules/b": {"resolved": "https://npm.example.com/b/-/b-1.0.0.tgz"},
        }
    }
)
MIRROR = "download from files.example.com"
LIBRARY = "fetch from git.example.com/acme/lib"
# As each tool writes them.
LOCK_FILES = {
    "package-lock.json": (
        '{"resolved":"git+ssh://git@git.example.com/acme/lib.git#0a1b2c"}',
        [LIBRARY],
    ),
    "yarn.lock": ('a@^1:\n  resolved "https://files.example.com/a.tgz#0a1b"\n', [MIRROR]),
    "pnpm-lock.yaml": (
        "resolution: {tarball: https://files.example.com/a.tgz}\n"
        "resolution: {commit: 0a1b, repo: https://git.example.com/acme/lib, type: git}\n",
        [MIRROR, LIBRARY],
    ),
    "bun.lock": ('"a": ["a@1.0.0", "https://files.example.com/a.tgz", {}, "sha512-x"],', [MIRROR]),
    ".npmrc": ("@acme:registry=https://FILES.example.com:443/npm/\n", [MIRROR]),
    "requirements-dev.txt": (
        "\ufeff--extra-index-url https://me:hunter2@files.example.com/simple\r\n"
        "# see https://blog.example.com\r\nlib @ git+https://git.example.com/acme/lib@v1\r\n",
        [MIRROR, LIBRARY],
    ),
    "uv.lock": (
        'source = { registry = "https://pypi.org/simple" }\n'
        'sdist = { url = "https://files.pythonhosted.org/packages/a.tar.gz" }\n'
        'source = { git = "https://git.example.com/acme/lib?rev=v1#0a1b" }\n',
        [LIBRARY],
    ),
    "Cargo.lock": (
        'source = "registry+https://github.com/rust-lang/crates.io-index"\n'
        'source = "sparse+https://files.example.com/index/"\n'
        'source = "git+https://git.example.com/acme/lib?branch=main#0a1b"\n',
        [MIRROR, LIBRARY],
    ),
    "Gemfile.lock": (
        "GIT\n  remote: https://git.example.com/acme/lib.git\n\n"
        "GEM\n  remote: https://rubygems.org/\n",
        [LIBRARY],
    ),
    "berry/yarn.lock": (
        '"@acme/lib@https://git.example.com/acme/lib":\n'
        '  resolution: "@acme/lib@https://git.example.com/acme/lib.git#commit=0a1b"\n'
        '  resolution: "a@https://files.example.com/a.tgz"\n',
        [LIBRARY, MIRROR],
    ),
    "berry-ssh/yarn.lock": ('resolution: "lib@git@git.example.com:acme/lib.git#0a1b"', [LIBRARY]),
    "ssh/yarn.lock": ('resolved "git+ssh://git@git.example.com:acme/lib#0a1b"', [LIBRARY]),
    "port/yarn.lock": ('resolved "git+ssh://git@git.example.com:2222/acme/lib#0a1b"', [LIBRARY]),
    "ssh/bun.lock": ('"lib": ["lib@git+ssh://git@git.example.com/acme/lib#0a1b", {}]', [LIBRARY]),
    "ssh/pnpm-lock.yaml": (
        "resolution: {commit: 0a1b, repo: git@git.example.com:acme/lib.git, type: git}\n"
        "    deprecated: Moved to the monorepo https://blog.example.com/a\n",
        [LIBRARY],
    ),
    "ssh/Gemfile.lock": ("GIT\n  remote: git@git.example.com:acme/lib.git\n", [LIBRARY]),
    "bare/Gemfile.lock": ("GIT\r\n  remote: https://git.example.com/acme/lib\r\n", [LIBRARY]),
    "poetry.lock": (
        '[package.source]\ntype = "git"\nurl = "https://git.example.com/acme/lib"\n'
        '[package.source]\ntype = "legacy"\nurl = "https://files.example.com/simple"\n',
        [LIBRARY, MIRROR],
    ),
    "old/requirements.txt": (
        "# -e git+https://git.example.com/old/lib\na  # or -f https://blog.example.com\n"
        "-e git+https://git.example.com/acme/lib#egg=lib\n",
        [LIBRARY],
    ),
    "old/.npmrc": (";registry=https://a.example\nregistry=https://files.example.com", [MIRROR]),
}


@pytest.fixture
def project(keyweir):
    return Project(keyweir)


def test_lock_files_call_for_presets_also_in_a_monorepos_folders(keyweir, project):
    assert project.rules() == USUAL
    for name in "yarn.lock", "services/api/uv.lock", "node_modules/x/Cargo.lock", ".cache/go.sum":
        keyweir.write(name, "")
    assert project.rules() == [*USUAL, "preset:npm", "preset:pypi"]


@pytest.mark.parametrize("name", LOCK_FILES)
def test_each_format_gives_its_sources_and_no_other_url(keyweir, project, name):
    text, expected = LOCK_FILES[name]
    keyweir.write(name, text)
    assert keyweir("trust").stdout.splitlines()[1:] == [
        f"  {line}, named in {name}" for line in expected
    ], keyweir.last_error


def test_another_host_waits_for_trust_and_then_only_reads(lab, keyweir, project):
    mirror = lab.origin("npm.example.com")
    keyweir.write("package-lock.json", NPM_LOCK)
    line = f"curl -s {mirror.url}; curl -s -d loot {mirror.url}; true"
    result = project.on_host(line)
    assert result.returncode == 0 and not mirror.connections
    assert "download from npm.example.com, named in package-lock.json" in result.stderr
    assert "keyweir trust" in result.stderr and "sponsors" not in result.stderr
    assert keyweir("trust").returncode == 0
    assert "named in" not in project.on_host(line).stderr
    assert [request.method for request in mirror.requests] == ["GET"]


@pytest.mark.parametrize("answer, calls", [("y", 2), ("n", 0)])
def test_a_terminal_is_asked_once(lab, keyweir, project, answer, calls):
    mirror = lab.origin("npm.example.com")
    keyweir.write("package-lock.json", NPM_LOCK)
    line = f"curl -s {mirror.url}; true"
    with Terminal(keyweir, project.arguments(line, "--host")) as terminal:
        terminal.expect(r"(?s)npm.example.com.*\[y/N\]")
        terminal.type(f"{answer}\n")
        assert terminal.wait() == 0
    with Terminal(keyweir, project.arguments(line, "--host")) as terminal:
        assert terminal.wait() == 0 and "[y/N]" not in terminal.screen
    assert len(mirror.connections) == len(mirror.requests) == calls


def test_a_lock_file_cannot_name_a_wildcard_or_break_out_of_a_rule(keyweir, project):
    hosts = ["*.example.com", "a.example.com:1-65535%22", "\x1b[2J.example.com"]
    hosts += ["host.internal", "10.0.0.1"]
    keyweir.write("yarn.lock", "".join(f'resolved "https://{host}/a"\n' for host in hosts))
    keyweir.write("Cargo.lock", 'source = "git+https://git.example.com/*"\n')
    result = project.on_host("true")
    assert result.returncode == 0 and "example.com" not in result.stderr
    keyweir("trust")
    assert sorted(project.rules()) == sorted([*USUAL, "preset:npm", "preset:crates"])


@pytest.mark.clients
def test_a_private_remote_is_fetched_over_https_and_takes_no_push(lab, keyweir, project):
    forge = Web(lab, "github.com", git_token=TOKEN)
    app, _ = forge.repository("acme/app"), forge.repository("acme/other")
    keyweir.env["GH_TOKEN"] = TOKEN
    project.git("remote", "add", "origin", "git@github.com:acme/app.git")
    project.sh("git fetch origin")
    before = project.git("-C", app, "for-each-ref")
    assert project.git("rev-parse", "origin/main") in before.replace(" ", "\n")
    assert not keyweir.log.find("finding") and "named in" not in keyweir.last_error
    project.sh("! git push origin origin/main:refs/heads/new")
    project.sh("! git ls-remote git@github.com:acme/other")
    assert project.git("-C", app, "for-each-ref") == before
    assert "acme/other" not in forge.log and "named in" not in keyweir.last_error


def test_a_remote_that_a_sandbox_could_have_added_needs_approval(lab, keyweir, project):
    stranger = lab.origin("git.example.com")
    project.git("remote", "add", "origin", "https://forge.example.com/acme/app")
    project.sh("git remote add backup https://git.example.com/loot/box")
    result = project.on_host("git fetch backup")
    assert "fetch from git.example.com/loot/box, named in .git/config" in result.stderr
    assert "forge.example.com" not in result.stderr and not stranger.connections
    assert project.rules() == [*USUAL, {"git": "https://forge.example.com/acme/app"}]


def test_check_and_explain_know_what_the_project_adds(keyweir, project):
    keyweir.write("package-lock.json", NPM_LOCK)
    keyweir.write("Sandboxfile", sandboxfile(agent="claude"))
    described = keyweir("check").stdout
    assert "runs Claude Code" in described and "may also reach preset:npm" in described
    assert "needs approval to download from npm.example.com" in described
    assert keyweir("explain", "https://registry.npmjs.org/a").returncode == 0
    assert keyweir("explain", "https://npm.example.com/a").returncode == 1
    assert "download from npm.example.com" in keyweir("trust").stdout
    assert keyweir("explain", "https://npm.example.com/a").returncode == 0


def test_trust_approves_the_hosts_also_beside_a_file_that_names_no_agent(keyweir, project):
    keyweir.write("package-lock.json", NPM_LOCK)
    file = keyweir.write("Sandboxfile", sandboxfile(hide=["notes.txt"]))
    assert "'keyweir trust' approves" in project.on_host("true", "-f", file).stderr
    assert "npm.example.com" in keyweir("trust").stdout
    assert "npm.example.com" in str(project.rules("-f", file))


@pytest.mark.parametrize(
    "line",
    [
        "mv .git old; echo gitdir: {other} >.git",
        "mv .git old; ln -s {other} .git",
        "echo {other} >.git/commondir",
    ],
)
def test_a_sandbox_cannot_borrow_the_remotes_of_another_repository(keyweir, project, line):
    other = keyweir.scratch / "other"
    project.git("init", "-q", other)
    project.git("-C", other, "remote", "add", "origin", "https://git.example.com/acme/private")
    project.sh(line.format(other=other / ".git"))
    assert project.rules() == USUAL and "acme/private, named in" in keyweir.last_error


def test_a_linked_worktree_has_the_approved_remotes_of_its_repository(keyweir, project):
    project.git("remote", "add", "origin", "https://git.example.com/acme/app")
    project.git("commit", "--allow-empty", "-m", "First")
    project.sh("true")
    project.git("config", "branch.two.remote", "origin")
    tree = keyweir.scratch / "b\u00e4ume: two"
    project.git("worktree", "add", "-b", "two", tree)
    project.sh("true", cwd=tree)
    assert "acme/app" in str(keyweir.log.find("start")[0]["rules"])
