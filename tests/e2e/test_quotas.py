"""A guest that takes too much hurts itself alone, and its user is told which limit it hit.

A rate is shown by work that it keeps from finishing sooner, which a slow machine cannot fail.
"""
import time

import pytest

from lab import wait_for

vm = pytest.mark.vm


@vm
def test_a_memory_hog_a_full_disk_and_a_fork_bomb_leave_the_sandbox_usable(keyweir):
    box = keyweir.detach(memory="128M", disk="64M", user="agent")
    hog = box.exec(["tail", "/dev/zero"])
    assert hog.returncode == 137 and "128M of memory" in hog.stderr
    full = box.exec("cat /dev/zero >/tmp/fill")
    assert "No space left" in full.stderr and "disk of 64M; raise 'disk'" in full.stderr
    box.sh("rm /tmp/fill")
    box.exec("bomb() { bomb | bomb & sleep 100; }; bomb >/dev/null 2>&1 &")
    wait_for(lambda: "processes and threads" in box.output, timeout=100)
    assert box.exec(["echo", "alive"]).stdout == "alive\n"
    box.stop()
    for limit in "memory", "disk", "processes":
        assert box.log.find("finding", kind=f"limit_{limit}")


@vm
def test_a_kept_disk_that_is_full_still_boots(keyweir):
    keys = {"persist": True, "disk": "64M"}
    keyweir.run("cat /dev/zero >/fill; sync; for i in $(seq 99); do echo x >/$i; done", **keys)
    result = keyweir.run("rm /fill && echo room", **keys)
    assert result.stdout == "room\n", result.stderr


@pytest.mark.parametrize("how", ["wrap", pytest.param("run", marks=vm)])
def test_a_timeout_ends_even_a_command_that_ignores_it(keyweir, how):
    result = keyweir(*keyweir.arguments(how, "trap '' TERM; sleep 1000", timeout="3s"))
    assert result.returncode == 124 and "'timeout' of 3 s" in result.stderr
    assert keyweir.log.find("stop", exit=124) and keyweir.log.find("finding", kind="limit_timeout")


@vm
def test_a_sandbox_is_idle_only_when_nothing_happens(keyweir):
    work = "timeout 5 sh -c 'while :; do :; done'; echo worked; cat"
    box = keyweir.detach(work, idle_timeout="2s")
    wait_for(lambda: "worked" in box.output, timeout=60)
    box.sh("sleep 5")
    stop = box.log.wait("stop")
    assert stop["exit"] == 124 and "'idle_timeout' of 2 s" in stop["reason"]


@vm
def test_the_disk_rate_holds(keyweir):
    write = "dd if=/dev/zero of=/file bs=256K count=16 oflag=direct"
    assert keyweir.run(write, disk_rate="1M/s").returncode == 0
    assert keyweir.log.find("exec", argv=["sh", "-c", write])[0]["ms"] > 3000


@pytest.mark.parametrize("how", ["wrap", pytest.param("run", marks=vm)])
def test_the_network_rate_holds_in_each_direction(lab, keyweir, how):
    origin = lab.origin()
    box = keyweir.start(how, allow=[origin.name], network_rate="1M/s")
    for command in (
        f"curl -sS http://{origin.name}/bytes/{3 << 20} | wc -c",
        f"head -c 3M /dev/zero | curl -sS --data-binary @- http://{origin.name}/upload",
    ):
        began = time.monotonic()
        assert str(3 << 20) in box.sh(command, check=True).stdout
        assert time.monotonic() - began > 1.9, "a second's worth may come at once"


@pytest.mark.parametrize(
    "key, value, says",
    [
        ("disk", "1M", "from 64M to 1T"),
        ("disk_rate", "fast", "bytes a second"),
        ("network_rate", "10M", "bytes a second"),
        ("idle_timeout", "soon", "or 'never'"),
        ("ports", ["80/udp"], "only TCP"),
        ("ports", ["70000:80"], "8080:80"),
        ("ports", [str(port) for port in range(1, 66)], "at most 64"),
        ("image", "two words", "no image's name"),
        ("image", "--tls-verify=false", "no image's name"),
    ],
)
def test_a_wrong_value_is_explained(keyweir, key, value, says):
    result = keyweir.run("true", **{key: value})
    assert result.returncode == 2 and says in result.stderr and "Sandboxfile:" in result.stderr
