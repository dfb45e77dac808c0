"""`hide` under `wrap` and in volumes, and what git makes of covered files."""
import pytest

from lab import sandboxfile

CANARY = "CanaryCredential0123456789"


@pytest.mark.parametrize(
    "key, entry, fix",
    [
        ("hide", "*.pem", "name each file"),
        ("hide", "keys/{a,b}", "name each file"),
        ("hide", "$HOME/.secrets", "write ~/"),
        ("hide", "~root/.secrets", "write ~/"),
        ("expose", "~/.ssh/id_*", "name each file"),
        ("expose", "DB_PASS", "$NAME"),
        ("expose", ".aws", "write ~/.aws"),
    ],
)
def test_an_entry_that_cannot_work_is_refused_with_the_fix(keyweir, key, entry, fix):
    keyweir.write(keyweir.home / ".aws/config", "")
    keyweir.write("Sandboxfile", sandboxfile(**{key: [entry]}))
    result = keyweir("check")
    assert result.returncode == 2 and f"'{key}'" in result.stderr and fix in result.stderr


def test_an_odd_name_is_hidden_and_a_missing_one_is_named(keyweir):
    keyweir.write("[id]/$key", CANARY)
    result = keyweir.wrap("cat ./*/*key", hide=["[id]/$key", "absent"])
    assert (result.returncode, result.stdout) == (0, "")
    assert "absent, which does not exist" in result.stderr


@pytest.mark.vm
def test_hide_covers_its_paths_in_volumes(keyweir):
    for name in "private.txt", "keys/a", "open.txt":
        keyweir.write(name, CANARY)
    result = keyweir.run(
        "cd /app; cat private.txt && ls keys && cat open.txt; echo x >private.txt",
        volumes=[".:/app"],
        hide=["private.txt", "keys"],
    )
    assert result.stdout == CANARY, result.stderr
    assert (keyweir.folder / "private.txt").read_text() == CANARY
