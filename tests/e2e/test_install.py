"""`cmake --install` of this build. tests/release has the slow checks, on a fresh system."""
import contextlib
import filecmp
import os
import pathlib
import re
import shlex
import shutil
import socket
import subprocess
import tempfile

import pytest

from lab import BUILD, Keyweir
from lab.cache import cache_home

pytestmark = pytest.mark.release


def output(*argv, **options):
    result = subprocess.run(argv, capture_output=True, text=True, **options)
    assert result.returncode == 0 and not result.stderr, result
    return result.stdout


@pytest.fixture(scope="module")
def prefix():
    """Installed in one place and moved to another, with a space in its name."""
    with tempfile.TemporaryDirectory(prefix="kw-install-") as top:
        os.chmod(top, 0o755)
        output("cmake", "--install", BUILD, "--prefix", f"{top}/first")
        yield pathlib.Path(top, "first").rename(f"{top}/moved here")


@pytest.fixture(scope="module")
def helps(prefix):
    """The help of every command, by its words."""

    def below(*words):
        text = output(prefix / "bin/keyweir", *words, "--help")
        yield words, text
        for command in commands_in(text):
            yield from below(*words, command)

    found = dict(below())
    assert {(), ("run",), ("audit", "show")} <= set(found)
    return found


def commands_in(help):
    return re.findall(r"^  (\w+) ", help.partition("Commands:")[2], re.M)


def options_in(help):
    return re.findall(r"^ +(?:-., )?(--\S+)", help, re.M)


def test_every_program_is_installed_and_found(prefix, lab):
    built = {path.name for path in BUILD.glob("keyweir*") if os.access(path, os.X_OK)}
    assert {path.name for path in (prefix / "libexec/keyweir").glob("keyweir*")} == built
    origin = lab.origin()
    with Keyweir(lab, build=prefix / "bin") as keyweir:
        assert keyweir.wrap(f"curl -f {origin.url}", allow=[origin.name]).returncode == 0
        assert len(origin.requests) == 1
        profile = (prefix / "share/apparmor/extra-profiles/keyweir").read_text()
        assert profile.replace("/first/", "/moved here/") == keyweir("apparmor").stdout
        assert f'"{(prefix / "bin/keyweir").resolve()}{{' in keyweir("apparmor").stdout


def test_the_doctor_names_a_missing_helper(prefix, tmp_path):
    shutil.copytree(prefix / "libexec/keyweir", tmp_path / "home")
    (tmp_path / "home/keyweir-ship").unlink()
    with Keyweir(build=tmp_path / "home") as keyweir:
        assert f"{tmp_path}/home/keyweir-ship is missing" in keyweir("doctor").stdout


@pytest.mark.vm
def test_an_installed_kernel_boots_and_none_is_built(prefix, tmp_path, keyweir):
    home = shutil.copytree(prefix / "libexec/keyweir", tmp_path / "home")
    assert keyweir("image", "kernel", home / "vmlinux").returncode == 0
    cached = cache_home().glob("keyweir/kernel/[0-9a-f]*")  # one for each source ever used here
    assert any(filecmp.cmp(home / "vmlinux", kernel, shallow=False) for kernel in cached)
    with Keyweir(build=home) as installed:
        installed.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        assert "ok      the guest's kernel" in installed("doctor").stdout
        assert installed.run("uname -n").stdout == "test\n"
        assert not (tmp_path / "cache/keyweir/kernel").exists()
        installed.env["KEYWEIR_KERNEL_SOURCE"] = "/absent"
        assert "/absent, which is missing" in installed.run("true").stderr


def test_each_man_page_has_all_of_its_help(prefix, helps):
    pages = prefix / "share/man/man1"
    assert len(list(pages.iterdir())) == len(helps)
    for words, help in helps.items():
        page = pages / ("-".join(["keyweir", *words]) + ".1")
        shown = output("groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=999n", page).split()
        for line in help.replace("Usage:", "").partition("Commands:")[0].splitlines():
            is_heading = line in ("Options:", "Example:")
            assert is_heading or " ".join(line.split()) in " ".join(shown), page
        for command in commands_in(help):
            assert f"{page.stem}-{command}(1)" in shown


def complete_in_bash(share, line):
    return [
        "bash",
        "-c",
        'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))\n'
        '_keyweir keyweir "${@: -1}" "${@: -2:1}"; printf "%s\\n" "${COMPREPLY[@]}"',
        share / "bash-completion/completions/keyweir",
        *line.split(" "),
    ]


def complete_in_fish(share, line):
    script = shlex.quote(f"{share}/fish/vendor_completions.d/keyweir.fish")
    return ["fish", "--no-config", "-c", f"source {script}; complete -C '{line}' | cut -f1"]


def complete_in_zsh(share, line):
    """zsh completes only on a terminal, so the two functions that would show words print them."""
    script = (
        "_describe() { print -l -- ${${(P)2}%%:*} }; _files() { }\n"
        'words=("$@") CURRENT=$# PREFIX=$@[-1]; source $0'
    )
    return ["zsh", "-fc", script, share / "zsh/site-functions/_keyweir", *line.split(" ")]


@pytest.mark.parametrize("shell", [complete_in_bash, complete_in_fish, complete_in_zsh])
def test_completion_offers_every_command_and_option(prefix, helps, shell, tmp_path):
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(tmp_path), "LANG": "C.UTF-8"}
    for words, help in helps.items():
        wanted, start = (commands_in(help), "") if commands_in(help) else (options_in(help), "--")
        offered = output(*shell(prefix / "share", " ".join(["keyweir", *words, start])), env=env)
        assert sorted(offered.split()) == sorted(wanted), words


def test_bash_also_offers_verbs_choices_and_running_sandboxes(prefix, keyweir):
    box = keyweir.start()
    env = {**keyweir.env, "PATH": f"{prefix}/bin:/usr/bin:/bin"}
    for line, wanted in {
        "disk ": "ls fork export import rm",
        "image ": "ls pull rm import build kernel",
        "secret re": "revoke renew",
        "run --engine ": "kvm qemu",
        "audit export --all --format c": "csv",
        "stop ": box.id,
        "secret ls ": box.id,
        "check -f ": "",
        "run ": "",
        "wrap -- ls --al": "",
    }.items():
        offered = output(*complete_in_bash(prefix / "share", f"keyweir {line}"), env=env)
        assert offered.split() == wanted.split(), line


@pytest.mark.parametrize("unit", ["keyweir.service", "keyweir-attach@.service"])
def test_a_units_command_starts_and_tells_systemd(prefix, unit, tmp_path):
    text = (prefix / "lib/systemd/system" / unit).read_text().replace("\\\n", "")
    line = re.search(r"^ExecStart=keyweir (.*)", text, re.M)[1].replace("%i", "job")
    with Keyweir(build=prefix / "bin") as keyweir, contextlib.ExitStack() as stack:
        for folder in "run/keyweir", "run/netns", "var/lib":
            (keyweir.scratch / folder).mkdir(parents=True)
        keyweir.write(keyweir.scratch / "etc/keyweir/job.yaml", "sandboxes: {job: {}}")
        keyweir.prefix = ["unshare", "--mount"]
        manager = stack.enter_context(keyweir.namespace.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(60)
        keyweir.env["NOTIFY_SOCKET"] = manager.getsockname()
        process = keyweir.popen(*line.replace(" /", f" {keyweir.scratch}/").split())
        assert b"READY=1" in manager.recv(100)
        process.terminate()
        assert process.wait() == 0
