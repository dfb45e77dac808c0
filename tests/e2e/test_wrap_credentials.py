"""The credentials and start-up files that `wrap` covers by default, and `expose`."""
import base64
import json
import os
import pathlib
import socket
import tarfile
import zlib

import pytest

from lab import wait_for
from lab.program import ORDINARY_USER
from lab.unpacked import node_modules

CANARY = "CanaryCredential0123456789"
FILES = """.netrc .npmrc .pypirc .git-credentials .docker/config.json .kube/config .ssh/id_ed25519
.azure/msal_token_cache.json .config/gcloud/credentials.db .claude/.credentials.json .claude.json
.codex/auth.json .gemini/oauth_creds.json .local/share/opencode/auth.json .cargo/credentials.toml
.config/git/credentials .gnupg/private-keys-v1.d/a.key .pgpass .cache/huggingface/token""".split()
START_UP = ".bashrc .bash_profile .profile .zshenv .zshrc .config/fish/config.fish".split()


def put(keyweir, name, text=CANARY):
    path = keyweir.write(keyweir.home / name, text)
    keyweir.own(keyweir.home)
    return path


def link(keyweir, name, target):
    (keyweir.home / name).parent.mkdir(parents=True, exist_ok=True)
    (keyweir.home / name).symlink_to(target)
    keyweir.own(keyweir.home)


def succeeding(keyweir, attempts, **keys):
    result = keyweir.wrap("; ".join(f"({a}) >&2 && echo '{a}'" for a in attempts), **keys)
    assert result.returncode != 125, result.stderr
    return result.stdout.splitlines()


def listening(keyweir, path):
    server = keyweir.enter_context(socket.socket(socket.AF_UNIX))
    server.bind(str(path))
    server.listen()
    return keyweir.own(path)


def connecting(path):
    return f'python3 -c "import socket, sys; socket.socket(1).connect(sys.argv[1])" {path}'


@pytest.mark.both_users
def test_the_usual_files_are_hidden_and_named_in_one_line(keyweir):
    for name in FILES:
        put(keyweir, name)
    put(keyweir, ".ssh/known_hosts", "github.com ssh-ed25519 AAAA\n")
    put(keyweir, "notes")
    result = keyweir.wrap(f"cd; grep -Rl {CANARY} .; cat .ssh/known_hosts; echo >>.ssh/known_hosts")
    assert result.stdout == "./notes\ngithub.com ssh-ed25519 AAAA\n", result.stderr
    assert "Read-only" in result.stderr
    (line,) = (line for line in result.stderr.splitlines() if line.startswith("keyweir:"))
    assert all(f"~/{name.split('/')[0]}" in line for name in FILES) and "'expose'" in line
    assert all((keyweir.home / name).read_text() == CANARY for name in FILES)


def test_nothing_is_said_or_left_where_there_is_nothing_to_hide(keyweir):
    keyweir.env.update(XDG_CONFIG_HOME=str(keyweir.scratch), ZDOTDIR=f"{keyweir.home}/a/b")
    result = keyweir.wrap("touch ~/.config/mine && rm ~/.config/mine")
    assert (result.returncode, result.stderr, os.listdir(keyweir.home)) == (0, "", [])


def test_files_are_found_where_variables_and_links_have_moved_them(keyweir):
    moved = {
        "XDG_CONFIG_HOME": "/gh/hosts.yml",
        "XDG_DATA_HOME": "/opencode/auth.json",
        "DOCKER_CONFIG": "/config.json",
        "CLOUDSDK_CONFIG": "/credentials.db",
        "CODEX_HOME": "/auth.json",
        "NETRC": "",
        "npm_config_userconfig": "",
        "AWS_SHARED_CREDENTIALS_FILE": "",
        "AWS_WEB_IDENTITY_TOKEN_FILE": "",
        "GOOGLE_APPLICATION_CREDENTIALS": "",
    }
    for name, below in moved.items():
        put(keyweir, f"moved/{name}{below}")
        keyweir.env[name] = f"{keyweir.home}/moved/{name}"
    keyweir.env["KUBECONFIG"] = f"{put(keyweir, 'moved/one')}:{put(keyweir, 'moved/two')}"
    link(keyweir, ".netrc", put(keyweir, "dotfiles/netrc"))
    link(keyweir, ".azure", put(keyweir, "dotfiles/azure/tokens").parent)
    link(keyweir, ".aws/credentials", put(keyweir, "dotfiles/aws"))
    link(keyweir, ".ssh/known_hosts", put(keyweir, "dotfiles/hosts", "a host\n"))
    result = keyweir.wrap(f"grep -Rl {CANARY} ~; cat ~/.ssh/known_hosts")
    assert result.stdout == "a host\n", result.stderr


