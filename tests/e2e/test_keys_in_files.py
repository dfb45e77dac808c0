"""Keys in a project's files: what `check` lists, what `wrap` covers, and `from: dotenv:`."""
import os
import pathlib
import re
import subprocess
import zlib

import pytest

from lab import sandboxfile

CANARY = "CanaryCredential0123456789"
REAL = "sk-RealKeyOfTheTest0123456789"
PEM = f"-----BEGIN PRIVATE KEY-----\n{CANARY}\n-----END PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"
DOTENV = f"PORT=80\nDB_PASSWORD={CANARY}\n"
FROM_DOTENV = {
    "allow": ["api.openai.com"],
    "secrets": [{"name": "OPENAI_API_KEY", "from": "dotenv:.env"}],
}


def git(keyweir, *arguments, folder="."):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "safe.directory=*"]
    return subprocess.run(
        ["git", *identity, "-c", "protocol.file.allow=always", *arguments],
        cwd=keyweir.folder / folder,
        env={"PATH": keyweir.env["PATH"]},
        check=True,
        capture_output=True,
        text=True,
    ).stdout.strip()


def write(keyweir, files):
    for name, text in files.items():
        keyweir.write(name, text)
    keyweir.own(keyweir.folder)


def commit(keyweir, files, *init_options, folder="."):
    write(keyweir, {f"{folder}/{name}": text for name, text in files.items()})
    git(keyweir, "init", "--template=", *init_options, folder=folder)
    git(keyweir, "add", *files, folder=folder)
    git(keyweir, "commit", "-m", "Start", folder=folder)


def covers(keyweir, volumes=(".:/app",), **keys):
    """What `check` lists, by treatment, without what every project has shadowed."""
    keyweir.write("Sandboxfile", sandboxfile(volumes=list(volumes), **keys))
    keyweir.own(keyweir.folder)
    result = keyweir("check")
    assert result.returncode == 0 and "warning" not in result.stdout, result.stdout + result.stderr
    assert CANARY not in result.stdout
    found = {}
    for how, path in re.findall(rf"^    (\w+) +{keyweir.folder}/(.*)$", result.stdout, re.M):
        if how != "shadowed" or path not in ("Sandboxfile", ".git/config"):
            found.setdefault(how, set()).add(path)
    return found


@pytest.mark.both_users
def test_check_lists_what_is_covered_and_how(keyweir):
    commit(keyweir, {".env.example": "API_KEY=yours\n", "test/fixture.pem": PEM})
    git(keyweir, "remote", "add", "origin", f"https://me:{CANARY}@example.com/a")
    write(
        keyweir,
        {
            ".env": DOTENV,
            ".env.empty": "",
            ".env.plain": "PORT=80\n",
            ".env.utf16": "A\0=\0b\0",
            ".env.test": DOTENV,
            "web/.npmrc": f"//a.example/:_authToken={CANARY}\n",
            "tls/server.pem": PEM,
            "tls/ca.pem": CERTIFICATE,
            "config/values": DOTENV,
            ".netrc": CANARY,
            "notes/a.txt": "",
            "deep/er/b.sql": "",
            "odd\x1b\n.pem": PEM,
        },
    )
    (keyweir.folder / "web/.env").symlink_to("../config/values")
    (keyweir.folder / "web/.env.loop").symlink_to(".env.loop")
    os.mkfifo(keyweir.folder / ".env.pipe")
    assert covers(keyweir, hide=["notes/", "*.sql"], expose=[".env.test"]) == {
        "redacted": {".env", ".git/config", "web/.npmrc", "config/values"},
        "hidden": {
            *".env.utf16 tls/server.pem .netrc notes deep/er/b.sql".split(),
            r"odd\x1b\x0a.pem",
        },
    }


