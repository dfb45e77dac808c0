"""What is sealed is on the disk, and a disk that fails ends the run."""
import os

import pytest

from lab import wait_for
from lab.failing_calls import FailingCalls


def test_each_seal_is_synced_and_no_request_waits_for_that(lab, keyweir):
    calls, origin = FailingCalls(keyweir), lab.origin()
    calls.order("stall", ".jsonl")
    box = keyweir.start(allow=[origin.name])
    log = box.log.path
    sealed = wait_for(lambda: calls.sizes("stalled").get(log), timeout=10)
    assert b'"event":"seal"' in log.read_bytes()[:sealed]
    assert box.request(origin.url).status == 200 and box.log.wait("http")
    box.process.stdin.close()
    box.log.wait("stop")
    assert box.process.poll() is None
    calls.withdraw("stall")
    assert box.stop() == 0
    synced = calls.sizes()
    assert synced[log] == log.stat().st_size and {log.parent, keyweir.state / "keys"} <= set(synced)


def test_a_sync_that_fails_ends_the_run(keyweir):
    FailingCalls(keyweir).order("fsync", ".jsonl")
    for command in "true", "sleep 20":
        result = keyweir.wrap(command)
        assert result.returncode == 125 and "to the disk: Input/output error" in result.stderr


def rotating(keyweir):
    """Runs a sandbox whose log is rotated."""
    keyweir.config["audit"] = {"rotate": "64K"}
    return keyweir("wrap", "--id", "job", "--allow", "a.example", "--", "true", "x" * 70000)


def test_a_rotated_part_is_synced(keyweir):
    calls, log = FailingCalls(keyweir), keyweir.state / "logs/job.jsonl"
    assert rotating(keyweir).returncode == 0
    part, synced = log.with_suffix(".jsonl.part1"), calls.sizes()
    assert (synced[part], synced[log]) == (part.stat().st_size, log.stat().st_size)


@pytest.mark.parametrize("call, part", [("rename", "part1"), ("fsync", "part1"), ("write", "job")])
def test_a_rotation_that_fails_is_no_success(keyweir, call, part):
    calls = FailingCalls(keyweir)
    calls.include_netd(keyweir)
    calls.order(call, part)
    result = rotating(keyweir)
    assert result.returncode == 125 and "Input/output error" in result.stderr


def test_a_pipe_that_nobody_reads_any_more_takes_no_records(keyweir):
    os.mkfifo(keyweir.folder / "pipe")
    process = keyweir.popen("wrap", "--allow", "a.example", "--audit", "pipe", "--", "cat")
    with open(keyweir.folder / "pipe") as pipe:
        assert '"event":"start"' in pipe.readline()
    process.stdin.close()
    assert process.wait() == 125 and "Broken pipe" in process.stderr_file.read_text()


def test_zeros_that_a_crash_left_are_no_forgery(keyweir):
    arguments = keyweir.arguments("wrap", "true")
    keyweir(*arguments)
    start = keyweir.log.text.splitlines(keepends=True)[0]
    keyweir.log.path.write_text(start + "\0" * 300)
    assert keyweir("audit", "verify").returncode == 3
    keyweir(*arguments)
    assert keyweir("audit", "verify", keyweir.log.path).returncode == 3


def test_shipping_fails_if_records_are_rejected_or_its_progress_cannot_be_kept(lab, keyweir):
    collector = lab.origin()
    rejection = {"partialSuccess": {"rejectedLogRecords": "1"}}
    collector.routes["/picky"] = lambda exchange, request: exchange.reply(rejection)
    keyweir.wrap("true")
    keyweir.config["audit"] = {"sinks": [f"otlp+http://{collector.ipv4}:80/picky"]}
    result = keyweir("audit", "ship")
    assert result.returncode == 125 and "for good" in result.stderr and "lacks" not in result.stderr

    keyweir.config["audit"] = {"sinks": [f"otlp+http://{collector.ipv4}:80/other"]}
    folder = keyweir.state / "shipped"
    fill = f"mount -t tmpfs -o size=4k t {folder}; head -c 4096 /dev/zero >{folder}/fill"
    keyweir.prefix = ["unshare", "--mount", "sh", "-ec", f'{fill}; exec "$@"', "sh"]
    result = keyweir("audit", "ship")
    assert result.returncode == 125 and "No space left" in result.stderr
    keyweir.prefix = []
    assert keyweir("audit", "ship").returncode == 0 and b"final" in collector.requests[-1].body
