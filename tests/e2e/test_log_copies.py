"""`audit verify` on what sinks and containers' runtimes keep of a log."""
import itertools
import json
import subprocess

import pytest

from lab import Keyweir, read_to_end, wait_for


@pytest.fixture(scope="module")
def copies(shared_lab):
    """Two runs with one ID, as each of several keepers has them; and the public key."""
    collector, server, streams = shared_lab.origin(), shared_lab.site(), []
    server.tcp(514, lambda sock: streams.append(read_to_end(sock).decode()))
    otlp = f"otlp+http://{collector.ipv4}:80"
    sinks = [f"{otlp}/plain", f"{otlp}/ocsf?format=ocsf", f"syslog+tcp://{server.ipv4}"]
    labels = ["--label", "a=1", "--label", "a=\u00e9/\n"]
    outputs = []
    for number in 1, 2:
        with Keyweir(shared_lab) as keyweir:
            if number == 1:
                key = keyweir("audit", "key").stdout
                private = (keyweir.state / "keys/seal.key").read_text()
            keyweir.config["audit"] = {
                "sinks": sinks,
                "key_file": str(keyweir.write("key", private)),
            }
            arguments = ["--id", "job", "--allow", "a.example", "--audit", "-", *labels]
            command = ["curl", f"denied{number}.example"]
            outputs.append(keyweir("wrap", *arguments, "--", *command, stderr=subprocess.STDOUT))
    wait_for(lambda: "".join(streams).count('"final":true') == 2)
    posts = [r.body.decode() for r in collector.requests if r.path == "/plain"]
    bodies = [
        record["body"]["stringValue"]
        for post in posts
        for record in json.loads(post)["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
    ]
    second = max(i for i, body in enumerate(bodies) if '"event":"start"' in body)
    pairs = itertools.zip_longest(bodies[:second], bodies[second:])
    mixed = [body for pair in pairs for body in pair if body]
    printed = "".join(output.stdout for output in outputs).splitlines()
    return key, {
        "bodies": bodies,
        "interleaved and repeated": mixed[:5] + mixed[2:],
        "spaced": [json.dumps(json.loads(body), ensure_ascii=False) for body in bodies],
        "rsyslog": [f"Mar  1 10:00:00 node keyweir {body}" for body in bodies],
        "syslog's stream": ["".join(streams)],
        "OTLP": posts,
        "kubectl": printed,
        "kubectl with prefixes": [f"[pod/a/b] 2026-03-01T10:00:00Z {line}\r" for line in printed],
        "docker's file": [json.dumps({"log": f"{line}\n", "stream": "stdout"}) for line in printed],
        "OCSF": [r.body.decode() for r in collector.requests if r.path == "/ocsf"],
    }


def verify(keyweir, key, lines):
    file = keyweir.write("copy", "\n".join(lines) + "\n")
    return keyweir("audit", "verify", "--key", keyweir.write("pub", key), file)


def test_each_kind_of_copy_verifies_unless_it_was_changed(keyweir, copies):
    key, kinds = copies
    for kind, lines in kinds.items():
        result = verify(keyweir, key, lines)
        if kind == "OCSF":
            assert result.returncode == 2 and "OCSF" in result.stderr
            continue
        assert result.returncode == 0 and "of 2 runs" in result.stdout, (kind, result)
        changed = verify(keyweir, key, [line.replace("denied1", "allowed") for line in lines])
        assert changed.returncode == 1 and "altered" in changed.stdout, (kind, changed)


def test_a_copy_is_held_to_the_same_standard(keyweir, copies):
    key, lines = copies[0], copies[1]["rsyslog"]
    forged = lines[1].replace('"time":"2', '"time":"3')
    for number, changed in [
        (2, [lines[0], *lines[2:]]),
        (2, [lines[0], forged, *lines[1:]]),
        (2, [lines[0], lines[1].replace('"user":"root"', '"user":"other"'), *lines[2:]]),
        (len(lines) + 1, [*lines, forged.replace('"job"', '"new"').replace("prev", "p")]),
    ]:
        result = verify(keyweir, key, changed)
        assert result.returncode == 1 and "altered" in result.stdout, result
        assert f"copy:{number}:" in result.stdout
    assert verify(keyweir, key, lines[:-1]).returncode == 3


def test_a_copy_may_come_through_a_pipe(keyweir, copies):
    arguments = ["audit", "verify", "--key", keyweir.write("pub", copies[0]), "/dev/stdin"]
    assert keyweir(*arguments, input="\n".join(copies[1]["kubectl"])).returncode == 0


def test_a_runs_own_file_is_never_taken_for_a_copy(keyweir):
    keyweir.wrap("true")
    keyweir.log.path.write_text(keyweir.log.text + "keyweir: added\n")
    assert keyweir("audit", "verify").returncode == 1


def test_one_line_with_a_prefix_makes_no_copy(keyweir):
    keyweir.wrap("true")
    for prefix in " ", "note ":
        log = keyweir.write("log", prefix + keyweir.log.text)
        assert keyweir("audit", "verify", log).returncode == 1


def test_another_hosts_log_has_an_unknown_key_and_is_still_checked(keyweir, copies):
    lines = copies[1]["kubectl"]
    log = keyweir.write("copy", "\n".join(lines))
    assert "unknown key" in keyweir("audit", "verify", log).stderr
    keyweir("audit", "key")
    result = keyweir("audit", "verify", log)
    assert result.returncode == 1 and "unknown key" in result.stdout
    assert "altered" not in result.stdout
    assert '"status":"unknown key"' in keyweir("audit", "report", log).stdout
    log.write_text(log.read_text().replace("denied2", "allowed"))
    assert "altered" in keyweir("audit", "verify", log).stdout


def test_the_longest_arguments_are_one_whole_record(keyweir):
    arguments = ["\x01" * 100_000] * 15
    assert keyweir.wrap(["true", *arguments]).returncode == 0
    assert keyweir("audit", "verify").returncode == 0
    shown = keyweir("audit", "show", "--json", "--event", "start").stdout
    assert json.loads(shown)["argv"][1:] == arguments