def test_only_the_bytes_of_the_checked_out_commit_are_exempt(keyweir):
    commit(keyweir, {".env": DOTENV, ".env.edited": DOTENV, "a.pem": PEM})
    git(keyweir, "gc")
    git(keyweir, "worktree", "add", "linked")
    commit(keyweir, {".env": DOTENV}, "--object-format=sha256", folder="sha256")
    write(keyweir, {".env.edited": DOTENV + "A_KEY=a\n", ".env.staged": DOTENV, "moved/a.pem": PEM})
    git(keyweir, "add", ".env.staged", ".env.edited")
    found = covers(keyweir)
    assert found["redacted"] == {".env.edited", ".env.staged", "sha256/.env"}
    assert found["hidden"] == {"moved/a.pem"}
    commit(keyweir, {".env": f"OPENAI_API_KEY={REAL}\n"})
    assert ".env" in covers(keyweir, **FROM_DOTENV)["redacted"]


def test_committed_assignments_stay_beside_a_new_key(keyweir):
    defaults = "DB_PASSWORD=postgres\r\nURL=pg://a:dev@db/a\n# OLD_KEY='a\n# b'\n"
    armour = "A=-----BEGIN PRIVATE KEY-----\nProc-Type: 4\n{}\n-----END PRIVATE KEY-----\n"
    source = f"{defaults}OPENAI_API_KEY={REAL}\nCOPY={REAL}\n"
    commit(keyweir, {".env": source, "a.env": f"{defaults}A_KEY=dev", "b.env": armour.format("a")})
    new = f"B_KEY={CANARY}\n{defaults}A_KEY={CANARY}"
    write(keyweir, {"a.env": new, "b.env": armour.format(CANARY)})
    result = keyweir.wrap("echo $OPENAI_API_KEY; cat .env a.env b.env", input=b"", **FROM_DOTENV)
    placeholder, shown = result.stdout.decode().split("\n", 1)
    assert shown == source.replace(REAL, placeholder) + new.replace(CANARY, "") + "A=\n"
    assert "git tracks the redacted a.env" in result.stderr


def test_keys_without_an_extension_copies_and_side_files_are_covered(keyweir):
    subprocess.run(["ssh-keygen", "-qN", "", "-f", keyweir.folder / "deploy"], check=True)
    redacted = {".env copy", ".env copy.local", ".env - Copy", ".env (1)", "env.local", "vars~"}
    hidden = {"a.txt", ".a.txt.swp", "a.txt~", "#a.txt#", "a.txt.bak", "token", ".token.swo"}
    hidden |= {"d/b.db", "d/b.db-wal", "d/b.db-shm", "d/gone.db-journal", ".own", ".own.swp"}
    write(keyweir, dict.fromkeys(redacted, DOTENV) | dict.fromkeys(hidden, CANARY))
    write(keyweir, {"vars": f"OPENAI_API_KEY={REAL}", "other.txt~": CANARY, "NOTES": "text " * 20})
    keys = {
        "hide": ["a.txt", "*.db", ".own"],
        "allow": ["api.openai.com", "api.anthropic.com"],
        "secrets": [
            {"name": "OPENAI_API_KEY", "from": "dotenv:vars"},
            {"name": "ANTHROPIC_API_KEY", "from": "file:token"},
        ],
    }
    found = covers(keyweir, **keys)
    assert found == {"redacted": redacted | {"vars"}, "hidden": hidden | {"deploy"}}
    result = keyweir.wrap("grep -rl -e Canary -e PRIVATE .", **keys)
    assert result.stdout == "./other.txt~\n", result.stderr


@pytest.mark.parametrize("damage", ["forged", pytest.param("pipe", marks=pytest.mark.slow)])
def test_a_damaged_object_exempts_nothing(keyweir, damage):
    commit(keyweir, {".env": DOTENV})
    name = git(keyweir, "rev-parse", "HEAD:.env")
    blob = keyweir.folder / ".git/objects" / name[:2] / name[2:]
    blob.unlink()
    if damage == "pipe":
        os.mkfifo(blob)
    else:
        blob.write_bytes(zlib.compress(b"blob 4\0A=1\n"))
    assert covers(keyweir) == {"redacted": {".env"}}