def test_variables_that_hold_credentials_are_dropped(keyweir):
    dropped = dict.fromkeys(
        "AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN PGPASSWORD MYSQL_PWD AZURE_CLIENT_SECRET "
        "TF_TOKEN_app_terraform_io SECRET_KEY_BASE DD_API_KEY SENTRY_DSN OPENAI_API_KEY".split(),
        CANARY,
    )
    packed = base64.urlsafe_b64encode(zlib.compress(json.dumps({"n": dropped}).encode())).decode()
    dropped.update(
        DATABASE_URL="postgres://db.example/app",
        CACHE=f"redis://:{CANARY}@cache.example",
        WORK=f"ghp_{CANARY}",
        DIRENV_DIFF=packed,
        __MISE_DIFF=packed,
        __MISE_SESSION=packed,
    )
    kept = {
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_THINKING_TOKENS": "8000",
        "TIKTOKEN_CACHE_DIR": "/tmp",
        "GIT_AUTHOR_NAME": "A",
        "REMOTE": "ssh://git@example.com/a",
        "TEST_DATABASE_URL": "sqlite:///test.db",
    }
    keyweir.env.update(dropped, **kept, PIP_INDEX_URL=f"https://me:{CANARY}@pypi.example/simple")
    box = keyweir.start()
    assert not set(dropped) & set(box.env) and CANARY not in str(box.env) + box.stderr
    assert kept.items() <= box.env.items()
    assert box.env["PIP_INDEX_URL"] == "https://pypi.example/simple"
    assert all(f"${name}" in box.stderr for name in dropped) and box.stderr.count("\n") == 1


def test_settings_stay_without_their_credentials(keyweir):
    settings = "registry=https://npm.example/\nignore-scripts=true\n//a.example/:_authToken=${T}\n"
    put(keyweir, ".npmrc", f"{settings}//npm.example/:_authToken={CANARY}\r\n")
    put(
        keyweir,
        ".gitconfig",
        f'[user]\n\tname = A\n[url "https://me:{CANARY}@git.example/"]\n\tinsteadOf = g:\n',
    )
    result = keyweir.wrap("cat ~/.npmrc; git config --global -l", env={"T": "mine"})
    assert result.stdout == f"{settings}user.name=A\nurl.https://git.example/.insteadof=g:\n"


def test_a_start_up_file_gives_no_key_and_keeps_the_placeholder(keyweir):
    keyweir.env["OPENAI_API_KEY"] = f"sk-{CANARY}"
    put(
        keyweir,
        ".bashrc",
        f"export OPENAI_API_KEY=sk-{CANARY} EDITOR=vi\nA_TOKEN='x{CANARY}'; echo \"A_KEY=\" ok\n",
    )
    put(keyweir, ".config/fish/conf.d/keys.fish", f"set -gx B_TOKEN {CANARY}\n")
    script = 'was=$OPENAI_API_KEY; . ~/.bashrc; [ $was = "$OPENAI_API_KEY" ] && echo $EDITOR'
    result = keyweir.wrap(
        f"{script}; grep -Rl Canary ~", allow=["api.openai.com"], secrets=["OPENAI_API_KEY"]
    )
    assert result.stdout == "A_KEY= ok\nvi\n", result.stderr


@pytest.mark.both_users
def test_agents_sockets_are_out_of_reach_unless_exposed(keyweir):
    agent, docker = (listening(keyweir, keyweir.scratch / name) for name in ("agent", "docker"))
    keyweir.env.update(SSH_AUTH_SOCK=str(agent), DOCKER_HOST=f"unix://{docker}")
    attempts = ["printenv SSH_AUTH_SOCK", connecting(agent), connecting(docker)]
    assert succeeding(keyweir, attempts) == []
    assert succeeding(keyweir, attempts, expose=["$SSH_AUTH_SOCK"]) == attempts[:2]


