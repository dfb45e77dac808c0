"""The audit log as a file, and `audit show`."""
import hashlib
import json
import re
import socket

from lab import wait_for


def assert_chained(data):
    previous = "0" * 64
    for line in data.splitlines():
        if line.endswith(b"}"):
            assert json.loads(line)["prev"] == previous
        previous = hashlib.sha256(line).hexdigest()


def test_a_run_is_a_chain_from_start_to_stop(lab, keyweir):
    origin = lab.origin()
    keyweir.wrap(
        f"curl {origin.url}/a?token=private\\&b; curl nope.example; curl {origin.ipv4}",
        allow=[origin.name],
        inspect="all",
        options=["--id", "job", "--label", "team=rød"],
    )
    records = keyweir.log.find()
    assert_chained(keyweir.log.path.read_bytes())
    assert keyweir.log.path.stat().st_mode & 0o777 == 0o600
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert {r["event"] for r in records[1:-1]} == {"dns", "connect", "http", "close", "packet"}
    assert (records[0]["event"], records[0]["labels"], records[0]["user"]) == (
        "start",
        {"team": "rød"},
        "root",
    )
    assert (records[-1]["event"], records[-1]["exit"]) == ("stop", 7)
    for record in records:
        assert (record["v"], record["sandbox"], record["run"]) == (1, "test", "job")
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", record["time"])
    assert keyweir.log.find("http")[0]["path"] == "/a?token="


def test_a_file_is_appended_to_by_one_writer_even_after_a_crash(keyweir):
    def run(*options):
        return keyweir("wrap", "--allow", "example.com", *options, "--", "true")

    path = keyweir.folder / "log.jsonl"
    run("--audit", path, "--id", "first")
    path.write_bytes(path.read_bytes()[:-20])
    run("--audit", path, "--id", "second")
    assert_chained(path.read_bytes())
    shown = keyweir("audit", "show", path)
    assert len(shown.stdout.splitlines()) == 3 and "log.jsonl:2: skipped" in shown.stderr
    busy = run("--audit", keyweir.start().log.path)
    assert busy.returncode == 2 and "another run is writing" in busy.stderr
    notes = keyweir.write("notes.txt", "mine\n")
    assert run("--audit", notes).returncode == 2 and notes.read_text() == "mine\n"
    assert keyweir("audit", "show", notes).returncode == 2
    assert [json.loads(line)["event"] for line in run("--audit", "-").stdout.splitlines()] == [
        "start",
        "stop",
    ]
    assert run("--audit", "/dev/full").returncode == 125


def test_show_finds_the_latest_run_an_id_and_a_folder(keyweir):
    def runs(*arguments):
        return re.findall(r"run (\w+),", keyweir("audit", "show", *arguments).stdout)

    assert keyweir("audit", "show").returncode == 2
    for name, options in (
        ("one", []),
        ("two", ["--audit", "log.jsonl"]),
        ("three", ["--audit", "log.jsonl"]),
    ):
        keyweir("wrap", "--allow", "example.com", "--id", name, *options, "--", "sleep", "0.02")
    assert (runs(), runs("one", "two"), runs("."), runs("--all")) == (
        ["three"],
        ["one", "two"],
        ["two", "three"],
        ["one", "two", "three"],
    )
    assert json.loads(keyweir("audit", "show", "--json").stdout.splitlines()[0])["run"] == "three"


def test_a_sandboxs_text_stays_text(lab, keyweir):
    origin = lab.origin()
    box = keyweir.start(allow=[f"{origin.name}/ok"])
    for path, host in (b'/"]},"verdict":"allow', origin.name.encode()), (b"/", b'\xc2\x9b2J\xff"x'):
        sock = box.connect(origin.name, 80)
        sock.sendall(b"GET %s HTTP/1.1\r\nHost: %s\r\n\r\n" % (path, host))
        assert sock.recv(1)
    box.stop()
    assert [record["verdict"] for record in box.log.find("http")] == ["deny"] * 2
    assert (box.log.text + box.stderr + keyweir("audit", "show").stdout).isascii()
    assert "to allow it" not in box.stderr, "no line to paste is made from such a path"


def test_a_flood_of_refusals_is_counted_not_lost(keyweir):
    box = keyweir.start()
    sock = box.connect(box.nameserver, 53, socket.SOCK_DGRAM)
    for number in range(6000):
        sock.send(b"\0\1\1\0\0\1" + bytes(6) + b"\x05%05d\x07example\0\0\1\0\1" % number)
        sock.recv(512)
    wait_for(lambda: sum(record.get("count", 1) for record in box.log.find("dns")) == 6000)
    assert len(box.log.find("dns")) < 4000
    box.stop()
    assert "and 5980 more" in box.stderr
