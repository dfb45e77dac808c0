"""What a command sent before it ended arrives, or the status says that it did not."""
import socket
import threading
import time

import psutil
import pytest

from lab import wait_for

# Fills every buffer on the way to the origin, and exits while they are full.
SEND_UNTIL_FULL = """
import select, socket, sys
sock, sent = socket.create_connection((sys.argv[1], 7000)), 0
sock.setblocking(False)
while select.select([], [sock], [], 0.5)[1]:
    sent += sock.send(bytes(65536))
print(sent, flush=True)
sys.exit(int(sys.argv[2]))
"""


def start_sender(lab, keyweir, status):
    """The origin reads nothing until `released` is set, and then all that it can."""
    site, released, outcomes = lab.site(), threading.Event(), []

    def read_when_released(sock):
        count = 0
        sock.shutdown(socket.SHUT_WR)
        released.wait(60)
        try:
            while data := sock.recv(1 << 20):
                count += len(data)
            outcomes.append(count)
        except ConnectionResetError:
            outcomes.append("reset")

    site.tcp(7000, read_when_released)
    keyweir.callback(released.set)
    command = ["/usr/bin/python3", "-c", SEND_UNTIL_FULL, site.name, str(status)]
    process = keyweir.popen(*keyweir.arguments("wrap", command, allow=[f"{site.name}:7000"]))
    return process, int(process.stdout.readline()), released, outcomes


def test_a_slow_origin_gets_all_that_a_finished_command_sent(lab, keyweir):
    process, sent, released, outcomes = start_sender(lab, keyweir, 0)
    time.sleep(4)  # the origin's slowness
    released.set()
    assert process.wait() == 0 and wait_for(lambda: outcomes) == [sent]


@pytest.mark.parametrize(
    "own, is_interrupted, expected",
    [pytest.param(0, False, 125, marks=pytest.mark.slow), (0, True, 125), (3, False, 3)],
)
def test_an_origin_that_never_takes_it_is_a_failure(lab, keyweir, own, is_interrupted, expected):
    process, _, released, outcomes = start_sender(lab, keyweir, own)
    if is_interrupted:
        wait_for(lambda: len(psutil.Process(process.pid).children()) == 2, "netd and the gate")
        process.terminate()
    assert process.wait() == expected
    assert ("did not take the last" in process.stderr_file.read_text()) == (own == 0)
    assert bool(keyweir.log.find("finding", kind="upload_cut")) == (own == 0)
    released.set()
    assert wait_for(lambda: outcomes) == ["reset"]