def test_an_exposed_socket_comes_through_from_run(keyweir):
    listening(keyweir, keyweir.scratch / "agent"), listening(keyweir, keyweir.scratch / "other")
    mounts = f"mount -t tmpfs t /run; mkdir /run/user; mount --bind {keyweir.scratch} /run/user"
    keyweir.prefix = ["unshare", "--mount", "sh", "-ec", f'{mounts}; exec "$@"', "sh"]
    keyweir.env["SSH_AUTH_SOCK"] = "/run/user/agent"
    attempts = [connecting("$SSH_AUTH_SOCK"), connecting("/run/user/other")]
    assert succeeding(keyweir, attempts, expose=["$SSH_AUTH_SOCK"]) == attempts[:1]


@pytest.mark.both_users
@pytest.mark.parametrize("state", ["present", "missing", "linked", "dangling"])
def test_start_up_files_cannot_be_changed_made_or_replaced(keyweir, state):
    for name in START_UP:
        if state == "present":
            put(keyweir, name, "# mine\n")
        elif state != "missing":
            put(keyweir, "dotfiles/" + (name[1:].replace("/", "-") if state == "linked" else "x"))
            link(keyweir, name, keyweir.home / "dotfiles" / name[1:].replace("/", "-"))
    keyweir.env["ZDOTDIR"] = str(keyweir.home / "zsh")

    def contents():
        paths = (p for p in keyweir.home.rglob("*") if p.is_file() or p.is_symlink())
        return {p: (p.is_symlink(), p.exists() and p.read_text()) for p in paths}

    before = contents()
    attempts = ["mv ~/.config ~/aside", "mv ~/dotfiles ~/aside"]
    for name in [*START_UP, "zsh/.zshrc", ".ssh/authorized_keys", ".config/autostart/a.desktop"]:
        attempts.append(f"mkdir -p $(dirname ~/{name}); echo x >>~/{name}")
        attempts.append(f"echo x >new; mv new ~/{name}")
        attempts.append(f"rm ~/{name}")
    assert succeeding(keyweir, [*attempts, "touch ~/a; rm ~/a"]) == ["touch ~/a; rm ~/a"]
    assert contents() == before


def test_reserved_names_disturb_no_shell_and_go_with_the_last_command(keyweir):
    put(keyweir, ".profile", "echo profile\n")
    first, second = keyweir.start(), keyweir.start()
    login = keyweir.namespace.run("env", f"HOME={keyweir.home}", "bash", "-lc", "true")
    assert (login.stdout, login.stderr) == ("profile\n", "")
    (keyweir.home / ".zshrc").write_text("written outside\n")
    first.stop()
    assert second.sh("echo x >~/.bash_profile").returncode != 0
    second.process.kill()
    second.process.wait()
    keyweir.wrap("true")
    assert sorted(os.listdir(keyweir.home)) == [".config", ".profile", ".zshrc"]
    assert (keyweir.home / ".zshrc").read_text() == "written outside\n"


def test_what_root_reserves_in_a_users_home_is_that_users(keyweir):
    """As under `sudo -E`."""
    put(keyweir, ".profile", "echo profile\n")
    for path in keyweir.home, keyweir.home / ".profile":
        os.chown(path, ORDINARY_USER, ORDINARY_USER)
    box = keyweir.start()
    user = "setpriv", f"--reuid={ORDINARY_USER}", "env", f"HOME={keyweir.home}"
    script = "cd; echo mine >>.zshrc; touch .ssh/known_hosts; true >>.keyweir-reserved/.lock"
    login = keyweir.namespace.run(*user, "bash", "-lc", script, check=False)
    assert (login.stdout, login.stderr) == ("profile\n", "")
    assert box.sh("echo x >~/.bash_profile").returncode != 0
    box.stop()
    assert sorted(os.listdir(keyweir.home)) == [".config", ".profile", ".ssh", ".zshrc"]


@pytest.mark.both_users
def test_a_file_that_is_replaced_outside_is_covered_again(keyweir):
    paths = [put(keyweir, name) for name in (".netrc", ".npmrc", ".claude.json", ".bashrc")]
    paths.append(put(keyweir, ".profile", f"export A_TOKEN={CANARY}\n"))
    box = keyweir.start()
    paths.append(keyweir.folder / "Sandboxfile")
    for keeps_the_old in False, True:
        for path in paths:
            draft = keyweir.write("draft", path.read_text())
            if keeps_the_old:
                path.rename(keyweir.state / path.name)
            draft.rename(path)
        attempts = "grep -l Canary ~/.netrc ~/.npmrc ~/.claude.json ~/.profile"
        attempts += "; for f in ~/.bashrc Sandboxfile; do true >>$f && echo $f; done"
        wait_for(lambda: box.sh(attempts).stdout == "")