def test_what_gits_settings_would_run_is_shadowed(keyweir):
    commit(keyweir, {"README.md": "", "package.json": "{}"}, "--object-format=sha256")
    write(
        keyweir,
        {
            ".git/config": (keyweir.folder / ".git/config").read_text()
            + '[includeIf "onbranch:other"]\npath = ../conf/first\n'
            + "[alias]\ndocs = !git add README.md\nship = !A=1 bash -e ship.sh\n",
            "conf/first": "[include]\npath = second\npath = first\n",
            "conf/second": "[core]\nhooksPath = .husky/_\nfsmonitor = tools/watch\n"
            '[filter "a"]\nclean = \\"$(git rev-parse --show-toplevel)/tools/clean\\" %f\n'
            f"[http]\nextraHeader = Authorization: {CANARY}\n",
            ".git/config.worktree": "[diff]\nexternal = './my tools/diff' --fast\n",
            ".git/modules/a/b/HEAD": "",
            ".git/modules/a/b/objects/none": "",
            ".git/modules/a/b/config": "[core]\nworktree = ../../../../sub\nhooksPath = own\n",
            ".husky/_/pre-commit": '. "$(dirname "$0")/h"\n',
            ".husky/_/h": "",
            ".husky/pre-commit": "npm test\nsh scripts/lint.sh # and more\n",
            "scripts/lint.sh": "./scripts/deeper\n",
            **dict.fromkeys(["tools/watch", "tools/clean", "tools/push", "my tools/diff"], ""),
            **dict.fromkeys(["ship.sh", "scripts/deeper", "scripts/unused", "sub/own/a"], ""),
        },
    )
    (keyweir.folder / ".git/hooks").mkdir()
    (keyweir.folder / ".git/hooks/pre-push").symlink_to("../../tools/push")
    found = covers(keyweir)
    assert {path for path in found["shadowed"] if not path.startswith(".git/")} == {
        *"conf/first .husky/_ tools/watch tools/clean tools/push ship.sh sub/own".split(),
        "my tools/diff",
    }
    assert found["redacted"] == {"conf/second"}
    assert found["watched"] == set(
        ".husky/pre-commit package.json scripts/lint.sh scripts/deeper README.md".split()
    )


def test_settings_outside_the_volume_count_too(keyweir):
    commit(keyweir, {"web/mine/a": "", "web/outer/a": "", "web/check": "", "web/other": ""})
    keyweir.write(keyweir.home / ".gitconfig", "[include]\npath = ~/more\n")
    keyweir.write(keyweir.home / "more", "[core]\nhooksPath = web/mine\n")
    assert covers(keyweir) == {"shadowed": {"web/mine"}}
    git(keyweir, "config", "core.hooksPath", "web/outer")
    (keyweir.folder / ".git/hooks").mkdir()
    (keyweir.folder / ".git/hooks/pre-push").symlink_to("../../web/check")
    assert covers(keyweir, ["./web:/app"]) == {"shadowed": {"web/mine", "web/outer", "web/check"}}


def test_hooks_in_the_top_folder_do_not_shadow_the_project(keyweir):
    commit(keyweir, {"pre-commit": "", "main.c": ""})
    git(keyweir, "config", "core.hooksPath", ".")
    assert covers(keyweir) == {"shadowed": {"pre-commit"}}


def test_a_secret_is_read_from_a_dotenv_file_which_shows_its_placeholder(lab, keyweir):
    api = lab.origin("api.openai.com")
    keyweir.write(".env", f'\ufeffPORT=80\r\nexport OPENAI_API_KEY="{REAL}" # new\r\nCOPY={REAL}')
    result = keyweir.wrap(
        f'curl -so /dev/null {api.url} -H "Authorization: Bearer $OPENAI_API_KEY"; '
        "echo $OPENAI_API_KEY; cat .env",
        input=b"",
        **FROM_DOTENV,
    )
    placeholder, shown = result.stdout.decode().split("\n", 1)
    assert api.requests[0].headers["Authorization"] == f"Bearer {REAL}"
    assert re.fullmatch(r"sk-\w+", placeholder) and placeholder != REAL
    assert shown == (keyweir.folder / ".env").read_bytes().decode().replace(REAL, placeholder)


