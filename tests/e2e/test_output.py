"""The status is 0 only if all output was written."""
import os
import re
import resource
import signal

import pytest

from lab import wait_for
from lab.api import Daemon
from lab.failing_calls import FailingCalls

KEY = "sk-proj-CanaryRealValue0123456789"
GAP = re.compile(rb"\nkeyweir: (\d+) bytes of output were dropped here[^\n]*\n")


def arguments_for(keyweir, how):
    """With a secret, since a wrapped command otherwise writes to the file itself."""
    keyweir.env["OPENAI_API_KEY"] = KEY
    if how == "exec":
        return keyweir.detach(["sleep", "600"]).arguments
    return lambda command: keyweir.arguments(
        how, command, allow=["api.openai.com"], secrets=["OPENAI_API_KEY"]
    )


def into(keyweir, path, arguments, stream="stdout", **options):
    with open(path, "w") as file:
        process = keyweir.popen(*arguments, **{stream: file}, **options)
    return process.wait(), process.stderr_file.read_text()


@pytest.mark.parametrize(
    "how", ["wrap", *(pytest.param(how, marks=pytest.mark.vm) for how in ("run", "exec"))]
)
def test_a_full_disk_fails_the_command(keyweir, how):
    arguments = arguments_for(keyweir, how)
    status, words = into(keyweir, "/dev/full", arguments("echo result"))
    assert status == 125 and "standard output is lost: No space left" in words
    assert how == "exec" or keyweir.log.wait("stop")["exit"] == 125
    assert into(keyweir, "/dev/full", arguments("echo a >&2"), "stderr")[0] == 125
    with open("/proc/self/mem", "rb") as unreadable:  # nothing is mapped at 0, which gives EIO
        process = keyweir.popen(*arguments("cat"), stdin=unreadable)
    assert process.wait() != 0 and "Input/output error" in process.stderr_file.read_text()


@pytest.mark.parametrize("call", ["write", "close"])
def test_an_io_error_fails_the_command(keyweir, call):
    FailingCalls(keyweir).order(call, "/result")
    status, words = into(keyweir, keyweir.folder / "result", arguments_for(keyweir, "wrap")("id"))
    assert status == 125 and "Input/output error" in words
    assert call == "write" or into(keyweir, keyweir.folder / "result", ["check"])[0] == 125


def test_output_that_is_too_large_or_has_nowhere_to_go_is_no_success(keyweir):
    arguments = arguments_for(keyweir, "wrap")
    status, words = into(
        keyweir,
        keyweir.folder / "result",
        arguments("head -c 2000001 /dev/zero"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000000, 2000000)),
    )
    assert status == 125 and "File too large" in words
    assert keyweir.popen(*arguments("echo result"), preexec_fn=lambda: os.close(1)).wait() == 125
    unread = keyweir.popen(*arguments("read go; echo result"))
    unread.stdout.close()
    unread.stdin.close()
    assert unread.wait() == 128 + signal.SIGPIPE


def test_a_slow_reader_gets_everything(keyweir):
    process = keyweir.popen(*arguments_for(keyweir, "wrap")("seq 15000; touch done"))
    wait_for((keyweir.folder / "done").exists)
    assert process.stdout.read().split() == [b"%d" % n for n in range(1, 15001)]
    assert process.wait() == 0


def test_every_command_that_prints_fails_on_a_full_disk(keyweir):
    keyweir.wrap("curl a.example", allow=["b.example"])
    commands = """--version, --help, run --help, daemon --help, selftest --help, selftest --list,
        audit --help, check, explain b.example, ls --json, image ls --json, disk ls --json,
        apparmor, suggest, audit ls, audit show, audit show --json, audit show --summary,
        audit show -f, audit verify, audit key, audit report, audit report -o stdout, audit serve,
        audit export --format csv, audit export --format ocsf, audit replay -f Sandboxfile,
        wrap -f Sandboxfile --audit - -- true"""
    (keyweir.folder / "stdout").symlink_to("/proc/self/fd/1")
    for command in commands.split(","):
        with open("/dev/full", "w") as full:
            process = keyweir.popen(*command.split(), stdout=full)
        assert process.wait(20) == 125, command
        assert "cannot write" in process.stderr_file.read_text(), command


@pytest.mark.parametrize("call", ["write", "fsync", "rename"])
def test_a_report_that_cannot_be_written_leaves_the_old_one(keyweir, call):
    keyweir.wrap("true")
    page = keyweir.write("pages/page.html", "old")
    (keyweir.folder / "link").symlink_to(page)
    calls = FailingCalls(keyweir)
    calls.order(call, "page.html")
    assert keyweir("audit", "report", "-o", "link").returncode == 125
    assert os.listdir(page.parent) == ["page.html"] and page.read_text() == "old"
    calls.withdraw(call)
    assert keyweir("audit", "report", "-o", "link").returncode == 0 and "<html" in page.read_text()


@pytest.mark.parametrize("call", ["write", "close"])
def test_init_leaves_no_part_of_a_file(keyweir, call):
    FailingCalls(keyweir).order(call, "Sandboxfile")
    assert keyweir("init").returncode == 125 and not os.listdir(keyweir.folder)


@pytest.mark.vm
def test_a_detached_sandboxs_output_keeps_its_end_and_its_predecessors(keyweir):
    file, size = keyweir.state / "logs/job.out", 21 << 20
    client = Daemon(keyweir).local
    keyweir.run("echo first run", options=["-d", "--id", "job"])
    keyweir.log.wait("stop")
    wait_for(lambda: "job" not in keyweir("ls").stdout)
    box = keyweir.detach(
        f"until [ -e /go ]; do sleep 0.1; done; head -c {size} /dev/zero; echo the end",
        options=["--id", "job"],
    )
    with client.open("GET", "/v1/sandboxes/job/output?follow=true") as follower:
        box.exec("touch /go")
        followed = follower.read()
    for output in file.read_bytes(), followed, client("GET", "/v1/sandboxes/job/output").body:
        assert output.startswith(b"first run\n") and output.endswith(b"the end\n")
        assert output.count(0) + sum(map(int, GAP.findall(output))) == size
    assert file.stat().st_size <= 16 << 20