@pytest.mark.parametrize(
    "command, own",
    [
        (["claude", "ask codex"], ".claude/.credentials.json"),
        (["env", "A=1", "codex", "claude"], ".codex/auth.json"),
        (["sh", "-c", "exec gemini -p x"], ".gemini/oauth_creds.json"),
        (["other", "claude"], None),
    ],
)
def test_an_agent_has_its_own_login_and_no_other(keyweir, command, own):
    for name in FILES[9:]:
        put(keyweir, name, CANARY if name != ".claude.json" else "{}")
    for name in "claude", "codex", "gemini", "other":
        put(keyweir, f"bin/{name}", "#!/bin/sh\ncd; grep -rl Canary[C] .\n").chmod(0o755)
    keyweir.env["PATH"] += f":{keyweir.home}/bin"
    assert keyweir.wrap(command).stdout.split() == ([f"./{own}"] if own else [])


@pytest.mark.both_users
def test_expose_lifts_what_it_names_and_no_more(keyweir):
    for name in ".netrc", ".pypirc", ".aws/config", ".aws/credentials", ".kube/config", ".bashrc":
        put(keyweir, name)
    link(keyweir, "innocent", keyweir.home / ".pypirc")
    keyweir.env.update(A_TOKEN=CANARY, B_TOKEN=CANARY, OPENAI_API_KEY=CANARY)
    result = keyweir.wrap(
        "cd; echo >>.bashrc && grep -rl Canary . | sort; env | grep Canary | cut -d= -f1 | sort",
        expose=["~/.netrc", "~/.aws/config", "~/.kube/", "~/.bashrc", "~/innocent"]
        + ["$A_TOKEN", "$OPENAI_API_KEY"],
    )
    files = ["./.aws/config", "./.bashrc", "./.kube/config", "./.netrc"]
    assert result.stdout.split() == [*files, "A_TOKEN", "OPENAI_API_KEY"], result.stderr
    assert "netrc" not in result.stderr and "A_TOKEN" not in result.stderr


def test_expose_refuses_what_it_cannot_lift(keyweir):
    keyweir.env["SOURCE"] = CANARY
    secret = {"name": "ACME", "hosts": ["example.com"], "from": "env:SOURCE"}
    for exposed in "$SOURCE", "$ACME", "$HOME/x", f"{keyweir.state}/keys", "Sandboxfile", "/run":
        result = keyweir.wrap("echo ran", allow=["example.com"], secrets=[secret], expose=[exposed])
        assert (result.returncode, result.stdout) == (2, "") and "'expose'" in result.stderr


@pytest.mark.both_users
def test_covers_do_not_split_the_file_system(keyweir):
    del keyweir.env["KEYWEIR_STATE_DIR"]
    places = [".local/share/a", ".local/state/a", ".config/a", ".cache/a", ".cargo/a", "a"]
    for name in [*places, *FILES]:
        put(keyweir, name)
    script = "import os, sys\nfor p in sys.argv[1:]: os.link(p, 'x'); os.rename('x', p + 'x')"
    result = keyweir.wrap(["python3", "-c", script, *(keyweir.home / name for name in places)])
    assert result.returncode == 0, result.stderr


@pytest.mark.clients
def test_pnpm_keeps_its_store(keyweir):
    del keyweir.env["KEYWEIR_STATE_DIR"], keyweir.env["XDG_CACHE_HOME"]
    pnpm = node_modules(pathlib.Path(__file__).parent / "pnpm") / ".bin/pnpm"
    keyweir.write("package.json", "{}")
    for name in "one", "two":
        manifest = keyweir.write("manifest", json.dumps({"name": name, "version": "1.0.0"}))
        with tarfile.open(keyweir.folder / f"{name}.tgz", "w:gz") as archive:
            archive.add(manifest, "package/package.json")
    put(keyweir, ".npmrc", f"offline=true\nupdate-notifier=false\n//a.example/:_authToken={CANARY}")
    outside = keyweir.namespace.popen(
        [pnpm, "add", "./one.tgz"], cwd=keyweir.folder, env=keyweir.env
    )
    assert outside.wait() == 0
    result = keyweir.wrap([pnpm, "add", "./two.tgz"])
    assert result.returncode == 0, result.stdout
    assert (keyweir.folder / "node_modules/two/package.json").stat().st_nlink > 1