def test_a_dotenv_source_that_is_wrong_is_named_without_its_value(keyweir):
    for text, cause in {
        f"# OPENAI_API_KEY={CANARY}\n": "does not set it",
        "OPENAI_API_KEY=\n": "is empty",
        f'OPENAI_API_KEY="{CANARY}\n': "quotes",
        f"OPENAI_API_KEY=${{A}}{CANARY}\n": "does not expand",
        f'OPENAI_API_KEY="{CANARY}\n{CANARY}"': "more than one line",
        "\0".join(f"OPENAI_API_KEY={CANARY}"): "UTF-16",
    }.items():
        keyweir.write(".env", text)
        result = keyweir.wrap("true", **FROM_DOTENV)
        assert result.returncode == 2 and cause in result.stderr, result.stderr
        assert ".env" in result.stderr and CANARY not in result.stderr
    keyweir.write(".env", f"A=1\nOPENAI_API_KEY={CANARY}\n")
    result = keyweir.wrap("true", expose=[".env"], **FROM_DOTENV)
    assert result.returncode == 2 and "lifts only default covers" in result.stderr
    as_file = [{"name": "OPENAI_API_KEY", "from": "file:.env"}]
    result = keyweir.wrap("true", allow=["api.openai.com"], secrets=as_file)
    assert result.returncode == 2 and "from: dotenv:" in result.stderr
    result = keyweir.run("true", image="./", **FROM_DOTENV)
    assert result.returncode == 2 and "lies in the image" in result.stderr


@pytest.mark.both_users
def test_wrap_covers_the_keys_of_the_whole_project(keyweir):
    commit(keyweir, {".env.example": "API_KEY=yours\n", "app/main.c": ""})
    keyweir.env["OPENAI_API_KEY"] = REAL
    keyweir.write(keyweir.scratch / "outside", DOTENV)
    write(
        keyweir,
        {
            ".env": DOTENV + f"ALIAS={REAL}\n",
            ".env.test": "A_KEY=exposed\n",
            "app/.env.local": DOTENV,
            "lib/.env.shown": "A_KEY=by-pattern\n",
            "tls/a.pem": PEM,
            "tls/b.key": CANARY,
            "tls/ca.pem": CERTIFICATE,
            ".netrc": CANARY,
        },
    )
    (keyweir.folder / "lib/.env").symlink_to(keyweir.scratch / "outside")
    arguments = keyweir.arguments(
        "wrap",
        "cd ..; grep -Rl -e Canary -e RealKey .; echo $OPENAI_API_KEY; "
        "cat .env .env.example .env.test lib/.env.shown tls/ca.pem; "
        "git config a.b c && echo configured; mv tls node_modules",
        allow=["api.openai.com"],
        secrets=["OPENAI_API_KEY"],
        expose=[".env.test", "*.shown"],
    )
    result = keyweir(*arguments, cwd=keyweir.folder / "app")
    placeholder, rest = result.stdout.split("\n", 1)
    assert rest == (
        f"PORT=80\nDB_PASSWORD=\nALIAS={placeholder}\nAPI_KEY=yours\nA_KEY=exposed\n"
        f"A_KEY=by-pattern\n{CERTIFICATE}configured\n"
    ), result.stderr
    (line,) = (line for line in result.stderr.splitlines() if "hidden from the command" in line)
    assert "the keys found in .env.local" in line and "2 more" in line and "'expose'" in line
    assert (keyweir.folder / "tls/a.pem").read_text() == PEM


