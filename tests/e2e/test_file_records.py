"""The log's record of what a guest does in its volumes."""
import hashlib

import pytest

pytestmark = pytest.mark.vm
MIB = 1 << 20


def digest(data):
    return hashlib.sha256(data).hexdigest()


def test_each_change_has_its_size_and_hash(keyweir):
    keyweir.config = {"audit": {"file_reads": "1K"}}
    keyweir.write("old", "before")
    keyweir.write("small", "x")
    keyweir.write("data", "x" * 2000)
    script = (
        r"cd /app; cat small data data >/dev/null; printf one >a; mv a b; rm old; ln -s b link;"
        r"head -c 5M /dev/zero >large; printf x >Sandboxfile; printf x >$(printf 'odd\033\377');"
        "exec 3>open; printf unclosed >&3; sleep 1000 &"
    )
    result = keyweir.run(script, volumes=[".:/app"])
    assert result.returncode == 0, result.stderr
    records = keyweir.log.find("file")
    assert [(r["action"], r["path"], r["size"], r["sha256"]) for r in records] == [
        (action, f"/app/{name}", len(data), digest(data))
        for action, name, data in [
            ("read", "data", b"x" * 2000),
            ("write", "a", b"one"),
            ("rename", "b", b"one"),
            ("delete", "old", b"before"),
            ("write", "link", b"b"),
            ("write", "large", bytes(5 * MIB)),
            ("write", "Sandboxfile", b"x"),
            ("write", r"odd\x1b\xff", b"x"),
            ("write", "open", b"unclosed"),
        ]
    ]
    assert records[2]["old_path"] == "/app/a"
    assert records[2]["host_path"] == str(keyweir.folder / "b")
    assert [r["path"] for r in records if r.get("shadowed")] == ["/app/Sandboxfile"]
    shown = keyweir("audit", "show", keyweir.log.path).stdout
    assert "rename /app/a to /app/b" in shown and "\033" not in shown
    assert keyweir("audit", "verify", keyweir.log.path).returncode == 0


def test_an_install_is_counted_and_hides_no_other_change(keyweir):
    script = (
        "cd /app; for p in $(seq 8); do mkdir -p node_modules/$p; for f in $(seq 50); do "
        "echo x >node_modules/$p/$f; done; done; echo x >code.js"
    )
    assert keyweir.run(script, volumes=[".:/app"]).returncode == 0
    records = keyweir.log.find("file", action="write")
    installed = [r for r in records if r["path"].startswith("/app/node_modules")]
    assert len(installed) < 100
    assert sum(r.get("files", 1) for r in installed) == 400
    assert sum(r["size"] for r in installed) == 800
    assert [r["sha256"] for r in records if r not in installed] == [digest(b"x\n")]
