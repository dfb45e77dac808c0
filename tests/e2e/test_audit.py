"""The audit log as a file, and `audit show`."""
import hashlib
import json
import re
import os
import pty
import socket
import time

import jsonschema
import pytest

from lab import REPOSITORY, wait_for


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
    assert {r["event"] for r in records[1:-2]} - {"seal"} == {
        "dns",
        "connect",
        "http",
        "close",
        "packet",
    }
    assert (records[0]["event"], records[0]["labels"], records[0]["user"]) == (
        "start",
        {"team": "rød"},
        "root",
    )
    assert (records[-2]["event"], records[-2]["exit"]) == ("stop", 7)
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
    assert len(shown.stdout.splitlines()) == 6 and "log.jsonl:3: skipped" in shown.stderr
    assert keyweir("audit", "verify", path).returncode == 3
    busy = run("--audit", keyweir.start().log.path)
    assert busy.returncode == 2 and "another run is writing" in busy.stderr
    notes = keyweir.write("notes.txt", "mine\n")
    assert run("--audit", notes).returncode == 2 and notes.read_text() == "mine\n"
    assert keyweir("audit", "show", notes).returncode == 2
    assert [json.loads(line)["event"] for line in run("--audit", "-").stdout.splitlines()] == [
        "start",
        "stop",
        "seal",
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


def shown(keyweir, *options):
    result = keyweir("audit", "show", "--json", *options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_filters_choose_what_a_plain_search_would(lab, keyweir):
    api, other = lab.origin("api.openai.com"), lab.origin()
    keyweir.env["OPENAI_API_KEY"] = "sk-CanaryRealValue"
    for id, team in ("one", "rød"), ("two", "blue"):
        keyweir(
            *("wrap", "--id", id, "--label", f"team={team}", "--secret", "OPENAI_API_KEY"),
            *("--allow", api.name, "--", "sh", "-c"),
            f'curl {api.url} -H "Api-Key: $OPENAI_API_KEY"; curl {other.url}; curl {other.ipv4}',
        )
    records = shown(keyweir, "--all")
    schema = json.loads((REPOSITORY / "docs/audit.schema.json").read_text())
    for record in records:
        jsonschema.validate(record, {**schema, "additionalProperties": False})
    for options, wanted in [
        ("--sandbox one", lambda r: r["run"] == "one"),
        ("--label team=rød --event dns", lambda r: (r["run"], r["event"]) == ("one", "dns")),
        ("--host API.openai.com.", lambda r: r.get("host") == api.name),
        ("--host *.example.com", lambda r: r.get("host") == other.name),
        (f"--host {other.ipv4}", lambda r: r.get("ip") == other.ipv4),
        ("--secret OPENAI_API_KEY", lambda r: "secrets" in r),
        ("--verdict deny --sandbox default", lambda r: r.get("verdict") == "deny"),
        ("--event stop --event http", lambda r: r["event"] in ("stop", "http")),
    ]:
        expected = list(filter(wanted, records))
        assert expected and shown(keyweir, "--all", *options.split()) == expected, options
    (totals,) = shown(keyweir, "--all", "--summary")
    assert totals["secrets"] == {"OPENAI_API_KEY": {"requests": 2}}
    assert totals["hosts"][api.name]["sent"] == sum(
        r["sent"] for r in records if r["event"] == "close"
    )
    assert api.name in keyweir("audit", "show", "--summary").stdout
    runs = json.loads(keyweir("audit", "ls", "--json").stdout)
    assert [(run["id"], run["exit"]) for run in runs] == [("one", 7), ("two", 7)]


@pytest.mark.parametrize(
    "options, seqs",
    [
        (["--at", "2026-03-01 15:32"], [2, 3]),
        (["--at", "2026-03-01T14:32:59.5Z"], [3]),
        (["--since", "2026-03-01T16:32+02:00"], [2, 3, 4, 5]),
        (["--until", "2026-03-01"], [1, 2, 3, 4]),
        (["--since", "10m"], []),
        (["--since", "2026-03-01 15:33", "--until", "2026-03-01 16:00"], [4]),
    ],
)
def test_times_are_local_and_take_in_all_of_their_unit(keyweir, options, seqs):
    times = "14:31:59.999", "14:32:00.000", "14:32:59.999", "14:33:00.000", "23:00:00.000"
    lines = (
        f'{{"v":1,"seq":{n},"time":"2026-03-01T{t}Z","event":"dns"}}\n'
        for n, t in enumerate(times, 1)
    )
    keyweir.env["TZ"] = "CET-1"
    log = keyweir.write("log", "".join(lines))
    assert [record["seq"] for record in shown(keyweir, log, *options)] == seqs
    assert "15:31:59.999" in keyweir("audit", "show", log).stdout


@pytest.mark.parametrize(
    "options",
    [
        "--at noon",
        "--at 2026-02-31",
        "--since 1m --until 2m",
        "--verdict denied",
        "--event web",
        "--label x",
        "--host a/b",
    ],
)
def test_a_wrong_filter_is_refused(keyweir, options):
    keyweir.wrap("true")
    assert keyweir("audit", "show", *options.split()).returncode == 2


def test_colour_is_only_for_a_terminal(keyweir):
    keyweir.wrap("curl nope.example")
    ours, theirs = pty.openpty()
    keyweir.popen("audit", "show", stdout=theirs).wait()
    assert b"\033[31mdeny" in os.read(ours, 65536) and "\033" not in keyweir("audit", "show").stdout
    os.close(ours), os.close(theirs)


def test_following_goes_through_rotations_to_the_runs_end(keyweir):
    keyweir.config["audit"] = {"rotate": "4K"}
    script = "read _; for i in $(seq 40); do curl -s n$i.example; done"
    run = keyweir.popen("wrap", "--id", "job", "--allow", "a.example", "--", "sh", "-c", script)
    wait_for(lambda: keyweir("audit", "show", "job").stdout)
    follower = keyweir.popen("audit", "show", "--follow", "--json", "job")
    lines = [follower.stdout.readline()]
    run.communicate(b"\n")
    lines += follower.stdout.readlines()
    assert follower.wait() == 0 and len(list(keyweir.state.glob("logs/job.jsonl.*"))) > 3
    assert_chained(b"".join(lines))
    assert json.loads(lines[-1])["final"] and keyweir("audit", "verify", "job").returncode == 0
    (keyweir.state / "logs/job.jsonl.part2").rename(keyweir.folder / "gone")
    result = keyweir("audit", "verify", "job")
    assert result.returncode == 1 and "removed" in result.stdout and "part2" in result.stderr
    gone = (keyweir.folder / "gone").read_text().count("\n")
    assert len(shown(keyweir, *keyweir.state.glob("logs/*"))) == len(lines) - gone


def test_old_logs_go_unless_a_sink_lacks_them(keyweir):
    def run(id):
        keyweir("wrap", "--id", id, "--allow", "a.example", "--", "true")
        return {path.stem for path in keyweir.state.glob("logs/*")}

    keyweir.write("Sandboxfile", "sandboxes: {t: }")
    run("old"), run("recent")
    os.utime(keyweir.state / "logs/old.jsonl", (0, time.time() - 91 * 86400))
    keyweir.config["audit"] = {"retain": "90d", "sinks": ["syslog+tcp://127.0.0.1:9"]}
    assert run("a") == {"old", "recent", "a"}
    del keyweir.config["audit"]["sinks"]
    assert run("b") == {"recent", "a", "b"} == set(os.listdir(keyweir.state / "origins"))


def test_a_range_may_end_later_today(keyweir):
    keyweir.wrap("true")
    keyweir.env["TZ"] = "UTC"
    since, until = (time.strftime("%H:%M", time.gmtime(time.time() + s)) for s in (-3600, 3600))
    assert shown(keyweir, "--since", since, "--until", until) == keyweir.log.find()


def test_a_damaged_log_hides_neither_its_rest_nor_other_logs(keyweir):
    for id in "one", "two":
        keyweir("wrap", "--id", id, "--allow", "a.example", "--", "true")
    with open(keyweir.state / "logs/one.jsonl", "r+b") as file:
        file.write(bytes(100))
    keyweir.write(keyweir.state / "logs/zeros.jsonl", "\0" * (9 << 20))
    assert sorted(r["run"] for r in shown(keyweir, "--all")) == ["one"] * 2 + ["two"] * 3
    result = keyweir("audit", "verify", "--all")
    assert result.returncode == 1 and result.stdout.count("altered") == 2
    assert keyweir("audit", "report", "two", "-o", keyweir.state / "logs/two.jsonl").returncode == 2


def test_following_a_killed_run_ends(keyweir):
    box = keyweir.start()
    follower = keyweir.popen("audit", "show", "--follow")
    follower.stdout.readline()
    box.process.kill()
    assert follower.wait(20) == 0 and "not closed" in follower.stderr_file.read_text()


def test_a_run_cannot_log_without_end(keyweir):
    keyweir.config["audit"] = {"limit": "8K"}
    result = keyweir.wrap("while :; do curl -s a.example; done")
    assert result.returncode == 125 and "audit.limit" in result.stderr
    assert keyweir("audit", "verify").returncode == 0