def test_wrap_in_the_home_folder_redacts_a_source_that_it_would_hide(keyweir):
    keyweir.write(keyweir.home / ".env", f"PORT=80\nOPENAI_API_KEY={REAL}\n")
    keyweir.write(keyweir.home / "project/.env", DOTENV)
    secrets = [{"name": "OPENAI_API_KEY", "from": "dotenv:~/.env"}]
    arguments = keyweir.arguments(
        "wrap",
        "echo $OPENAI_API_KEY; cat .env project/.env",
        allow=["api.openai.com"],
        secrets=secrets,
    )
    placeholder, rest = keyweir(*arguments, cwd=keyweir.home).stdout.split("\n", 1)
    assert rest == f"PORT=80\nOPENAI_API_KEY={placeholder}\nPORT=80\nDB_PASSWORD=\n"


def test_wrap_enforces_patterns_for_what_exists_and_says_so(keyweir):
    hidden = ["a.sql", "node_modules/b/c.sql", "data/1/private/d", keyweir.home / "notes/e.txt"]
    write(keyweir, dict.fromkeys([*hidden, "data/1/public", keyweir.home / ".ssh/id"], CANARY))
    keyweir.write(keyweir.home / ".ssh/id.pub", CANARY)
    result = keyweir.wrap(
        "grep -rl Canary . ~",
        hide=["*.sql", "data/*/private", "~/notes/*.txt"],
        expose=["~/.ssh/*.pub"],
    )
    assert set(result.stdout.split()) == {"./data/1/public", f"{keyweir.home}/.ssh/id.pub"}
    assert result.stderr.count("none that appear later") == 1
    assert "does not exist" not in result.stderr


def test_wrap_says_when_a_project_is_too_large_to_search(keyweir):
    write(keyweir, {".env": DOTENV, "many/deeper/a": ""})
    for number in range(20_000):
        os.link(keyweir.folder / "many/deeper/a", keyweir.folder / f"many/{number}")
    result = keyweir.wrap("cat .env")
    assert result.stdout == "PORT=80\nDB_PASSWORD=\n"
    assert "too large to search in full" in result.stderr


@pytest.mark.vm
@pytest.mark.both_users
def test_a_guest_gets_redacted_files_from_an_inspector_that_sees_only_the_volume(keyweir):
    commit(keyweir, {".env.example": "API_KEY=yours\n", "notes/a": "kept"})
    git(keyweir, "remote", "add", "origin", f"https://me:{CANARY}@example.com/a")
    write(keyweir, {".env": f"{DOTENV}OPENAI_API_KEY={REAL}\n", "a.pem": PEM})
    box = keyweir.start("run", volumes=[".:/app"], hide=["notes/"], **FROM_DOTENV)
    write(keyweir, {"later/.env": f"COPY={REAL}\n", "later/b.pem": PEM})
    placeholder = box.env["OPENAI_API_KEY"]
    assert box.sh("cd /app; cat .env later/.env .env.example").stdout == (
        f"PORT=80\nDB_PASSWORD=\nOPENAI_API_KEY={placeholder}\nCOPY={placeholder}\nAPI_KEY=yours\n"
    )
    assert "url = https://example.com/a" in box.sh("cat /app/.git/config").stdout
    assert box.sh("grep -rl -e Canary -e RealKey /app").stdout == ""
    assert "redacted .env, .git/config; hid " in box.stderr and "'expose'" in box.stderr
    assert f"git tracks the hidden {keyweir.folder}/notes," in box.stderr

    own = pathlib.Path(f"/proc/{box.pid_of('keyweir-inspect')}")
    status = dict(line.split(":\t") for line in (own / "status").read_text().splitlines())
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert "libgit2" not in (own / "maps").read_text()
    assert os.statvfs(f"{own}/root{keyweir.folder}").f_flag & os.ST_RDONLY
    for path in keyweir.state, keyweir.home, "/etc/passwd", "/usr/bin/env":
        assert not os.path.exists(f"{own}/root{path}"), path
