"""How volumes and patterns are written, and tmpfs volumes."""
import pytest

from lab import sandboxfile


def check(keyweir, **keys):
    keyweir.write("Sandboxfile", sandboxfile(**keys))
    return keyweir("check")


def test_check_names_each_volumes_mode(keyweir):
    for name in "tmpfs", "a":
        (keyweir.folder / name).mkdir()
    said = check(keyweir, volumes=["./tmpfs:/t:ro", "a:/a/:private", "tmpfs:/a/b"]).stdout
    assert f"may read {keyweir.folder}/tmpfs as /t\n" in said
    assert f"may change a private copy of {keyweir.folder}/a as /a\n" in said
    assert "keeps /a/b in its memory" in said


@pytest.mark.parametrize(
    "keys, fix",
    [
        ({"volumes": [".:/app:privat"]}, ":private"),
        ({"volumes": ["tmpfs:/t:ro"]}, "./tmpfs"),
        ({"volumes": [".:/app", "tmpfs:/app/"]}, "two volumes are at /app"),
        ({"volumes": [f"tmpfs:/{n}" for n in range(33)]}, "at most 32"),
        ({"volumes": ["tmpfs:/x:size=1G"]}, "a tmpfs volume"),
        ({"volumes": ["$PWD:/app"]}, "write . for"),
        ({"volumes": [{"source": ".", "target": "/app"}]}, "no long form"),
        ({"volumes": [".:/app"], "hide": ["/app/Sandboxfile"]}, "write ./Sandboxfile"),
        ({"volumes": [".:/app"], "hide": ["/app/**/*.db"]}, "write ./**/*.db"),
        ({"volumes": [".:/app"], "hide": ["/Sandboxfile"]}, "write ./Sandboxfile"),
        ({"hide": ["/Sandbox*"]}, "write ./Sandbox*"),
        ({"hide": ["*/../a"]}, "'..' after a wildcard"),
        ({"hide": ["*/" * 64]}, "at most 63 names"),
        ({"hide": [f"*.{n}" for n in range(257)]}, "more than 256 patterns"),
    ],
)
def test_what_cannot_work_is_refused_with_the_fix(keyweir, keys, fix):
    result = check(keyweir, **keys)
    assert result.returncode == 2 and fix in result.stderr, result.stderr


def test_check_warns_of_what_does_not_exist(keyweir):
    hide = ["typo", "/app/typo", "Sandboxfile", "*.later", f"{keyweir.folder}/*.later"]
    result = check(keyweir, volumes=[".:/app", "nosuch:/b"], hide=hide)
    assert result.returncode == 0 and result.stdout.count("warning") == 3, result
    assert f"{keyweir.folder}/typo, which does not exist; in a volume" in result.stdout
    assert "/app/typo, which does not exist and lies in no volume" in result.stdout
    assert f"there is no {keyweir.folder}/nosuch to share" in result.stdout


def test_a_pattern_becomes_absolute(keyweir):
    folder = keyweir.folder / "p[1]"
    keyweir.write(folder / "pages/[id]", "")
    (folder / "link").symlink_to(keyweir.scratch)
    quoted = f"{keyweir.folder}/p\\[1]"
    entries = {
        "*.pem": "what matches /**/*.pem",
        "**/keys/": "what matches /**/keys",
        "./*.key": f"what matches {quoted}/*.key",
        "link/new/*": f"what matches {keyweir.scratch}/new/*",
        "~/.ssh/id_*": f"what matches {keyweir.home}/.ssh/id_*",
        "wor?": f"what matches {quoted}/**/wor?",  # and not the folder above, which is "work"
        "pages/[id]": f"{folder}/pages/[id]",
        "pages/": f"{folder}/pages",
    }
    file = keyweir.write(folder / "Sandboxfile", sandboxfile(expose=list(entries)))
    said = keyweir("check", "-f", file).stdout
    for meaning in entries.values():
        assert f"is not kept from {meaning}\n" in said


@pytest.mark.parametrize("size, status", [("64K", 0), ("never", 0), ("often", 2)])
def test_file_reads_is_a_size_or_never(keyweir, size, status):
    keyweir.config = {"audit": {"file_reads": size}}
    result = check(keyweir)
    assert result.returncode == status and ("'never'" in result.stderr) == bool(status)


@pytest.mark.vm
def test_a_tmpfs_nests_either_way_and_stays_in_the_guest(keyweir):
    keyweir.write("node_modules/hosts", "")
    keyweir.write("data/file", "from the host\n")
    script = """
        set -e; ls /app/node_modules; touch /app/node_modules/a /app/built/a /t/a; cat /t/data/file
        stat -c %U /t; cat /dev/zero 2>&1 >/t/all | grep -o 'No space'; rm /t/all
    """
    volumes = ["tmpfs:/app/node_modules", "tmpfs:/app/built", ".:/app", "data:/t/data", "tmpfs:/t"]
    result = keyweir.run(script, user="agent", memory="128M", volumes=volumes)
    assert (result.returncode, result.stdout) == (0, "from the host\nagent\nNo space\n"), result
    assert not list(keyweir.folder.glob("*/a"))


@pytest.mark.vm
def test_a_tmpfs_needs_no_other_volume(keyweir):
    result = keyweir.run("stat -f -c %T /s; stat -c %U /s", user="agent", volumes=["tmpfs:/s"])
    assert result.stdout == "tmpfs\nagent\n", result.stderr