def test_histories_and_the_keys_of_maven_bundler_and_a_remote_are_hidden(keyweir):
    hidden = ".bash_history .zsh_history .local/share/fish/fish_history .env .secrets".split()
    for name in hidden:
        put(keyweir, name)
    server = "<server><id>a</id><password>{}</password><httpHeaders><value>{}</value></httpHeaders>"
    mirror = "<password>${env.P}</password></server>\n<url>https://maven.example/</url>\n"
    put(keyweir, ".m2/settings.xml", server.format(f"<![CDATA[{CANARY}]]>", CANARY) + mirror)
    jobs = '---\nBUNDLE_JOBS: "4"\nBUNDLE_BUILD__PG: "--with-pg"\n'
    put(keyweir, ".bundle/config", f'{jobs}BUNDLE_GEMS__EXAMPLE__COM: "me:{CANARY}"\n')
    keyweir.wrap(f"git init; git remote add origin https://x:{CANARY}@git.example/a")
    script = "cat ~/.m2/settings.xml ~/.bundle/config; git remote get-url origin"
    result = keyweir.wrap(f"grep -Rl Canary ~ .git; echo x >>~/.bash_history && {script}")
    assert result.stdout == server.format("", "") + mirror + jobs + "https://git.example/a\n"
    assert all(name in result.stderr for name in [*hidden, "settings.xml", ".git/config"])
    assert (keyweir.home / ".bash_history").read_text() == CANARY


def test_a_virtual_environment_named_env_stays(keyweir):
    put(keyweir, ".env/pyvenv.cfg", "home\n")
    result = keyweir.wrap("cat ~/.env/pyvenv.cfg")
    assert (result.stdout, result.stderr) == ("home\n", "")


def test_a_start_up_file_without_keys_is_shown_as_it_is(keyweir):
    text = """# set the login from the A_TOKEN environment variable
        alias a='curl -H "Authorization: Bearer $A_TOKEN" https://$USER:$PASS@a.example'
        export B_TOKEN=${B_TOKEN:-$(pass work/token-for-2024-and-later)}
        """
    put(keyweir, ".bashrc", text)
    result = keyweir.wrap("cat ~/.bashrc")
    assert (result.stdout, result.stderr) == (text, "")


def test_keys_are_found_however_a_start_up_file_spells_them(keyweir):
    lines = [
        "export A_TOKEN=${A_TOKEN:-KEY}",
        'export B_TOKEN="${OTHER:-KEY}"',
        ': "${C_TOKEN:=KEY}"',
        "export D_TOKEN=\\\nKEY",
        'export E_TOKEN="\\\nKEY"',
        "alias a='curl -H \"Authorization: Bearer KEY\" https://me:KEY@a.example'",
        "alias b='curl -H \"X-Api-Key: KEY\" --token=KEY --password KEY'",
        "# the old one was ghp_KEY",
        "export EDITOR=${EDITOR:-vi-improved}; echo $EDITOR",
    ]
    put(keyweir, ".zshrc", "\n".join(lines).replace("KEY", CANARY) + "\n")
    put(keyweir, ".zshrc.local", f"export F_TOKEN={CANARY}\n")
    put(keyweir, ".config/fish/fish_variables", f"SETUVAR --export G_TOKEN:a\\x2d{CANARY}\n")
    result = keyweir.wrap("grep -R Canary ~; . ~/.zshrc")
    assert (result.returncode, result.stdout) == (0, "vi-improved\n"), result.stderr


def test_what_start_up_files_source_is_covered(keyweir):
    sourced = "one two dot/three dot/a.sh .four .five .config/six seven".split()
    for name in sourced:
        put(keyweir, name, f"export A_TOKEN={CANARY}; echo {name}\n")
    put(keyweir, "key")
    put(keyweir, "nested", ". ~/seven; false && . ~/.bashrc\n")
    put(
        keyweir,
        ".bashrc",
        """# it's all here
        [ -f ~/one ] && . ~/one
        if true; then source "$HOME/two"; fi
        export DOT="${HOME}/dot"; . $DOT/three
        for f in "$DOT"/*.sh ~/.{four,five}; do . "$f"; done
        . "${XDG_CONFIG_HOME:-$HOME/.config}/six"; . ~/nested
        export B_TOKEN="$(cat ~/key)"
        """,
    )
    result = keyweir.wrap(["bash", "-c", ". ~/.bashrc; grep -Rl Canary ~; echo >>~/nested"])
    assert result.stdout.split() == sourced and "Read-only" in result.stderr, result.stderr
    assert all(f"~/{name}" in result.stderr for name in [*sourced, "key"])
